"""`worstoff audit`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

from typer import Context, Option

from worstoff.cli import options
from worstoff.cli.decisions import (
    ImpactOptions,
    OutputOptions,
    named_labels,
    read_reference,
    words_of_decisions,
)
from worstoff.cli.options import file_option
from worstoff.errors import BackwardScoreError, InputError
from worstoff.io.dialect import Dialect

if TYPE_CHECKING:
    from worstoff.io.table import Table

LIMIT_EXCEEDED = 3


def audit(
    *,
    context: Context,
    data: options.Data,
    groups: options.Columns = options.GROUPS,
    given: options.AuditedRowOptions,
    model: Path | None = file_option("Audit this model's own decisions."),
    outputs: OutputOptions,
    report: Path | None = options.REPORT,
    title: options.Title = None,
    impact: ImpactOptions,
    cost_options: options.CostOptions,
    task: options.Task = "auto",
    features: list[str] | None = options.columns_option(
        "Without --model: columns in which to look for weak slices."
    ),
    overlapping: bool = Option(
        False, "--overlapping", help="Take group columns one by one, not intersected."
    ),
    limit: list[str] | None = Option(
        None,
        metavar="RULE",
        help="Exit with code 3 unless this holds, as in 'error<=0.2'. Repeatable.",
    ),
    limit_rule: options.LimitRule = "estimate",
    allow_training_rows: bool = Option(
        False, "--allow-training-rows", help="Show a model's figures on rows it was trained on."
    ),
    as_json: options.Json = False,
    loading: options.LoadingOptions,
    cluster: options.ClusterOptions,
    dialect: Dialect,
) -> int:
    """Find who gets the favourable decision, and who is worst off under a model."""
    from worstoff.cli import output
    from worstoff.cli.loaded_model import LoadedModel
    from worstoff.cli.record import with_command
    from worstoff.data.decisions import hinting_at_impact
    from worstoff.model_selection.dataset import Dataset
    from worstoff.model_selection.model_audit import audit_new_rows

    target = given.target
    if (model is None) == (outputs.score is None and outputs.prediction is None):
        raise InputError("Say what to audit: either --model, or --score and/or --prediction.")
    if features and model is not None:
        raise InputError(
            "With --model, slices are found in its own features. Leave --features out."
        )
    output.check_outputs([report], [data], model)
    loaded = LoadedModel.if_named(model, loading, task)
    fitted, notes = (None, {}) if loaded is None else (loaded.model, loaded.notes)
    asked: dict[str, Any] = {"limits": limit or [], "limit_rule": limit_rule}
    asked |= {"threshold": outputs.threshold, "baseline_name": outputs.baseline_name}
    asked |= {"preset": impact.preset}
    asked |= {"overlapping": True} if overlapping else {}
    classes = loaded.classes if loaded else []

    favorable = impact.favorable or notes.get("favorable_label")
    is_impact = favorable is not None or impact.preset is not None
    if target is None and not is_impact:
        raise InputError("Pass the outcomes in --target, or to audit impact alone, --favorable.")

    def rows_of(table: "Table") -> Dataset:
        found = table.groups(table.names(groups))
        shared = found, table.weights(given.weight), table.literal(given.split_by)
        if is_impact:
            outcome = table.outcomes(target, classes if loaded else None)
        elif loaded and not classes:
            outcome = table.numbers(target)
        else:
            outcome = table.labels(target, classes if loaded else None)
        if not impact.preset:
            outputs.check_scores(
                table, target, classes, "regression" if loaded and not classes else task
            )
        audited = [target, *outputs.pairs["y"], *outputs.pairs["baseline"]]
        columns = outputs.read(table, words) | impact.read_controls(table, audited)
        shares = table.probabilities(table.names(impact.group_probabilities))
        if loaded is None:
            sliced = table.new_features(table.names(features), [], "drop from --features")
            return Dataset(sliced, outcome, *shared, outputs=columns, group_probabilities=shares)
        own = loaded.read(table), outcome, *shared, None, loaded.groups(table)
        return Dataset(*own, outputs=columns, group_probabilities=shares)

    named = target or outputs.prediction or outputs.score
    expected = [named] if named else loaded.columns if loaded else []
    with cluster.tables() as open_table:
        table = open_table(data, dialect, expected, notes)
        if target and not loaded:
            with hinting_at_impact():
                classes = table.classes(target, may_be_missing=is_impact)
        words = words_of_decisions(table, outputs, impact, classes, task)
        asked |= named_labels(given, outputs, impact, classes, words or classes, notes)
        asked["costs"] = cost_options.by_label(classes, asked["pos_label"])
        asked["reference_group"] = read_reference(table, impact.reference, groups)
        rows = table.rows(rows_of)
        table.close()
        try:
            if loaded is None:
                result = rows.audit(
                    lambda some: {"X": some.features if features else None, **(some.outputs or {})},
                    task=task,
                    **asked,
                )
            else:
                steps = [loaded.embedder] if loaded.embedder else []
                asked["allow_training_rows"] = allow_training_rows
                result = audit_new_rows(fitted, steps, rows, given.independent_rows, **asked)
                result.results.cautions.extend(loaded.cautions)
        except BackwardScoreError:
            if loaded or outputs.baseline_score or len(classes) != 2:
                raise
            raise _which_way(outputs.score, classes, asked["pos_label"]) from None
        measured = result.results.outcomes
        if measured and measured.runs_backward and not (loaded or outputs.score_label):
            raise _which_way(outputs.score, measured.classes or [], measured.positive_label)
    result.record = with_command(result.record, context)
    output.write_results(result, report, as_json)
    return 0 if result.passed else LIMIT_EXCEEDED


def _which_way(score: str | None, classes: list[Any], positive: Any) -> InputError:
    other, positive = classes[::-1] if positive == classes[0] else classes
    return InputError(
        f"Higher values of {score!r} go with {other!r}, not with the positive label {positive!r}. "
        f"Which label do higher scores point to? Pass --score-label {shlex.quote(str(other))}, or "
        f"--score-label {shlex.quote(str(positive))} if the score really is worse than chance."
    )
