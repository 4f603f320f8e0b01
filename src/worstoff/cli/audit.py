"""`worstoff audit`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from worstoff.cli import options
from worstoff.cli.options import column_option, file_option
from worstoff.cli.spelling import Spelling
from worstoff.errors import InputError

if TYPE_CHECKING:
    from worstoff.cli.table import Table

LIMIT_EXCEEDED = 3


def audit(
    spelling: Spelling,
    data: options.Data,
    target: options.Target,
    groups: options.GroupColumns = None,
    model: Annotated[Path | None, file_option("Audit this model's own decisions.")] = None,
    score: Annotated[
        str | None, column_option("Or any model's score for the positive label.")
    ] = None,
    threshold: Annotated[
        float | None, Option(help="The least score that is positive; 0.5 for probabilities.")
    ] = None,
    prediction: Annotated[str | None, column_option("Or any model's predictions.")] = None,
    report: options.Report = None,
    split_by: options.SplitBy = None,
    weight: options.Weight = None,
    positive: options.Positive = None,
    false_positive_cost: options.Cost = None,
    false_negative_cost: options.Cost = None,
    task: options.Task = "auto",
    features: Annotated[
        list[str] | None,
        options.columns_option("Without --model: columns in which to look for weak slices."),
    ] = None,
    overlapping: Annotated[
        bool, Option("--overlapping", help="Take the group columns one by one, not crossed.")
    ] = False,
    limit: Annotated[
        list[str] | None,
        Option(
            metavar="RULE",
            help="Exit with code 3 unless this holds, as in 'error<=0.2'. Repeatable.",
        ),
    ] = None,
    limit_rule: Annotated[
        Literal["estimate", "proven", "possible"],
        Option(help="Fail if the estimate, the whole interval, or any of it is beyond a limit."),
    ] = "estimate",
    shared: options.Shared = False,
    encoder: options.Encoder = None,
    cache: options.Cache = None,
    scheduler: options.Scheduler = None,
    workers: options.Workers = None,
    as_json: options.Json = False,
) -> int:
    """Find who is worst off under a model, on rows that it was not trained on."""
    from worstoff.cli import output
    from worstoff.cli.judging import audit_model
    from worstoff.cli.opened import Opened
    from worstoff.cli.parquet_files import files_of
    from worstoff.cli.rows import Rows, vector_columns
    from worstoff.cli.table import find_label

    if (model is None) == (score is None and prediction is None):
        raise InputError("Say what to audit: either --model, or --score and/or --prediction.")
    if threshold is not None and (score is None or prediction is not None):
        raise InputError("--threshold turns --score into decisions, so it needs --score alone.")
    if features and model is not None:
        raise InputError(
            "With --model, slices are found in its own features. Leave --features out."
        )
    output.check_outputs([report], [*files_of(data), model])
    if model is None and (shared or encoder or cache):
        raise InputError("--shared, --encoder and --cache need --model.")
    opened = None if model is None else Opened(model, encoder, cache)
    fitted, notes = (None, {}) if opened is None else (opened.model, opened.notes)
    asked: dict[str, Any] = {"limits": limit or [], "limit_rule": limit_rule}
    asked |= {"overlapping": True} if overlapping else {}
    classes = fitted.classes_.tolist() if fitted is not None and hasattr(fitted, "classes_") else []
    if opened and task not in ("auto", "classification" if classes else "regression"):
        raise InputError(f"--task {task} is not what the model was trained for.")

    def rows_of(table: "Table") -> Rows:
        context = table.groups(table.names(groups)), table.weights(weight), table.literal(split_by)
        if opened is None:
            sliced = table.new_features(table.names(features), [], "drop from --features")
            outputs = _outputs(table, target, classes, score, threshold, prediction, task)
            return Rows(sliced, table.labels(target), *context, outputs=outputs)
        outcome = table.labels(target, classes) if classes else table.numbers(target)
        return Rows(opened.features(table), outcome, *context, None, opened.groups(table, shared))

    with options.tables(scheduler, workers) as open_table:
        table = open_table(data, spelling, [target], notes)
        classes = classes if opened else table.classes(target)
        rows = table.rows(rows_of)
        table.close()
        label = find_label(positive, classes) if positive else notes.get("positive_label")
        costs = options.read_costs(false_positive_cost, false_negative_cost, classes, label)
        if opened is None:
            asked |= {} if threshold is None else {"threshold": threshold}
            result = rows.audit(
                lambda some: {"X": some.features if features else None, **(some.outputs or {})},
                pos_label=label,
                costs=costs,
                task=task,
                **asked,
            )
        else:
            vectors = vector_columns(opened.embedder)
            result = audit_model(fitted, rows, label, costs=costs, vectors=vectors, **asked)
    output.write_results(result, fitted, report)
    output.print_results(result, fitted, as_json)
    return 0 if result.passed else LIMIT_EXCEEDED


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
