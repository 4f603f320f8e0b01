"""Training a robust model beside its baseline, with any tuning and calibration."""

import sys
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import worstoff as wo
from worstoff.errors import silenced
from worstoff.model_selection.dataset import Dataset
from worstoff.models.fingerprints import inner_fits
from worstoff.postprocessing.base import unwrapped
from worstoff.report.model import Plots
from worstoff.report.wording import curve_choice

_CURVE = (
    "What robustness costs, in cross-validation on the training rows. A bar is the standard error "
    "of the gain over plain training."
)
_PERIODS = 15


class TrainedModels(NamedTuple):
    model: Any
    baseline: Any
    notes: list[str]
    plots: Plots


def train(
    rows: Dataset, estimator: Any, calibrator: Any, max_cost: float | None, mixtures: Any, seed: int
) -> TrainedModels:
    """Any `calibrator` is to wrap the estimator."""
    if isinstance(estimator, wo.DomainGame):  # The game holds its rows, so only its model ships.
        game = estimator.fit(rows.X, rows.target, **rows.context, mixtures=mixtures)
        summary = game.summary()
        notes = [text for _, text in summary.findings]
        return TrainedModels(game.current_model(), rows.fit(game.estimator), notes, summary.plots)
    notes, plots, environments = [], {}, rows.sample.environments
    if environments is not None or max_cost is not None:
        tune: Any = wo.tradeoff
        if environments is not None:
            tune = partial(wo.choose_radius, environments=environments)
        curve = tune(estimator, rows.X, rows.target, random_state=seed, **_in_periods(rows).context)
        estimator = curve.choose(max_cost)
        notes.append(curve_choice(curve.curve, max_cost))
        plots[_CURVE] = partial(curve.plot, max_cost)
    model = rows.fit(
        estimator if calibrator is None else calibrator.set_params(estimator=estimator)
    )
    return TrainedModels(model, _baseline(unwrapped(model), rows), notes, plots)


def _baseline(model: Any, rows: Dataset) -> Any:
    if (own := getattr(model, "baseline_", None)) is not None:
        return own
    if getattr(model, "uncertainty_", None) == wo.Empirical():
        return model
    if model.get_params().get("verbose"):
        print("The baseline:", file=sys.stderr)
    with silenced(), inner_fits():  # The audit says if it collapsed.
        return rows.fit(model.new_baseline())


def _in_periods(rows: Dataset) -> Dataset:
    """Rows with times are cross-validated in whole periods, so that none has its neighbours."""
    if rows.times is None or rows.clusters is not None:
        return rows
    periods = (rows.times.rank("min") - 1) // (rows.n_rows // _PERIODS + 1)
    return replace(rows, clusters=periods) if periods.n_unique() > _PERIODS // 2 else rows
