"""The four figures of a comparison, after those of the FAMS paper."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure

from worstoff.report import plots
from worstoff.report.page import Chart
from worstoff.report.plots import BASELINE_COLOUR, MODEL_COLOUR, in_percent, named_rows, styled
from worstoff.report.wording import short_name

if TYPE_CHECKING:
    from worstoff.model_selection.method_results import MethodComparison, MethodResult

WITH_GROUPS_COLOUR = "#2a7f62"
WORST_GROUPS = 9


def comparison_charts(compared: "MethodComparison") -> Iterator[Chart]:
    caption = (
        "A box spans the middle half of the splits. Orange is plain training, and green needs each "
        "row's group to predict."
    )
    yield Chart("Accuracy and gap", partial(_boxes, compared), caption)
    if compared.worst_groups(1):
        caption = (
            "The groups with plain training's largest gaps, as a mean over the splits. They were "
            "picked for that, so other methods may look a little better here than they are."
        )
        yield Chart("The worst groups' gaps", partial(_worst_gaps, compared), caption)
    if any(each.curve for method in compared.methods for each in method.splits):
        caption = (
            "The outcome that goes with each score, and a standard deviation over the splits to "
            "each side. On the dashed line, calibration is perfect."
        )
        yield Chart("Calibration", partial(_calibration, compared), caption)
    if any(each.penalty for each in compared.results):
        caption = (
            "FAMS at each lambda, with the standard deviation of the gap over the splits. A larger "
            "lambda ties the groups more tightly to the shared model, and “auto” sets it by each "
            "group's size. These are the held-out rows: a lambda picked here needs a new test."
        )
        yield Chart("Accuracy against gap, over lambda", partial(_over_lambda, compared), caption)


def _from_zero(axes: Any) -> None:
    """With room for a marker at 0."""
    right = max(axes.get_xlim()[1], 0.01)
    axes.set_xlim(-0.02 * right, right)


def _colour(method: "MethodResult") -> str:
    if method.uses_groups:
        return WITH_GROUPS_COLOUR
    return BASELINE_COLOUR if method.is_plain else MODEL_COLOUR


@styled
def _boxes(compared: "MethodComparison") -> Figure:
    methods = compared.methods
    figure, (left, right) = named_rows([each.name for each in methods], 0.28, n_panels=2)
    for axes, name, title in (left, "accuracy", "Accuracy"), (right, "gap", "Sufficiency gap"):
        for row, each in enumerate(methods):
            line = {"color": _colour(each)}
            axes.boxplot(
                each.values(name),
                positions=[row],
                orientation="horizontal",
                widths=0.55,
                whis=(0, 100),
                manage_ticks=False,
                **dict.fromkeys(["boxprops", "whiskerprops", "capprops", "medianprops"], line),
            )
        axes.set_xlabel(title)
    in_percent(left.xaxis)
    left.locator_params(axis="x", nbins=5)
    _from_zero(right)
    return figure


@styled
def _worst_gaps(compared: "MethodComparison") -> Figure:
    """Plain training, FAMS, and the best other method with the groups and without."""
    keys, plain = compared.worst_groups(WORST_GROUPS), compared.best_plain("log_loss")
    shown = {plain.name: plain}
    for uses_groups in False, True:
        kind = [each for each in compared.methods if each.uses_groups == uses_groups]
        shown |= {each.name: each for each in kind if each.name.startswith("fams")}
        if others := [each for each in kind if each.name not in shown and not each.is_plain]:
            best = compared.best("gap", others)
            shown[best.name] = best
    figure, axes = named_rows([short_name(key) for key in keys], 0.14 + 0.07 * len(shown))
    for index, (each, marker) in enumerate(zip(shown.values(), "soD^v", strict=False)):
        rows = np.arange(len(keys)) + 0.6 * ((index + 0.5) / len(shown) - 0.5)
        gaps = [each.gaps_of(key).mean() for key in keys]
        axes.plot(gaps, rows, marker, color=_colour(each), markersize=5, label=each.name)
    spacing = {"columnspacing": 0.8, "handletextpad": 0}
    figure.legend(loc="outside upper right", ncols=plots.legend_columns(5), **spacing)
    axes.set_xlabel("The group's own sufficiency gap")
    _from_zero(axes)
    return figure


@styled
def _calibration(compared: "MethodComparison") -> Figure:
    labels = Counter(each.label for one in compared.methods for each in one.splits if each.curve)
    ((label, _),) = labels.most_common(1)
    curves = [(each, curve) for each in compared.methods if (curve := each.curve(label))]
    per_row = min(len(curves), 5)
    figure = plots.calibration_panels(len(curves), per_row, min(8 / per_row, 3), label)
    for axes, (each, curve) in zip(figure.axes, curves, strict=False):
        axes.plot([0, 1], [0, 1], "--", color="grey", linewidth=0.8)
        axes.fill_between(curve.scores, curve.low, curve.high, color=_colour(each), alpha=0.2, lw=0)
        axes.plot(curve.scores, curve.centre, color=_colour(each))
        axes.set(title=each.name, xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
    return figure


@styled
def _over_lambda(compared: "MethodComparison") -> Figure:
    figure, axes = plots.new_figure(3.8)

    def draw(methods: list["MethodResult"], form: str, label: str) -> None:
        gaps = np.array([each.values("gap") for each in methods])
        axes.errorbar(
            gaps.mean(axis=1),
            [each.values("accuracy").mean() for each in methods],
            xerr=gaps.std(axis=1, ddof=1),
            fmt=form,
            color=_colour(methods[0]),
            markersize=10 if form == "*" else 4,
            elinewidth=0.5,
            label=label,
        )

    plain = compared.best_plain("log_loss")
    draw([plain], "s", plain.name)
    for name in "fams-shared", "fams":
        kind = [each for each in compared.results if each.name == name]
        if fixed := [each for each in kind if each.penalty]:
            draw(fixed, "o-", name)
        if automatic := [each for each in kind if not each.penalty]:
            draw(automatic, "*", f"{name}, auto")
    # The shared model's points lie close together, so only the groups' own are named.
    for each in fixed:
        place = each.values("gap").mean(), each.values("accuracy").mean()
        axes.annotate(f"{each.penalty:g}", place, xytext=(4, 5), textcoords="offset points")
    axes.set(xlabel="Sufficiency gap", ylabel="Accuracy")
    in_percent(axes.yaxis)
    axes.margins(0.1)
    _from_zero(axes)
    figure.legend(loc="outside upper right", ncols=plots.legend_columns(5))
    return figure
