"""What a report says about a fitted game."""

from typing import TYPE_CHECKING, Any

from worstoff.bounds.votes import boostability, is_boosting_game, vote_bounds
from worstoff.errors import InputError
from worstoff.report.model import (
    Summary,
    certificate_facts,
    certificate_finding,
    later_plot,
    summary_of,
)
from worstoff.report.wording import Finding, counted, short_name

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from worstoff.model_selection.dataset import Dataset
    from worstoff.models.games.base import Game

CONVERGENCE = "How the game converged on the training rows."


def plot_convergence(game: Any) -> "Figure":
    """A fitted game's bounds and gap in each round, or a `DomainGame`'s regret, as a figure.

    Examples
    --------
    >>> import worstoff as wo
    >>> game = wo.GameClassifier(wo.DecisionStump(), wo.Simplex()).fit([[1], [2], [3]], [0, 1, 0])
    >>> [axes.get_ylabel() for axes in wo.plot_convergence(game).axes]
    ['Worst-case loss', 'Gap']
    """
    plots = summary_of(game).plots if getattr(game, "history_", None) else {}
    if CONVERGENCE not in plots:
        raise InputError("Only a game that has played a round has a convergence to plot.")
    return plots[CONVERGENCE]()


def with_game(summary: Summary, game: "Game") -> Summary:
    risks, certificate = game.risks_, game.certificate_
    text = (
        f"On the training rows, the worst-case loss is {risks.voted:.4g} for the model as audited "
        f"here, {risks.randomized:.4g} for a member drawn at random, and {risks.plain:.4g} for "
        f"plain training."
    )
    lead, proof = certificate_finding(certificate, "mixture of such members")
    findings = [("The ensemble", text), (lead, f"This is about a member drawn at random. {proof}")]
    if selection := getattr(game, "selection_", None):
        who = "The vote" if game._decider is None else "A vote of other members"
        who = "The plain member" if selection.kept == "plain" else who
        findings.append((f"{who} decides", selection.reason))
    plot = later_plot("convergence_plot", game.history_, game.n_iter_, certificate.exact, game.tol)
    summary = summary.plus(
        f"{game._solver!r} played {counted(len(game.history_), 'round')}.",
        findings + _hardest(game),
        {CONVERGENCE: plot},
        rounds=game.n_iter_,
        certificate=certificate_facts(certificate),
        risks=risks._asdict(),
        history=game.history_,
        hardest=[
            {"group": key, "weight": weight, "share": share}
            for key, (weight, share) in game.group_weights_.items()
        ],
    )
    if not is_boosting_game(game):
        return summary
    found = boostability(game)
    finding = f"Boostable: {found.verdict}", found.reason
    return summary.plus(findings=[finding], boostable=found.verdict)


def vote_notes(game: Any, rows: "Dataset") -> list[str]:
    """The bounds on a vote need every row in one place, and errors that all cost the same."""
    lacks_groups = not rows.sample.has_groups and game.uncertainty_.needs_groups
    is_plain_error = game.loss_ == "error" and game.objective_.costs is None
    if not is_plain_error or rows.sample is not rows or lacks_groups:
        return []
    context = {"X": rows.X, "sensitive_features": rows.groups, "sample_weight": rows.weights}
    context["group_probabilities"] = rows.group_probabilities
    shares, labels = game.vote_shares(rows.X), game.classes_.tolist()
    found = vote_bounds(shares, rows.target, game.uncertainty_, labels=labels, **context)
    return [
        f"On these rows the worst-case error rate, without pooling, is {found.voted:.1%} for the "
        f"vote and {found.randomized:.1%} for a member drawn at random. The first-order bound on "
        f"the vote's is {min(found.first_order, 1):.1%}, and the second-order bound "
        f"{min(found.second_order, 1):.1%}."
    ]


def _hardest(game: "Game") -> list[Finding]:
    """The first three groups that the adversary weighs clearly above their share."""
    named = [
        f"{short_name(key if isinstance(key, tuple) else (key,))} ({weight:.0%} of the weight, for "
        f"{share:.1%} of the rows)"
        for key, (weight, share) in game.group_weights_.items()
        if weight > 1.05 * share + 0.005
    ]
    text = f"The worst case put extra weight on {'; '.join(named[:3])}."
    return [("Hardest in training", text)] if named else []
