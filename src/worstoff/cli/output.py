"""What commands print and write."""

import json
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import polars as pl
from rich.console import Console
from sklearn.pipeline import make_pipeline

import worstoff as wo
from worstoff.errors import InputError
from worstoff.files import replacing


def check_outputs(outputs: list[Path | None], inputs: list[Path | None]) -> None:
    """Fail before the long work, and never at the cost of an input."""
    taken = list(filter(None, inputs))
    for path in filter(None, outputs):
        for other in taken:
            both_exist = path.exists() and other.exists()
            if path.samefile(other) if both_exist else path.resolve() == other.resolve():
                raise InputError(f"Writing {path} would overwrite {other}. Choose another name.")
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name a file.")
        if not path.parent.is_dir():
            raise InputError(f"{path} cannot be written: there is no folder {path.parent}.")
        taken.append(path)


def write_results(
    result: "wo.Audit",
    model: Any,
    report: Path | None,
    out: Path | None = None,
    figures: dict[str, Any] | None = None,
    embedder: Any = None,
    **notes: Any,
) -> None:
    """Both files appear, or neither."""
    with ExitStack() as files:
        if report:
            result.to_html(files.enter_context(replacing(report)), model=model, figures=figures)
        if out:
            whole = model if embedder is None else make_pipeline(embedder, model)
            wo.save(whole, files.enter_context(replacing(out)), notes=notes)
    for what, path in ("model", out), ("report", report):
        if path:
            say_written(what, path)


def say_written(what: str, path: Path) -> None:
    print(f"Wrote the {what} to {path}.", file=sys.stderr)


def show(content: Any) -> None:
    Console(width=None if sys.stdout.isatty() else 120).print(content)


def print_results(result: "wo.Audit", model: Any, as_json: bool) -> None:
    from worstoff.measure.export import jsonable
    from worstoff.report.model import account_of
    from worstoff.report.text import summary

    if not as_json:
        show(summary(result.measurements, model))
        return
    results = result.to_dict()
    if model is not None:
        results["model"] = jsonable(account_of(model).facts)
    print(json.dumps(results, indent=1))


def write_table(frame: pl.DataFrame, path: Path | None) -> None:
    """CSV on standard output, or by the file's suffix Parquet, TSV or CSV."""
    if path is None:
        sys.stdout.write(_defused(frame).write_csv())
        return
    suffix = path.suffix.lower()
    if suffix not in (".parquet", ".csv", ".tsv", ".txt", ""):
        raise InputError(f"{path} cannot be written. End its name in .csv, .tsv or .parquet.")
    with replacing(path) as temporary, temporary.open("wb") as file:
        if suffix == ".parquet":
            frame.write_parquet(file)
        else:
            _defused(frame).write_csv(file, separator="\t" if suffix == ".tsv" else ",")


def _defused(frame: pl.DataFrame) -> pl.DataFrame:
    """Put an apostrophe before text that a spreadsheet would run, and drop terminal escapes."""

    def defuse(column: pl.Series) -> pl.Series:
        if column.dtype == pl.Duration:
            return column.dt.to_string()
        if column.dtype.is_nested() or column.dtype == pl.Binary:
            raise InputError(f"{column.name!r} cannot be written as text. Write a .parquet file.")
        if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
            return column
        text = column.cast(pl.String).str.replace_all(r"[\p{Cc}&&[^\t\n\r]]", "\ufffd")
        is_formula = (
            text.str.contains(r"^\s*[-+=@]") & text.cast(pl.Float64, strict=False).is_null()
        )
        return ("'" + text).zip_with(is_formula.fill_null(False), text)

    names = defuse(pl.Series(frame.columns))
    return pl.DataFrame(
        [defuse(column).alias(name) for column, name in zip(frame, names, strict=True)]
    )
