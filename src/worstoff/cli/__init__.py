"""The `worstoff` command. Each subcommand parses its options, calls the library and prints.

Heavy modules are imported inside the subcommands, so that `--help` is quick.
"""

import io
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import typer

from worstoff.cli.audit import audit
from worstoff.cli.compare import compare
from worstoff.cli.fit import fit
from worstoff.cli.monitor import monitor
from worstoff.cli.options import with_option_groups
from worstoff.cli.predict import predict
from worstoff.errors import WorstoffError, WorstoffWarning, naming_flags, printable, shortened

app = typer.Typer(
    help="Train and audit models for whoever is worst off.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in fit, predict, audit, monitor, compare:
    app.command()(with_option_groups(command))


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. Bad input gets one line on standard error, and a non-zero exit code."""
    if arguments is None and sys.getfilesystemencoding() == "ascii":
        # In the C locale, names of files and columns arrive garbled unless Python starts in UTF-8.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    arguments = sys.argv[1:] if arguments is None else arguments
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    # Left to spin while they wait, LightGBM's threads slow a fit a hundredfold on a busy machine.
    os.environ.setdefault("GOMP_SPINCOUNT", "2000")
    with warnings.catch_warnings(), naming_flags(), _exiting_when_terminated():
        warnings.simplefilter("default", WorstoffWarning)
        warnings.showwarning = _show_warning
        try:
            return app(arguments or ["--help"], prog_name="worstoff", standalone_mode=False) or 0
        except typer.TyperException as error:
            _say("error", error.format_message())
            return 2
        except WorstoffError as error:
            _say("error", error)
        except MemoryError:
            _say("error", "There is not enough memory. Use fewer rows or columns.")
        except BrokenPipeError:  # Whoever was reading, such as `head`, has seen enough.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except OSError as error:
            where = f"{os.fsdecode(error.filename)}: " if error.filename else ""
            _say("error", f"{where}{error.strerror or error}")
    return 1


@contextmanager
def _exiting_when_terminated() -> Iterator[None]:
    """Left alone, SIGTERM skips all cleaning up, and half-written files stay."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    _say("warning", message)


def _say(kind: str, message: Any) -> None:
    print(f"{kind}: {printable(shortened(str(message), 2000))}", file=sys.stderr)
