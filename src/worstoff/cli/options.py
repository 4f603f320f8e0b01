"""The options that several commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option


def columns_option(text: str) -> Any:
    return Option(metavar="A,B", help=text, show_default=False)


def column_option(text: str) -> Any:
    return Option(metavar="COLUMN", help=text, show_default=False)


def number_option(text: str) -> Any:
    return Option(metavar="NUMBER", help=text, show_default=False)


def file_option(text: str) -> Any:
    return Option(metavar="FILE", help=text, show_default=False)


Data = Annotated[Path, Argument(help="A CSV, TSV or Parquet file.")]
Target = Annotated[str, column_option("What is predicted.")]
GroupColumns = Annotated[
    list[str] | None, columns_option("The group columns. Several are crossed.")
]
Weight = Annotated[str | None, column_option("Each row's share of the population.")]
SplitBy = Annotated[
    str | None, column_option("Marks rows that belong together, such as one person's.")
]
Positive = Annotated[
    str | None,
    Option(metavar="LABEL", help="The positive label. By default, the later in sorted order."),
]
Task = Annotated[
    Literal["auto", "classification", "regression"],
    Option(help="Auto takes fractions, or over 20 distinct numbers, for regression."),
]
Report = Annotated[Path | None, file_option("Write the HTML report here.")]
Json = Annotated[bool, Option("--json", help="Print the results as JSON.")]
Encoding = Annotated[str | None, Option(metavar="NAME", help="A text file's encoding.")]
Decimal = Annotated[Literal[".", ","] | None, Option(help="A text file's decimal mark.")]
DateFormat = Annotated[
    str | None, Option(metavar="FORMAT", help="How a text file writes dates, such as %d/%m/%Y.")
]


@dataclass(frozen=True)
class Spelling:
    """How a text file is written, where the user has said."""

    encoding: str | None = None
    decimal: str | None = None
    date_format: str | None = None
