"""Writing a file so that a failure leaves no half of it."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path, which takes the place of `path` only if the block succeeds."""
    target = Path(path)
    if target.exists() and not target.is_file():
        yield target  # A device or a pipe, such as /dev/stdout, cannot be replaced.
        return
    target = target.resolve()
    temporary = target.with_name(f".worstoff-{secrets.token_hex(8)}{target.suffix}")
    try:
        temporary.touch(mode=target.stat().st_mode & 0o777 if target.exists() else 0o666)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    try:
        yield temporary
        with temporary.open("ab") as written:
            os.fsync(written.fileno())  # Some disks say only now that they are full.
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
