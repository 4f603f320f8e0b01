"""The audit on a real cluster, against the audit of the same rows on one machine."""

from itertools import pairwise

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask import delayed
from scipy.special import expit, softmax
from sklearn.metrics import f1_score, roc_auc_score

import worstoff as wo
from worstoff.audits import first_pass
from worstoff.audits.impact import overview
from worstoff.audits.sufficiency import permutation_test
from worstoff.dask import audit
from worstoff.errors import InputError, WorstoffWarning

pytestmark = pytest.mark.usefixtures("client")

N = 3000
CUTS = [0, 700, 700, 2100, N]
"""The second partition is empty."""


@pytest.fixture
def table(rng):
    town = rng.choice(np.array(["Ayr", "Bath", "Cork", None]), N, p=[0.5, 0.3, 0.15, 0.05])
    odds, age = rng.normal(size=N), rng.integers(18, 80, N)
    chances = softmax(rng.normal(size=(N, 3)), axis=1)
    return pd.DataFrame(
        {
            "town": town,
            "sex": rng.integers(2, size=N),
            "age": age,
            "job": rng.choice(["cook", "vet", "pilot"], N),
            "person": rng.integers(900, size=N),
            "weight": rng.lognormal(0, 0.5, N) * (rng.random(N) < 0.9),
            "y": np.where(odds + 0.5 * (town == "Bath") > rng.logistic(size=N), "yes", "no"),
            "score": expit(np.where(age < 30, -odds, odds)),
            "old": expit(odds / 2 + rng.normal(size=N)).round(2),
            "amount": odds + rng.standard_t(4, N),
            "kind": (rng.random((N, 1)) > chances.cumsum(axis=1)).sum(axis=1),
            **dict(zip("abc", chances.T, strict=True)),
        }
    )


def spread(table):
    pieces = [delayed(table[start:end]) for start, end in pairwise(CUTS)]
    return dd.from_delayed(pieces, meta=table[:0], verify_meta=False)


def both(table, columns, **options):
    """The audit on the cluster, and on one machine."""
    return [
        function(**{argument: rows[name] for argument, name in columns.items()}, **options)
        for function, rows in [(audit, spread(table)), (wo.audit, table)]
    ]


def leaves(value, path=""):
    if isinstance(value, dict | list) and value:
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {
            at: leaf for key, item in items for at, leaf in leaves(item, f"{path}/{key}").items()
        }
    return {path: value}


def assert_same(found, expected):
    """Only the AUC and a set's risk come from fine bins."""
    found, expected = leaves(found.to_dict()), leaves(expected.to_dict())
    assert found.keys() == expected.keys()
    for path, value in expected.items():
        slack = 1e-4 if "/auc/" in path or path.startswith("/risk") else 1e-7
        slack *= 20 if path.startswith("/risk") and path.endswith(("low", "high")) else 1
        wanted = pytest.approx(value, abs=slack) if isinstance(value, float) else value
        assert found[path] == wanted, path


BINARY = {"y_true": "y", "y_score": "score", "sensitive_features": "town"}


@pytest.mark.parametrize("order", ["person", "town", "y"])
def test_every_figure_is_that_of_one_machine_in_any_order_of_rows(order, table):
    table = table.sort_values(order, ignore_index=True)
    found, expected = both(table, BINARY | {"baseline_score": "old"}, limits="error<=0.3")
    assert_same(found, expected)
    assert list(found.by_group) == ["Ayr", "Bath", "Cork", None]
    truth = roc_auc_score(table.y, table.score)
    assert found.overall["auc"].estimate == pytest.approx(truth, abs=1e-5)


@pytest.mark.parametrize("more", [{}, {"sample_weight": "weight", "clusters": "person"}])
def test_derived_metrics_are_those_of_one_machine(more, table):
    columns = BINARY | {"baseline_score": "old"} | more
    found, expected = both(table, columns, focus="balanced_accuracy", limits="f1>=0.5")
    assert_same(found, expected)
    frames = (each.to_frame().query("metric != 'auc'") for each in (found, expected))
    pd.testing.assert_frame_equal(*frames, atol=1e-7)


def test_weights_clusters_overlapping_groups_slices_and_a_set(table):
    columns = BINARY | {
        "sensitive_features": ["town", "sex"],
        "baseline_score": "old",
        "sample_weight": "weight",
        "clusters": "person",
        "X": ["age", "job"],
    }
    found, expected = both(table, columns, overlapping=True, uncertainty=wo.CVaR(0.2))
    assert_same(found, expected)
    assert found.slices[0].rule.startswith("age <=")


def test_classes_with_costs_and_a_group_and_a_partition_of_no_weight(table):
    table = table.sort_values("town", ignore_index=True)
    table.loc[table.town == "Ayr", "weight"] = 0
    columns = BINARY | {"y_true": "kind", "y_score": ["a", "b", "c"], "sample_weight": "weight"}
    with pytest.warns(WorstoffWarning, match="left out: 'Ayr'") as caught:
        assert_same(
            *both(table, columns, costs={2: 3}, uncertainty=wo.Groups(by_label=True) & wo.CVaR(0.5))
        )
    assert len(caught) == 2


def test_a_regression_with_more_rows_than_are_drawn(table, monkeypatch):
    monkeypatch.setattr(first_pass, "MOST_DRAWN_ROWS", 800)
    monkeypatch.setattr(permutation_test, "LARGEST_POOL", 100)
    columns = {"y_true": "amount", "y_pred": "score", "sensitive_features": "town", "X": ["age"]}
    assert_same(*both(table, columns, uncertainty=wo.Groups() | wo.KLBall(0.1)))


def test_one_partitions_odd_scores_count_for_all(table):
    table.loc[N - 1, "score"] = 7
    found, expected = both(table, BINARY | {"baseline_score": "score"})
    assert_same(found, expected)
    assert found.overall["log_loss"].reason == "the scores are not probabilities"


def test_arrays_in_different_chunks(table):
    y, predicted = (table.y == "yes").to_numpy(), (table.score > 0.5).to_numpy()
    found = audit(da.from_array(y, chunks=1000), y_pred=da.from_array(predicted, chunks=1700))
    assert_same(found, wo.audit(y, y_pred=predicted))


def test_an_error_counts_rows_from_the_top_of_the_table(table):
    table.loc[2500, "score"] = np.nan
    rows = spread(table)
    with pytest.raises(InputError, match=r"y_score is missing .* in row 2501 "):
        audit(rows.y, rows.score)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": [f1_score]}, "metrics cannot be measured on a cluster"),
        ({"uncertainty": wo.CVaR(0.5) & wo.MMDBall(0.1)}, "MMDBall.* cannot be measured"),
        ({"sample_weight": np.ones(N)}, "sample_weight must be a Dask"),
    ],
)
def test_what_needs_every_row_is_refused_by_name(options, message, table):
    rows = spread(table)
    with pytest.raises(InputError, match=message):
        audit(rows.y, rows.score, **options)


def test_a_rough_auc_flags_nobody_where_it_could_tip_a_flag(rng):
    groups = np.arange(180_000) % 3000
    y = rng.random(len(groups)) < 0.5
    scores = rng.normal(size=len(y)) + y * np.where(groups % 10, 2.5, 0)
    columns = [da.from_array(each, 60_000) for each in (y, scores, groups)]
    found = audit(*columns[:2], sensitive_features=columns[2])
    exact = wo.audit(y, scores, sensitive_features=groups)
    assert exact.measurements.model["auc"].flagged.sum() > 50
    assert not found.measurements.model["auc"].flagged.any()
    assert "too rough" in " ".join(found.to_dict()["notes"])


@pytest.mark.parametrize("more", [{}, {"sample_weight": "weight", "clusters": "person"}])
def test_impact_with_controls_and_no_outcomes_is_that_of_one_machine(more, table):
    table = table.sort_values("town", ignore_index=True)
    columns = {"y_score": "score", "y_pred": "y", "sensitive_features": ["town", "sex"]}
    columns |= {"controls": ["age", "job"], "baseline_score": "old", **more}
    options = {"favorable_label": "yes", "reference_group": "Ayr", "limits": "impact_ratio>=0.8"}
    assert_same(*both(table, columns, y_true=None, score_label="yes", **options))


def test_outcomes_that_whole_partitions_lack(table):
    table = table.assign(y=table.y.where((table.index >= 700) & (table.score >= 0.5)))
    found, expected = both(table, BINARY, favorable_label="yes", score_label="yes")
    assert_same(found, expected)
    assert found.to_dict()["rows_with_outcomes"] == table.y.count()


def test_groups_as_probabilities_are_those_of_one_machine(table):
    known = table.kind.map(dict(enumerate("abc"))).where(table.index < 700)
    columns = BINARY | {"sensitive_features": "known", "group_probabilities": list("abc")}
    assert_same(*both(table.assign(known=known), columns, favorable_label="no"))


@pytest.mark.parametrize("score", ["score", "old"])
def test_the_median_is_exact_though_few_rows_are_drawn(score, table, monkeypatch):
    monkeypatch.setattr(overview, "MOST_DRAWN_ROWS", 100)
    columns = {"y_score": score, "sensitive_features": ["town", "sex"]}
    found, expected = both(table, columns, y_true=None, preset="nyc-ll144")
    assert_same(found, expected)
    assert found.impact.median == table[score].median()
