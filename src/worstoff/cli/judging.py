"""The audit of a worstoff model, which `fit` and `audit --model` share."""

from dataclasses import dataclass
from typing import Any

import polars as pl
from sklearn.base import is_classifier

import worstoff as wo
from worstoff.arrays import Flags


@dataclass(frozen=True)
class Rows:
    """A table's columns, by the part that they play."""

    features: pl.DataFrame
    target: pl.Series
    groups: pl.DataFrame | None
    weights: pl.Series | None
    clusters: pl.Series | None

    def filter(self, kept: Flags) -> "Rows":
        parts: list[Any] = [
            None if part is None else part.filter(kept) for part in vars(self).values()
        ]
        return Rows(*parts)

    @property
    def context(self) -> dict[str, Any]:
        """The arguments that `fit` and `audit` have in common."""
        return {
            "sensitive_features": self.groups,
            "sample_weight": self.weights,
            "clusters": self.clusters,
        }


def audit_model(model: Any, rows: Rows, positive: Any, baseline: Any = None) -> wo.Audit:
    """Audit the model's own decisions, with the focus on what it was trained to protect."""
    arguments = rows.context | _focus(model)
    arguments["y_pred"], arguments["y_score"] = outputs = _outputs(model, rows)
    if baseline is not None:
        theirs = outputs if baseline is model else _outputs(baseline, rows)
        arguments["baseline_pred"], arguments["baseline_score"] = theirs
        arguments["baseline_name"] = "plain LightGBM"
    if is_classifier(model):
        return wo.audit(rows.target, labels=model.classes_, pos_label=positive, **arguments)
    return wo.audit(rows.target, task="regression", **arguments)


def _outputs(model: Any, rows: Rows) -> tuple[Any, Any]:
    predictions = model.predict(rows.features)
    return predictions, model.predict_proba(rows.features) if is_classifier(model) else None


def _focus(model: Any) -> dict[str, Any]:
    uncertainty = model.uncertainty_
    if uncertainty.depends_on_label:
        return {"focus": "class_error" if isinstance(uncertainty, wo.Classes) else "cell_error"}
    if isinstance(uncertainty, wo.Groups | wo.Empirical) or model.loss_ == "error":
        return {"focus": model.loss_}
    return {"focus": model.loss_, "uncertainty": uncertainty}
