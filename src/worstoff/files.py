"""Writing a file so that a failure leaves no half of it."""

import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path, which takes the place of `path` only if the block succeeds."""
    with _temporary_for(path) as temporary:
        yield temporary or Path(path)
        if temporary:
            with temporary.open("ab") as written:
                os.fsync(written.fileno())  # Some disks say only now that they are full.
            temporary.replace(Path(path).resolve())


def check_writable(path: PathLike) -> None:
    """Raise the error that `replacing` would, and leave nothing behind."""
    with _temporary_for(path):
        pass


@contextmanager
def _temporary_for(path: PathLike) -> Iterator[Path | None]:
    """None for a device or a pipe, such as /dev/stdout, which cannot be replaced."""
    target = Path(path)
    if target.exists() and not target.is_file():
        yield None
        return
    target = target.resolve()
    temporary = target.with_name(f".worstoff-{secrets.token_hex(8)}{target.suffix}")
    with ExitStack() as cleanup:
        try:
            temporary.touch(mode=target.stat().st_mode & 0o777 if target.exists() else 0o666)
            cleanup.callback(temporary.unlink, missing_ok=True)
            temporary.open("ab").close()  # It has the mode of the target, which may be read-only.
        except OSError as error:
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        yield temporary
