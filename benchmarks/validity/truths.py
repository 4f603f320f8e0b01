"""The true figures of a case."""

from functools import cache

import numpy as np

import worstoff as wo
from benchmarks.validity import definitions as plain
from benchmarks.validity.populations import population


class Truth:
    """The figures of a case's population. Lists are for the model, then for the baseline."""

    def __init__(self, case):
        self.case, self.whole = case, (whole := population(case))
        self.has_classes = whole.threshold is not None
        self.usual, self.loss = ("error", "log_loss") if self.has_classes else ["squared_error"] * 2
        self.focus = "error" if case.uncertainty.depends_on_label else self.loss
        self.by_group = [plain.figures(whole, whole.group, case.groups, at) for at in (0, 1)]
        self.overall = [
            {name: each[0] for name, each in plain.figures(whole, 0 * whole.group, 1, at).items()}
            for at in (0, 1)
        ]
        for name in "calibration_error", "own_gap":
            self.overall[0][name] = whole.group_mass @ self.by_group[0][name]
        self.losses = plain.row_values(whole)[self.loss][0]
        self.tail = cache(lambda share: plain.cvar(self.losses, whole.mass, share)[0])
        self.cells, self.risks = np.unique(self.cells_of(whole)), cache(self._risks)

    def cell_errors(self, model):
        """By group and label."""
        found = self.by_group[model]
        errors = found["false_positive_rate"], 1 - found["true_positive_rate"]
        return np.column_stack(errors[:: 1 if self.case.positive else -1])

    def risk_of(self, table, model=0):
        return wo.worst_case(
            plain.row_values(table, model)[self.focus][0],
            self.case.uncertainty,
            y=table.y if self.has_classes else None,
            X=table.feature[:, None],
            sensitive_features=table.group,
            sample_weight=table.mass,
        ).risk

    def cells_of(self, table):
        """The parts that the set weighs."""
        by_label = self.case.uncertainty.depends_on_label
        return 2 * table.group + table.y if by_label else table.group

    def _risks(self, absent):
        """A cell that no row shows cannot be audited, so it is not in the truth either."""
        if self.case.set == "MMD":  # With so few values of the feature, weights can sit anywhere.
            return [plain.row_values(self.whole)[self.focus][0].max()] * 2
        table = self.whole.take(~np.isin(self.cells_of(self.whole), absent))
        return [self.risk_of(table, model) for model in (0, 1)]
