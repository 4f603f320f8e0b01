"""The game for classes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin

from worstoff import losses
from worstoff.arrays import Floats
from worstoff.data.sample import Sample
from worstoff.errors import warn
from worstoff.models.base import with_parameters
from worstoff.models.collapse import even_odds
from worstoff.models.games.base import PARAMETERS, Game
from worstoff.models.rescaling import Rescaling, fit_calibration
from worstoff.models.task import Task
from worstoff.sets import Empirical


@with_parameters(PARAMETERS)
class GameClassifier(ClassifierMixin, Game):
    """An ensemble of any classifier, trained for whoever is worst off, with a certificate.

    `loss` is "log_loss" or "error". "auto" is the error rate if the set depends on the label, the
    learner gives no probabilities, or the solver is about votes; otherwise it is log loss.

    {parameters}
    classes_ : array

    Examples
    --------
    No one stump gets both ends and the middle right, but a vote of three does.

    >>> import worstoff as wo
    >>> X, y = [[1], [2], [3]], ["end", "middle", "end"]
    >>> game = wo.GameClassifier(wo.DecisionStump(), wo.Simplex()).fit(X, y)
    >>> round(game.certificate_.upper, 3), game.certificate_.exact, game.predict(X).tolist()
    (0.333, True, ['end', 'middle', 'end'])
    >>> game.set_params(solver=wo.GenAdaBoost(), max_rounds=3).fit(X, y).risks_.voted
    0.0
    """

    _losses = ("log_loss", "error")
    classes_: NDArray[Any]
    calibration_: Rescaling | None

    def predict(self, X: Any) -> NDArray[Any]:
        """The class with the largest share in `vote_shares`."""
        decided = self.vote_shares(X).argmax(axis=1)
        return self.classes_[decided]

    def predict_random(self, X: Any, random_state: Any = 0) -> NDArray[Any]:
        """For each row, the decision of a member drawn by its share, as certified."""
        decided = self._random_output(X, random_state).argmax(axis=1)
        return self.classes_[decided]

    def vote_shares(self, X: Any) -> Floats:
        """Each class's share of the members' votes, or under log loss of their probabilities."""
        return self._mean_output(X)

    def predict_proba(self, X: Any) -> Floats:
        """Each class's probability in the population given, in the order of `classes_`.

        Under the error rate these are the plain learner's, or if it has none, a logistic curve of
        the vote. The class predicted then need not be the likeliest one.
        """
        table = self._read(X)
        if self.calibration_:
            return losses.probabilities(self.calibration_(_lead(self.vote_shares(table))))
        if self.loss_ == "error":
            odds = self.scoring_.probabilities(self.plain_estimator_, table)
        else:
            odds = self.vote_shares(table)
        odds = odds if self.scoring_.costs is None else odds / self.scoring_.costs
        return odds / odds.sum(axis=1, keepdims=True)

    def _adopt(self, task: Task, outputs: Floats, sample: Sample, targets: losses.Targets) -> None:
        assert task.classes is not None
        self.classes_, self.calibration_ = task.classes, None
        if self.loss_ == "log_loss" and self.uncertainty_ != Empirical():
            scores = np.log(np.maximum(outputs, losses.SMALLEST_PROBABILITY))
            if message := even_odds(scores, self.uncertainty_):
                warn(message)
        if not hasattr(self.plain_estimator_, "predict_proba"):
            self.calibration_ = fit_calibration(_lead(outputs), targets, sample)


def _lead(shares: Floats) -> Floats:
    """Shares of the vote in the shape of scores."""
    return shares[:, 1] - shares[:, 0] if shares.shape[1] == 2 else shares
