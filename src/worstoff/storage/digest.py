"""A fingerprint of a fitted model, which saving and loading leave as it was."""

import hashlib
import json
from typing import Any

from worstoff.storage.archive import Writer
from worstoff.storage.estimators import write_model


def state_digest(model: Any) -> str:
    """The SHA-256 of what its file would hold, but for the notes and the version.

    It is empty if that includes another library's learner, which skops never writes twice alike.
    """
    writer = Writer(allows_training_data=True)
    digest = hashlib.sha256(json.dumps(write_model(model, writer)).encode())
    if any(name.endswith(".skops") for name in writer.members):
        return ""
    for content in writer.members.values():
        digest.update(content)
    return digest.hexdigest()
