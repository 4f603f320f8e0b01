"""What a report is of, so that a reader can tell which data, model and options gave it."""

import datetime
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from importlib.metadata import version
from typing import Any

from worstoff.errors import printable, shortened


@dataclass(frozen=True)
class Checksum:
    """`subject` is such as "Data file", and `method` says how `digest` was made."""

    subject: str
    digest: str
    method: str
    name: str = ""


@dataclass(frozen=True)
class Record:
    """`command` is as it was given. `options` are the arguments that shaped the figures."""

    title: str | None = None
    fingerprints: tuple[Checksum, ...] = ()
    command: str = ""
    options: Mapping[str, Any] = field(default_factory=dict)
    date: str = field(default_factory=lambda: datetime.date.today().isoformat())
    version: str = field(default_factory=partial(version, "worstoff"))

    def plus(self, *fingerprints: Checksum | None, **changes: Any) -> "Record":
        """With more fingerprints, and with those of the `changes` that are not empty."""
        changes = {name: value for name, value in changes.items() if value}
        added = (each for each in fingerprints if each and each.digest)
        return replace(self, fingerprints=(*self.fingerprints, *added), **changes)

    @property
    def option_lines(self) -> list[str]:
        pairs = self.options.items()
        return [printable(shortened(f"{name}={value!r}", 400)) for name, value in pairs]

    @property
    def facts(self) -> dict[str, Any]:
        """For programs. Only a command's report is dated, so equal audits give equal facts."""
        facts = vars(self) | {"fingerprints": [*map(asdict, self.fingerprints)]}
        return facts | ({} if self.command else {"date": None})
