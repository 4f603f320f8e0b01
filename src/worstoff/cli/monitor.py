"""`worstoff monitor`."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from typer import Context, Option

import worstoff as wo
from worstoff.cli import options
from worstoff.cli.audit import LIMIT_EXCEEDED
from worstoff.cli.decisions import (
    ImpactOptions,
    OutputOptions,
    named_labels,
    read_reference,
    words_of_decisions,
)
from worstoff.cli.options import column_option, file_option
from worstoff.errors import InputError
from worstoff.io.dialect import Dialect

if TYPE_CHECKING:
    import polars as pl

    from worstoff.io.table import Table


@dataclass(frozen=True)
class LoggedRowOptions(options.RowOptions):
    target: str = column_option("What truly happened, if known. A blank has not arrived yet.")


def monitor(
    *,
    context: Context,
    data: options.Data,
    period: str = column_option("When each row happened, such as its month.", ...),
    every: Literal["day", "week", "month", "quarter", "year"] | None = Option(
        None, help="Group the dates or times in --period into such periods."
    ),
    groups: options.Columns = options.GROUPS,
    given: LoggedRowOptions,
    model: Path | None = file_option("Watch this model's own decisions."),
    score: str | None = OutputOptions.score,
    threshold: float | None = OutputOptions.threshold,
    score_label: str | None = OutputOptions.score_label,
    prediction: str | None = OutputOptions.prediction,
    report: Path | None = options.REPORT,
    title: options.Title = None,
    favorable: str | None = ImpactOptions.favorable,
    favorable_outcome: str | None = ImpactOptions.favorable_outcome,
    reference: list[str] | None = ImpactOptions.reference,
    task: options.Task = "auto",
    features: options.Columns = options.columns_option(
        "Columns to watch for drift. With --model, its own features by default."
    ),
    limit: list[str] | None = Option(
        None,
        metavar="RULE",
        help="Exit with code 3 unless this holds in every period, as in 'error<=0.2'. Repeatable.",
    ),
    limit_rule: options.LimitRule = "estimate",
    fail_on_alarm: bool = Option(
        False,
        "--fail-on-alarm",
        help="Exit with code 3 for an alarm, or a group that comes or goes.",
    ),
    since: str | None = Option(
        None, metavar="PERIOD", help="Only this period and later ones set the exit code."
    ),
    baseline_periods: int | None = Option(
        None, metavar="N", min=1, help="Measure drift from the first N periods."
    ),
    horizon: int = Option(
        24, metavar="N", min=2, help="The chance of a false alarm is at most 5% in N periods."
    ),
    as_json: options.Json = False,
    loading: options.LoadingOptions,
    scheduler: str | None = Option(None, hidden=True),
    workers: int | None = Option(None, hidden=True),
    dialect: Dialect,
) -> int:
    """Watch a log of decisions over time, and raise an alarm where a group's lot changes."""
    from worstoff.audits.monitoring.reading import ONE_MACHINE
    from worstoff.cli import output
    from worstoff.cli.loaded_model import LoadedModel
    from worstoff.cli.record import with_command
    from worstoff.io.table import Table
    from worstoff.model_selection.dataset import Dataset
    from worstoff.model_selection.model_monitoring import monitor_rows
    from worstoff.report.monitoring.answer import monitoring_text

    if scheduler or workers:
        raise InputError(f"{ONE_MACHINE} Leave out --scheduler and --workers.")
    if (model is None) == (score is None and prediction is None):
        raise InputError("Say what to monitor: either --model, or --score and/or --prediction.")
    outputs = OutputOptions(score, threshold, score_label, prediction, None, None)
    impact = ImpactOptions(favorable, favorable_outcome, reference, None, None, None, None)
    output.check_outputs([report], [data], model)
    loaded = LoadedModel.if_named(model, loading, task)
    notes = loaded.notes if loaded else {}
    table = Table(data, dialect, [period], notes)

    if loaded:
        classes = loaded.classes
    else:
        classes = table.classes(given.target, may_be_missing=True) if given.target else []
        outputs.check_scores(table, given.target, classes, task)
    words = words_of_decisions(table, outputs, impact, classes, task)
    asked: dict[str, Any] = {
        **named_labels(given, outputs, impact, classes, words or classes, notes),
        "periods": _periods(table, period, every),
        "every": every,
        "reference_group": read_reference(table, reference, groups),
        "limits": limit or [],
        "limit_rule": limit_rule,
        "since": since,
        "baseline_periods": baseline_periods,
        "horizon": horizon,
    }
    if features:
        asked["X"] = table.new_features(table.names(features), [], "drop from --features")
    outcomes = table.outcomes(given.target, classes if loaded and classes else None)
    found = table.groups(table.names(groups))
    weights, clusters = table.weights(given.weight), table.literal(given.split_by)
    if loaded:
        rows = Dataset(
            loaded.read(table), outcomes, found, weights, clusters, None, loaded.groups(table)
        )
        table.close()
        result = monitor_rows(loaded.model, loaded.embedder, rows, given.independent_rows, **asked)
        result.timeline.cautions.extend(loaded.cautions)
    else:
        asked |= outputs.read(table, words) | {"threshold": threshold, "task": task}
        table.close()
        result = wo.monitor(
            outcomes, sensitive_features=found, sample_weight=weights, clusters=clusters, **asked
        )

    result.record = with_command(result.record, context)
    if report:
        result.to_html(report)
        output.say_written("report", report)
    if as_json:
        print(json.dumps(result.to_dict(), indent=1))
    else:
        output.show(monitoring_text(result.timeline))
    is_alarming = fail_on_alarm and (result.new_alarms or result.group_changes)
    return 0 if result.passed and not is_alarming else LIMIT_EXCEEDED


def _periods(table: "Table", name: str, every: str | None) -> "pl.Series | None":
    """As they are written, so that 2026.10 is not 2026.1, unless they are known to be dates."""
    from worstoff.io import cells

    column, is_told = table.literal(name), every or table.dialect.date_format
    if is_told and column is not None and column.dtype in cells.TEXT_TYPES:
        is_iso = column.cast(str).str.contains(r"^\d{4}-").all()  # It may say its time zone.
        if not is_iso and cells.kind_of(column.cast(str)) == "date":
            dates = table.times(name)
            return dates if every or dates is None else dates.dt.date()
    return column
