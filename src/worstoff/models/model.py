"""What a kind of model says about itself. Each method has a default that suits a simple kind."""

import inspect
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

from sklearn.base import BaseEstimator, clone

from worstoff.objectives.objective import WithObjective
from worstoff.report.model import Summarized, Summary
from worstoff.sets import Empirical
from worstoff.storage.archive import Savable

if TYPE_CHECKING:
    from worstoff.model_selection.dataset import Dataset


class Model(Summarized, Savable, BaseEstimator):
    """The base of every estimator, whether built in or a user's own."""

    _baseline_name: ClassVar[str] = "the same kind of model without robust training"
    _plain_options: ClassVar[dict[str, Any]] = {}
    """What else makes it a plain model, besides having no adversary."""

    @classmethod
    def from_options(cls, **options: Any) -> Self:
        """The estimator for a command's options. By default, those that it has parameters for."""
        parameters = inspect.signature(cls).parameters
        return cls(**{name: value for name, value in options.items() if name in parameters})

    def summary(self) -> Summary:
        """What a report says about this fitted model. A kind adds to it with `Summary.plus`."""
        summary = super().summary()
        if isinstance(self, WithObjective):
            loss = {"error": "error rate"}.get(self.loss_, self.loss_.replace("_", " "))
            aim = f"worst-case {loss} over the uncertainty set {self.uncertainty_!r}"
            aim = f"average {loss}" if self.uncertainty_ == Empirical() else aim
            if self.objective_.costs is not None:
                aim += f", with the costs {dict(self.get_params()['costs'].items())!r}"
            summary = replace(summary, text=f"{self._title}, trained to minimise the {aim}.")
            summary = summary.plus(uncertainty=self.uncertainty_, loss=self.loss_)
        return summary

    def new_baseline(self) -> Any:
        """An unfitted plain model to compare this fitted one with, where it has no `baseline_`."""
        return plain_twin(self)

    def audit_notes(self, rows: "Dataset") -> list[str]:
        """What `audit_model` should add about this kind of model, measured on these rows."""
        return []

    def _state_digest(self) -> str:
        from worstoff.storage.digest import state_digest

        return state_digest(self)

    @property
    def _has_one_score(self) -> bool:
        """Whether its probabilities rank the rows as the score behind its decisions does."""
        return True


def plain_twin(estimator: Any) -> Any:
    """The same estimator, unfitted, with no adversary."""
    off = {"uncertainty": Empirical(), "perturbation": None} | getattr(
        estimator, "_plain_options", {}
    )
    options = estimator.get_params(deep=False)
    return clone(estimator).set_params(**{name: off[name] for name in off if name in options})
