"""A fingerprint of a fitted model, which saving and loading leave as it was."""

import hashlib
import json
from typing import Any

from worstoff.storage.archive import Writer
from worstoff.storage.estimators import write_model


def state_digest(model: Any) -> str:
    """The SHA-256 of what its file would hold, but for the notes and the version."""
    writer = Writer(allows_training_data=True)
    digest = hashlib.sha256(json.dumps(write_model(model, writer)).encode())
    for content in writer.members.values():
        digest.update(content)
    return digest.hexdigest()
