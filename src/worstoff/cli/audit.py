"""`worstoff audit`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from typer import Context, Option

from worstoff.cli import options
from worstoff.cli.options import column_option, file_option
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
    given: options.RowOptions,
    model: Path | None = file_option("Audit this model's own decisions."),
    score: str | None = column_option("Or any model's score for the positive label."),
    threshold: float | None = Option(
        None, help="Scores from this up are predicted positive; 0.5 by default."
    ),
    score_label: str | None = Option(
        None, metavar="LABEL", help="The label that higher scores point to, if not the positive."
    ),
    prediction: str | None = column_option("Or any model's predictions."),
    report: Path | None = options.REPORT,
    title: options.Title = None,
    favorable: options.Favorable = None,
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
    limit_rule: Literal["estimate", "proven", "possible"] = Option(
        "estimate", help="Fail if the estimate, the whole interval, or any of it is beyond a limit."
    ),
    allow_training_rows: bool = Option(
        False, "--allow-training-rows", help="Show a model's figures on rows it was trained on."
    ),
    as_json: options.Json = False,
    loading: options.LoadingOptions,
    cluster: options.ClusterOptions,
    dialect: Dialect,
) -> int:
    """Find who is worst off under a model, on rows that it was not trained on."""
    from worstoff.cli import output
    from worstoff.cli.loaded_model import LoadedModel
    from worstoff.cli.record import with_command
    from worstoff.io.table import find_label
    from worstoff.model_selection.dataset import Dataset
    from worstoff.model_selection.model_audit import audit_new_rows

    target, positive = given.target, given.positive
    if (model is None) == (score is None and prediction is None):
        raise InputError("Say what to audit: either --model, or --score and/or --prediction.")
    if threshold is not None and (score is None or prediction is not None):
        raise InputError("--threshold turns --score into decisions, so it needs --score alone.")
    if score_label is not None and score is None:
        raise InputError("--score-label says which way --score runs, so it needs --score.")
    if features and model is not None:
        raise InputError(
            "With --model, slices are found in its own features. Leave --features out."
        )
    output.check_outputs([report], [data], model)
    if model is None and (loading.shared or loading.encoder or loading.cache):
        raise InputError("--shared, --encoder and --cache need --model.")
    loaded = None if model is None else LoadedModel(model, loading)
    fitted, notes = (None, {}) if loaded is None else (loaded.model, loaded.notes)
    asked: dict[str, Any] = {"limits": limit or [], "limit_rule": limit_rule}
    asked |= {"overlapping": True} if overlapping else {}
    classes = fitted.classes_.tolist() if fitted is not None and hasattr(fitted, "classes_") else []
    if loaded and task not in ("auto", "classification" if classes else "regression"):
        raise InputError(f"--task {task} is not what the model was trained for.")

    def rows_of(table: "Table") -> Dataset:
        found = table.groups(table.names(groups))
        shared = found, table.weights(given.weight), table.literal(given.split_by)
        if loaded is None:
            sliced = table.new_features(table.names(features), [], "drop from --features")
            outputs = _outputs(table, target, classes, score, threshold, prediction, task)
            return Dataset(sliced, table.labels(target), *shared, outputs=outputs)
        outcome = table.labels(target, classes) if classes else table.numbers(target)
        return Dataset(loaded.read(table), outcome, *shared, None, loaded.groups(table))

    with cluster.tables() as open_table:
        table = open_table(data, dialect, [target], notes)
        classes = classes if loaded else table.classes(target)
        rows = table.rows(rows_of)
        table.close()
        label = find_label(positive, classes) if positive else notes.get("positive_label")
        asked |= {"pos_label": label, "costs": cost_options.by_label(classes, label)}
        asked["favorable_label"] = (
            notes.get("favorable_label")
            if favorable is None
            else find_label(favorable, classes, "--favorable")
        )
        if loaded is None:
            asked["score_label"] = find_label(score_label, classes, "--score-label")
            asked |= {} if threshold is None else {"threshold": threshold}
            try:
                result = rows.audit(
                    lambda some: {"X": some.features if features else None, **(some.outputs or {})},
                    task=task,
                    **asked,
                )
            except BackwardScoreError:
                raise _which_way(score, classes, label) from None
            if score_label is None and result.measurements.runs_backward:
                raise _which_way(score, classes, label)
        else:
            steps = [loaded.embedder] if loaded.embedder else []
            asked["allow_training_rows"] = allow_training_rows
            result = audit_new_rows(fitted, steps, rows, given.independent_rows, **asked)
            result.results.cautions.extend(loaded.cautions)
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


def _outputs(
    table: "Table",
    target: str,
    classes: list[Any],
    score: str | None,
    threshold: float | None,
    prediction: str | None,
    task: str,
) -> dict[str, Any]:
    from worstoff.data.labels import is_regression_task

    outputs: dict[str, Any] = {}
    if prediction is not None:
        has_two_classes = len(classes) == 2 and task != "regression"
        outputs["y_pred"] = table.labels(prediction, classes if has_two_classes else None)
    if score is None:
        return outputs
    scores = outputs["y_score"] = table.numbers(score)
    if is_regression_task(task, classes):
        if threshold is not None:
            raise InputError(f"--threshold needs two classes, but {target!r} is a quantity.")
    elif len(classes) > 2:
        raise InputError(
            f"--score needs two classes, but {target!r} has {len(classes)}. Use --prediction, "
            f"or --task regression."
        )
    elif threshold is None and prediction is None and not scores.is_between(0, 1).all():
        raise InputError(
            f"{score!r} runs from {min(scores):g} to {max(scores):g}, so it is not a "
            f"probability. Set --threshold to the least score that counts as positive."
        )
    return outputs
