"""A report's record of the command that made it. A file goes by its name, never by its path."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from typer import Context

from worstoff.io.checksums import file_checksum, folder_checksum
from worstoff.io.parquet_files import files_of, is_many, root_of
from worstoff.io.reading import shown
from worstoff.report.record import Checksum, Record
from worstoff.report.wording import counted

_INPUTS = {"data": "Data", "test": "Test data", "model": "Model", "mixtures": "Mixtures"}


def with_command(record: Record, context: Context) -> Record:
    """Call it once the input has been read. Only a report is worth reading every file again."""
    given = context.params
    if not given.get("report"):
        return record.plus(title=given.get("title"))
    inputs = (name for name in _INPUTS if given.get(name) and _is_path(context, name))
    files = (file_fingerprint(_INPUTS[name], Path(given[name])) for name in inputs)
    command = shlex.join(["worstoff", str(context.info_name), *_words(context)])
    return record.plus(*files, title=given.get("title"), command=command)


def file_fingerprint(subject: str, path: Path) -> Checksum:
    if not is_many(path):
        return Checksum(f"{subject} file", file_checksum(path), "SHA-256", shown(path).name)
    files = files_of(path)
    method = (
        f"SHA-256 of what sha256sum prints for {counted(len(files), 'file')}, sorted, as ./NAME"
    )
    digest = folder_checksum(root_of(path), files)
    return Checksum(f"{subject} files", digest, method, _name(path))


def _words(context: Context) -> Iterator[str]:
    """The options that were given, in their order."""
    for name in sorted(context.params, key=lambda name: name != "data"):
        source, given = context.get_parameter_source(name), context.params[name]
        if source is None or source.name == "DEFAULT":
            continue
        for value in given if isinstance(given, list | tuple) else [given]:
            yield from _option(context, name).opts[:1] * (name != "data")
            if name == "scheduler":  # An address may hold a password.
                yield "ADDRESS"
            elif _is_path(context, name) or (name == "encoder" and Path(value).is_dir()):
                yield _name(Path(value))
            elif not isinstance(value, bool):
                yield str(value)


def _option(context: Context, name: str) -> Any:
    return next(each for each in context.command.params if each.name == name)


def _is_path(context: Context, name: str) -> bool:
    return name == "data" or _option(context, name).metavar in ("FILE", "FOLDER")


def _name(path: Path) -> str:
    return path.name or "."
