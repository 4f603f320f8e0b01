"""What training on group probabilities minimises, measured on the rows of an audit.

An audit gives no verdict on groups that it does not know. Without this figure, it would show what
the protection costs on average, and not what it was for.
"""

from functools import cache, partial
from typing import Any

import numpy as np

from worstoff.data.features import read_features
from worstoff.data.labels import read_labels, with_classes
from worstoff.data.sample import read_sample
from worstoff.model_selection.dataset import Dataset
from worstoff.model_selection.scorer import row_losses
from worstoff.models.selection import NARROWED, select
from worstoff.models.validation_risk import validation_risk_for
from worstoff.objectives.losses import with_costs
from worstoff.objectives.objective import Objective


def weighted_risk_notes(
    objective: Objective, model: Any, baseline: Any, rows: Dataset
) -> list[str]:
    """None unless the model protects groups. It needs every row in one place."""
    uncertainty, metric = objective.uncertainty, objective.metric
    if not uncertainty.needs_groups or uncertainty.groups_overlap or rows.sample is not rows:
        return []
    labels = None
    losses = [
        row_losses(each, rows.X, rows.target, metric, rows.own_groups) for each in (baseline, model)
    ]
    if hasattr(model, "classes_"):
        labels = with_classes(read_labels(rows.target), model.classes_.tolist(), "y")
        losses = [with_costs(each, labels.codes, objective.costs) for each in losses]
    table = cache(partial(read_features, rows.X))
    sample, kept = read_sample(rows.n_rows, labels=labels, table=table, **rows.context)
    validation, (plain, robust) = validation_risk_for(uncertainty, sample), losses
    found = select(validation, np.arange(len(sample)), plain[kept], robust[kept], margin=0)
    name = "error rate" if metric == "error" else metric.replace("_", " ")
    name = name if objective.costs is None else "cost"
    return [
        f"The model was trained for the worst-case {name} under {uncertainty!r}. On these rows "
        f"it is estimated at {found.robust_risk:.4g}, against {found.plain_risk:.4g} for the "
        f"baseline (the difference has a standard error of {found.standard_error:.2g}). {NARROWED}"
    ]
