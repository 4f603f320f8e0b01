"""The `worstoff` command. Heavy modules are imported inside commands, so that `--help` is quick."""

import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

import typer

from worstoff.cli.audit import audit
from worstoff.cli.compare import compare
from worstoff.cli.fit import fit
from worstoff.cli.predict import predict
from worstoff.cli.spelling import with_spelling
from worstoff.errors import WorstoffError, WorstoffWarning, printable

app = typer.Typer(
    help="Train and audit models for whoever is worst off.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in fit, predict, audit, compare:
    app.command()(with_spelling(command))


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. Bad input gets one line on standard error, and a non-zero exit code."""
    arguments = sys.argv[1:] if arguments is None else arguments
    # Left to spin while they wait, LightGBM's threads slow a fit a hundredfold on a busy machine.
    os.environ.setdefault("GOMP_SPINCOUNT", "2000")
    with warnings.catch_warnings():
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


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    _say("warning", message)


def _say(kind: str, message: Any) -> None:
    print(f"{kind}: {printable(str(message))}", file=sys.stderr)
