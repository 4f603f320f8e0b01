"""The options that several commands share, in groups: dataclasses whose fields are the flags."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, is_dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

import worstoff as wo
from worstoff.cli.dialect import read_dialect
from worstoff.cli.protect import CHOICES
from worstoff.errors import InputError, check_number, require_extra
from worstoff.io.dialect import Dialect

if TYPE_CHECKING:
    from worstoff.io.table import Table


def with_option_groups(command: Callable[..., Any]) -> Callable[..., Any]:
    """Show Typer the fields of each parameter that is a dataclass, and put them together again."""
    flags: list[inspect.Parameter] = []
    groups: dict[str, Callable[..., Any]] = {}
    for name, each in inspect.signature(command).parameters.items():
        if is_dataclass(kind := each.annotation):
            groups[name] = with_option_groups(read_dialect if kind is Dialect else each.annotation)
        flags += inspect.signature(groups[name]).parameters.values() if name in groups else [each]

    @wraps(command, updated=())
    def run(**given: Any) -> Any:
        for name, group in groups.items():
            fields = inspect.signature(group).parameters
            given[name] = group(**{field: given.pop(field) for field in fields})
        return command(**given)

    by_keyword = [each.replace(kind=each.KEYWORD_ONLY) for each in flags]
    run.__signature__ = inspect.Signature(by_keyword)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in flags}
    return run


def columns_option(text: str, default: Any = None) -> Any:
    return Option(default, metavar="A,B", help=text, show_default=False)


def column_option(text: str, default: Any = None) -> Any:
    return Option(default, metavar="COLUMN", help=text, show_default=False)


def number_option(text: str) -> Any:
    return Option(None, metavar="NUMBER", help=text)


def file_option(text: str) -> Any:
    return Option(None, metavar="FILE", help=text)


Data = Annotated[
    Path,
    Argument(
        help="A CSV, TSV, Excel, JSON Lines, Parquet or Feather file; a folder or quoted pattern "
        "of Parquet files; or - for standard input."
    ),
]
Columns = list[str] | None
GROUPS = columns_option("The group columns. Several make intersectional groups.")
Favorable = Annotated[
    str | None, Option(metavar="LABEL", help="The decision that is good for the person.")
]
Task = Annotated[
    Literal["auto", "classification", "regression"],
    Option(help="Auto is regression if the target has decimals or over 20 distinct numbers."),
]
Protect = Annotated[
    str,
    Option(metavar="SET", help=f"Whom to protect: {', '.join(CHOICES)}. Join sets with & or |."),
]
LimitRule = Annotated[
    Literal["estimate", "proven", "possible"],
    Option(help="Fail if the estimate, the whole interval, or any of it is beyond a limit."),
]
REPORT = file_option("Write the HTML report here.")
Title = Annotated[str | None, Option(metavar="TEXT", help="The title of the report.")]
Json = Annotated[bool, Option("--json", help="Print the results as JSON.")]


@dataclass(frozen=True)
class RowOptions:
    """What is known of each row, besides its features and groups."""

    target: str = column_option("What is predicted.", ...)
    positive: str | None = Option(
        None, metavar="LABEL", help="The positive label. By default, the later in sorted order."
    )
    weight: str | None = column_option("Each row's share of the population.")
    split_by: str | None = column_option("Marks rows that belong together, such as one person's.")
    independent_rows: bool = Option(
        False, "--independent-rows", help="Rows that repeat are different cases, not one."
    )


@dataclass(frozen=True)
class AuditedRowOptions(RowOptions):
    target: str = column_option("What truly happened. With --favorable it may be blank or absent.")


@dataclass(frozen=True)
class TrainingOptions:
    test_size: float = Option(0.25, help="The share of rows to hold out.")
    split_time: str | None = column_option("Hold out the latest rows by this.")
    split: Literal["auto", "random"] = Option(
        "auto", help="Auto holds out the latest rows if a feature says when each one happened."
    )
    ignore: Columns = columns_option("Columns that are not features.")
    categories: Columns = columns_option("Columns of codes, not of numbers.")
    text: Columns = columns_option("Columns of free text, to be embedded.")
    seed: int = Option(0, min=0, max=2**32 - 1, help="Fixes the split and the model.")
    quiet: bool = Option(False, "--quiet", help="Draw no progress bars.")

    def __post_init__(self) -> None:
        check_number("--test-size", self.test_size, 0, 0.9, above=True)


@dataclass(frozen=True)
class EncoderOptions:
    encoder: str | None = Option(
        None, metavar="NAME", help="For text: a Hugging Face model or folder, if not DistilBERT."
    )
    cache: Path | None = Option(None, metavar="FOLDER", help="Keep text vectors here.")

    def embedder(self, texts: list[str], verbose: bool) -> Any:
        """An unfitted `TextEmbedder`, or None if there are no texts."""
        if not texts:
            if self.encoder or self.cache:
                raise InputError("--encoder and --cache need --text.")
            return None
        embedder = wo.torch.TextEmbedder(columns=texts, cache=self.cache, verbose=verbose)
        if name := self.encoder:  # A saved model must find its folder from anywhere.
            embedder.model = str(Path(name).resolve()) if Path(name).is_dir() else name
        return embedder


@dataclass(frozen=True)
class LoadingOptions(EncoderOptions):
    allow_lost_columns: bool = Option(
        False, "--allow-lost-columns", help="Go on if an important column is missing or unseen."
    )
    shared: bool = Option(False, "--shared", help="FAMS or --calibrate: use no groups to predict.")


@dataclass(frozen=True)
class CostOptions:
    false_positive_cost: float | None = number_option("The default is 1.")
    false_negative_cost: float | None = number_option("The default is 1.")

    def by_label(self, classes: list[Any], positive: Any) -> dict[Any, float] | None:
        """By true label. Without a `positive` label, it is the later one."""
        given = self.false_positive_cost, self.false_negative_cost
        if given == (None, None):
            return None
        if len(classes) != 2:
            raise InputError("Costs of false positives and negatives need exactly two labels.")
        costs = [1.0 if cost is None else cost for cost in given]
        for kind, cost in zip(["positive", "negative"], costs, strict=True):
            check_number(f"--false-{kind}-cost", cost, 0, above=True)
        return dict(zip(classes[:: -1 if positive == classes[0] else 1], costs, strict=True))


@dataclass(frozen=True)
class ClusterOptions:
    scheduler: str | None = Option(
        None, metavar="ADDRESS", help="Work on this Dask cluster, from Parquet files."
    )
    workers: int | None = Option(
        None, metavar="N", min=1, max=256, help="Or on a cluster of N processes here."
    )

    @property
    def is_used(self) -> bool:
        return self.scheduler is not None or self.workers is not None

    @contextmanager
    def tables(self) -> Iterator["type[Table]"]:
        """The kind of table to open: one in memory, or one on a cluster."""
        if not self.is_used:
            from worstoff.io.table import Table

            yield Table
            return
        if self.scheduler is not None and self.workers is not None:
            raise InputError("--workers starts a cluster and --scheduler joins one. Choose one.")
        require_extra("distributed", "dask", "Working on a cluster")
        from worstoff.cli.cluster.connection import connected
        from worstoff.cli.cluster.table import ClusterTable

        with connected(self.scheduler, self.workers):
            yield ClusterTable
