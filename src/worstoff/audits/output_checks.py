"""How a model's outputs were read, and signs that they were misread."""

from collections.abc import Iterator
from typing import Any

from worstoff.audits.first_pass import FirstPass, OutputSummary
from worstoff.audits.groups.by_group import Grouped
from worstoff.data.labels import classes_of
from worstoff.data.outcomes import USUAL_THRESHOLD, Cutoff
from worstoff.errors import BackwardScoreError, InputError, phrased

WHOSE = "model", "baseline"


def check_model_outputs(
    first_pass: FirstPass, grouped: Grouped, cutoff: Cutoff, has_limits: bool
) -> tuple[list[str], list[str]]:
    """Notes on how the outputs were read, and cautions about probabilities that run backward."""
    labels, positive = first_pass.drawn.sample.labels, first_pass.drawn.models[0].positive
    classes = None if labels is None else classes_of(labels)
    notes, cautions = list[str](), []
    models = first_pass.outputs, (grouped.model, grouped.baseline), WHOSE
    for outputs, breakdowns, whose in zip(*models, strict=False):
        if classes and positive is not None:
            notes += _reading(outputs, whose, cutoff, classes, positive)
        is_whole = first_pass.drawn.models[0].coverage != "selected"
        if outputs.predictions.is_point and first_pass.n_rows > 1 and is_whole:
            only = outputs.predictions.least
            value = f"{only:.4g}" if classes is None else repr(classes[int(only)])
            notes.append(f"The {whose} predicts {value} for every row.")
        if not classes or positive is None or not (auc := breakdowns["auc"].overall).estimate < 0.5:
            continue
        finding = (
            f"The {whose}'s scores are lower for the positive label, {classes[positive]!r}, than "
            f"for the other: their AUC is {auc.estimate:.2f}, where guessing gives 0.5."
        )
        is_clear = auc.estimate + 2 * (auc.high - auc.estimate) < 0.5
        if cutoff.label is not None or not is_clear:
            notes += [finding] * (auc.high < 0.5 or auc.estimate < 0.4)
        # A probability is by definition the positive label's, but no pass or verdict rests on that.
        elif outputs.improbable_shards or has_limits or grouped.baseline:
            raise BackwardScoreError(
                f"{finding} Which label do higher scores point to? Name it in "
                f"{phrased('score_label', '--score-label')}."
            )
        else:
            cautions.append(f"{finding} If they are the other label's, every figure is wrong.")
    return notes, cautions


def _reading(
    outputs: OutputSummary, whose: str, cutoff: Cutoff, classes: list[Any], positive: int
) -> Iterator[str]:
    scored = positive if cutoff.label is None else cutoff.label
    if outputs.thresholded_shards:
        opening = "A" if whose == "model" else f"For the {whose}, a"
        threshold = USUAL_THRESHOLD if cutoff.threshold is None else cutoff.threshold
        decision = "a positive decision" if scored == positive else repr(classes[scored])
        yield f"{opening} score of {threshold:g} or more counts as {decision}."
    if scored != positive and whose == "model":
        yield (
            f"Higher scores point to {classes[scored]!r}, so plots of the positive label's "
            f"score show 1 minus the score given."
        )


def check_threshold(
    outputs: OutputSummary, cutoff: Cutoff, what: str = "A limit on decisions"
) -> None:
    """A default that suits probabilities gives everyone one decision on a scale of 1 to 10."""
    if outputs.cuts_another_scale and cutoff.threshold is None:
        remedy = phrased("threshold or y_pred", "--threshold or --prediction")
        raise InputError(
            f"{what} needs a threshold, since the scores are not probabilities and "
            f"{USUAL_THRESHOLD} may mean nothing on their scale. Pass {remedy}."
        )


def check_scales(model: OutputSummary, baseline: OutputSummary, cutoff: Cutoff) -> None:
    """A model wins easily against one that is cut at a threshold meant for another scale."""
    is_shared = model.thresholded_shards and baseline.thresholded_shards
    is_ours = model.cuts_another_scale
    if is_ours != baseline.cuts_another_scale and (is_shared or cutoff.threshold is None):
        whose, argument = (
            ("model", phrased("y_pred", "--prediction"))
            if is_ours
            else ("baseline", phrased("baseline_pred", "--baseline-prediction"))
        )
        raise InputError(
            f"Only the {whose}'s scores are not probabilities, so they need a threshold of their "
            f"own. Pass its decisions as {argument}."
        )
