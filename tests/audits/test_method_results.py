from dataclasses import replace

import numpy as np
import pytest

from worstoff.model_selection.method_results import MethodComparison, MethodResult, SplitResult
from worstoff.report.compare import _answer, comparison_summary


def comparison_of(losses):
    """The first row is plain training's."""
    figures = ["accuracy", "log_loss", "worst_group_error", "gap", "seconds"]
    methods = [
        MethodResult(
            f"method {index}",
            [SplitResult(dict.fromkeys(figures, each), {}, None, None) for each in row],
            index == 0,
            False,
            None,
        )
        for index, row in enumerate(losses)
    ]
    return MethodComparison(methods, 400, 0.25, [])


def test_the_luckiest_of_equal_methods_is_seldom_called_better(rng):
    def is_called_better(gain):
        by_row = rng.normal(size=(8, 400)) - gain * (np.arange(8) == 3)[:, None]
        splits = np.array([rng.permutation(400)[:100] for _ in range(10)])
        return (
            comparison_of(by_row[:, splits].mean(axis=2)).best_change("log_loss", False).change.high
            < 0
        )

    assert np.mean([is_called_better(0) for _ in range(400)]) < 0.05
    assert np.mean([is_called_better(0.6) for _ in range(100)]) > 0.9


@pytest.mark.parametrize(("rival", "better_in"), [(0.3, "Log loss"), (0.7, "Accuracy")])
def test_better_means_less_loss_and_more_accuracy(rival, better_in):
    compared = comparison_of([[0.5, 0.51, 0.49], np.add(rival, [0, 0.011, -0.011])])
    accuracy, loss = (str(each) for each in comparison_summary(compared).renderables[2:4])
    assert [each.split(".")[0] for each in (accuracy, loss) if "1 is better" in each] == [better_in]


def test_the_chart_is_of_the_gain_and_both_plain_methods_are_named():
    plain = [0.5, 0.51, 0.49]
    compared = comparison_of([plain, plain, np.add(0.7, [0, 0.011, -0.011])])
    compared.results[1] = replace(compared.results[1], is_plain=True)
    answer = _answer(compared)
    assert "beaten on accuracy (by method 2)" in answer.sentence
    assert (answer.chart.title, answer.chart.drawing.names[0]) == ("Accuracy", "method 2")
    assert "method 0 and method 1" in dict(answer.also)["Plain training"]
