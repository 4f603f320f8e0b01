"""What commands print and write."""

import json
import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from rich.console import Console

import worstoff as wo
from worstoff.cli.record import file_fingerprint
from worstoff.errors import InputError
from worstoff.files import check_writable, replacing
from worstoff.io.parquet_files import files_of
from worstoff.report.text import WIDTH, audit_text


def are_one_file(first: Path, second: Path) -> bool:
    """ "-" is standard input, which the shell may have opened from a file."""
    first, second = (Path("/dev/stdin") if str(each) == "-" else each for each in (first, second))
    both_exist = first.exists() and second.exists()
    return first.samefile(second) if both_exist else first.resolve() == second.resolve()


def check_outputs(
    outputs: list[Path | None], tables: list[Path | None], other: Path | None = None
) -> None:
    """Fail before the long work, and never at the cost of an input."""
    taken = [file for each in tables for file in files_of(each)] + ([other] if other else [])
    for path in filter(None, outputs):
        if str(path) == "-":
            raise InputError("An output needs a file's name, not -.")
        for other in taken:
            if are_one_file(path, other):
                raise InputError(f"Writing {path} would overwrite {other}. Choose another name.")
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name a file.")
        if not path.parent.is_dir():
            raise InputError(f"{path} cannot be written: there is no folder {path.parent}.")
        check_writable(path)
        taken.append(path)


def check_other_files(data: Path, test: Path) -> None:
    trained, tested = ({file.resolve() for file in files_of(each)} for each in (data, test))
    if trained & tested or are_one_file(test, data):
        raise InputError("--test is the training file, or shares one. An audit needs new rows.")


def write_results(
    result: "wo.Audit",
    report: Path | None,
    as_json: bool,
    out: Path | None = None,
    model: Any = None,
    **notes: Any,
) -> None:
    """Write the report and the model, both or neither, and then print the results."""
    with ExitStack() as files:
        page = report and files.enter_context(replacing(report))
        if out:
            wo.save(model, saved := files.enter_context(replacing(out)), notes=notes)
        if out and page:
            fingerprint = replace(file_fingerprint("Model", saved), name=out.name)
            result.record = result.record.plus(fingerprint)
        if page:
            result.to_html(page)
    for what, path in ("model", out), ("report", report):
        if path:
            say_written(what, path)
    if as_json:
        print(json.dumps(result.to_dict(), indent=1))
    else:
        show(audit_text(result.results, result.model_summary))


def say_written(what: str, path: Path) -> None:
    print(f"Wrote the {what} to {path}.", file=sys.stderr)


def show(content: Any) -> None:
    Console(width=None if sys.stdout.isatty() else WIDTH).print(content)
