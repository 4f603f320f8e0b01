"""Monitoring a fitted model, whose decisions are made again from a log of its features."""

from dataclasses import replace
from typing import Any

import worstoff as wo
from worstoff.audits.monitoring.period_limits import needs_outcomes
from worstoff.data.periods import read_periods
from worstoff.model_selection.dataset import Dataset
from worstoff.model_selection.new_rows import check_rows_are_new
from worstoff.model_selection.repeats import keep_repeats_together
from worstoff.models.refitting import outputs_of


def monitor_rows(
    model: Any, embedder: Any, rows: Dataset, independent_rows: bool, **options: Any
) -> wo.Monitoring:
    """`options` are arguments of `monitor`. Unless they have an X, it is the model's features."""
    steps = [embedder] if embedder else []
    rows = replace(rows, texts=embedder.column_names if embedder else ())
    if (watched := rows.without_texts).width:
        options.setdefault("X", watched)
    rows, _, notes, cautions = keep_repeats_together(rows, independent_rows)
    rows = rows.transformed(embedder) if embedder else rows
    decisions, scores, _ = outputs_of(model, rows.X, rows.own_groups)
    options["task"] = "classification" if hasattr(model, "classes_") else "regression"
    if hasattr(model, "classes_"):
        options["labels"] = classes = model.classes_.tolist()
        if len(classes) == 2:  # Its scores point to the right label, however poor they are.
            options["score_label"] = (
                classes[1] if options["pos_label"] is None else options["pos_label"]
            )
    context: dict[str, Any] = {"sample_weight": rows.weights, "clusters": rows.clusters}
    result = wo.monitor(
        rows.target, scores, y_pred=decisions, sensitive_features=rows.groups, **context, **options
    )

    if "outcomes" in result.timeline.trends:  # Decisions alone are what they are, on any rows.
        if any(map(needs_outcomes, options["limits"])):
            periods = read_periods(options["periods"], options["every"])
            first = periods.keys.index((result.periods[result.timeline.first_judged],))
            check_rows_are_new(model, steps, rows.filter(periods.codes >= first), True, False)
        cautions += check_rows_are_new(model, steps, rows, False, True)[1]
    result.timeline.notes.extend(notes)
    result.timeline.cautions.extend(cautions)
    return result
