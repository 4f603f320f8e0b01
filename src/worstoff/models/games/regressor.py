"""The game for a quantity."""

from typing import Any

from sklearn.base import RegressorMixin

from worstoff.arrays import Floats
from worstoff.models.base import with_parameters
from worstoff.models.games.base import PARAMETERS, Game


@with_parameters(PARAMETERS)
class GameRegressor(RegressorMixin, Game):
    """An ensemble of any regressor, trained for whoever is worst off, with a certificate.

    `loss` is "squared_error" (which "auto" means) or "absolute_error".

    {parameters}

    Examples
    --------
    >>> import worstoff as wo
    >>> from sklearn.linear_model import LinearRegression
    >>> X, y = [[1], [-1]] * 10, [1, -1] * 9 + [3, -3]
    >>> game = wo.GameRegressor(LinearRegression(), tol=1e-6)
    >>> game.fit(X, y, sensitive_features=[0] * 18 + [1, 1]).predict([[1]]).round(2)
    array([2.])
    """

    _losses = ("squared_error", "absolute_error")

    def predict(self, X: Any) -> Floats:
        """The members' mean, whose loss is never above a random member's."""
        table = self._read(X)
        return self._mean(self.scoring_.outputs, table)

    def predict_random(self, X: Any, random_state: Any = 0) -> Floats:
        """For each row, the value of a member drawn by its share."""
        return self._random_output(X, random_state)
