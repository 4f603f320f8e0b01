"""Plots of how a model was trained."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from worstoff.errors import InputError, printable
from worstoff.measure.curve import Curve
from worstoff.report.plots import BASELINE_COLOUR, MODEL_COLOUR, styled
from worstoff.report.wording import capitalised, curve_titles


@styled
def convergence_plot(game: Any) -> Figure:
    if not getattr(game, "history_", None):
        raise InputError("Only a game that has played a round has a convergence to plot.")
    history = {name: [each[name] for each in game.history_] for name in game.history_[0]}
    rounds, marks = history["round"], "." if len(game.history_) < 40 else ""
    figure = Figure(figsize=(8, 3), layout="constrained")
    left, right = figure.subplots(1, 2)
    if "regret" in history:
        left.plot(rounds, history["loss"], marker=marks, color=MODEL_COLOUR)
        right.plot(rounds, np.divide(history["regret"], rounds), marker=marks, color=MODEL_COLOUR)
        titles = "Loss met in the round", "Regret per round"
    else:
        is_proved = game.certificate_.exact
        left.plot(rounds, history["upper"], marker=marks, color=MODEL_COLOUR, label="Mixture")
        label = "Lower bound" if is_proved else "Estimated lower bound"
        left.plot(rounds, history["lower"], marker=marks, color=BASELINE_COLOUR, label=label)
        if "held_out" in history:
            left.plot(rounds, history["held_out"], "--", color="grey", label="Held-out rows")
            left.axvline(game.n_iter_, color="grey", linewidth=0.8)
        left.legend()
        floor = max(game.tol / 100, 1e-12)  # A gap of zero has no place on a log scale.
        right.semilogy(rounds, np.maximum(history["gap"], floor), marker=marks, color=MODEL_COLOUR)
        right.yaxis.set(major_formatter="{x:g}", minor_formatter="")
        titles = "Worst-case loss", "Gap" if is_proved else "Estimated gap"
    for axes, title in zip((left, right), titles, strict=True):
        axes.set(xlabel="Round", ylabel=title)
        axes.grid(axis="both")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure


@styled
def curve_plot(curve: Curve, max_cost: float | None) -> Figure:
    figure = Figure(figsize=(8, 3.8), layout="constrained")
    axes, chosen = figure.subplots(), curve.candidates[curve.best(max_cost)]
    errors, worsts, noises = np.array([[c.error, c.worst, c.noise] for c in curve.candidates]).T
    axes.errorbar(
        errors, worsts, noises, color=MODEL_COLOUR, marker="o", markersize=4, elinewidth=0.7
    )
    # Sizes are named only where there is room.
    places = np.column_stack([each / (np.ptp(each) or 1) for each in (errors, worsts)])
    named: list[int] = []
    for index in dict.fromkeys([0, curve.best(max_cost), *range(len(places))]):
        if all(np.abs(places[index] - places[other]).max() > 0.06 for other in named):
            size = curve.candidates[index].size
            name = "plain" if size is None else f"{size:g}"
            axes.annotate(
                name, (errors[index], worsts[index]), xytext=(7, 4), textcoords="offset points"
            )
            named.append(index)
    ring: dict[str, Any] = {"markersize": 12, "markerfacecolor": "none", "markeredgewidth": 1.5}
    axes.plot(chosen.error, chosen.worst, "o", color=BASELINE_COLOUR, label="Chosen", **ring)
    if max_cost is not None:
        axes.axvline(errors[0] + max_cost, color="grey", linestyle="--", label="Most cost allowed")
    if curve.error_is_rate:
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        if curve.loss == "error":
            axes.yaxis.set_major_formatter(PercentFormatter(1))
    average, worst = curve_titles(curve)
    axes.set(xlabel=average, ylabel=worst)
    axes.set_title(
        printable(f"{capitalised(curve.parameter)} beside each point. Worst case {curve.where}"),
        loc="left",
        fontsize=9.5,
    )
    axes.grid(axis="both")
    axes.margins(0.08)
    axes.legend()
    return figure
