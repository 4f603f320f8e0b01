"""The SHA-256 of what a command read, as `sha256sum` gives it."""

import hashlib
import os
import sys
from pathlib import Path

_OF_STREAMS: dict[Path, str] = {}
"""Standard input and pipes can be read only once, so their checksums are kept."""


def read_bytes(path: Path) -> bytes:
    """Of a file, or of standard input for "-"."""
    content = sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
    if _is_stream(path):
        _OF_STREAMS[path] = hashlib.sha256(content).hexdigest()
    return content


def file_checksum(path: Path) -> str:
    """Empty for a stream that was not read here."""
    if _is_stream(path):
        return _OF_STREAMS.get(path, "")
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def folder_checksum(folder: Path, files: list[Path]) -> str:
    """Of what `sha256sum` prints for the files, since the names of their folders are data too."""
    by_name = {os.fsencode(f"./{file.relative_to(folder).as_posix()}"): file for file in files}
    lines = (b"%s  %s\n" % (file_checksum(by_name[n]).encode(), n) for n in sorted(by_name))
    return hashlib.sha256(b"".join(lines)).hexdigest()


def _is_stream(path: Path) -> bool:
    return str(path) == "-" or not path.is_file()
