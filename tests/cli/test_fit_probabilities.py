"""`fit --group-probabilities`, and its Python twin."""

import re

import numpy as np
import polars as pl
import pytest

import worstoff as wo

PROXY = ["p_north", "p_south"]
FIT = "fit proxy.csv --target outcome --group-probabilities p_north,p_south --quiet"


@pytest.fixture
def table(run, loans, rng):
    """The region is known in a tenth of the rows, and a few have no probabilities."""
    north = np.where(loans["region"] == "north", rng.beta(5, 1, 1500), rng.beta(2, 4, 1500))
    north[::100] = np.nan
    known = pl.when(pl.int_range(1500) % 10 == 1).then("region")
    table = loans.with_columns(known, p_north=north, p_south=1 - north).fill_nan(None)
    table.write_csv("proxy.csv")
    return table


def test_fit_trains_the_model_that_python_does_and_predicts_without_them(run, table):
    options = "--groups region --protect 'groups-by-label&cvar:0.1' --model linear"
    printed = run(f"{FIT} {options} --out m.model").out
    assert "was trained for the worst-case error rate" in " ".join(printed.split())
    saved, X = wo.load("m.model"), table.drop("outcome", "region", *PROXY)
    assert list(saved.feature_names_in_) == X.columns
    run("predict m.model new.parquet --out decided.csv")

    groups = {"sensitive_features": table["region"], "group_probabilities": table[PROXY]}
    train = wo.holdout_split(X, table["outcome"], **groups).train
    model = wo.RobustLinearClassifier(saved.uncertainty, standardize=True)
    model.fit(X[train], table["outcome"][train], **{k: each[train] for k, each in groups.items()})
    np.testing.assert_allclose(saved.decision_function(X), model.decision_function(X), atol=1e-6)


def test_an_audit_states_the_weighted_risk_beside_the_baselines(table, rng):
    table = table.drop_nulls(PROXY)
    X, y, proxy = table[["debt", "home"]], table["outcome"], table[PROXY].to_numpy()
    model = wo.RobustLinearClassifier(wo.Groups(by_label=True), costs={"default": 2})
    model.fit(X[:700], y[:700], group_probabilities=proxy[:700])
    X, y, proxy, weights = X[700:], y[700:].to_numpy(), proxy[700:], rng.integers(3, size=785)
    found = wo.audit_model(model, X, y, group_probabilities=proxy, sample_weight=weights)
    [note] = [each for each in found.results.notes if "trained for the worst-case cost" in each]
    stated = map(float, re.search(r"at ([\d.]+), against ([\d.]+)", note).groups())

    pairs = np.hstack([proxy * (weights * (y == label))[:, None] for label in model.classes_])
    for each, risk in zip((model, model.baseline_), stated, strict=True):
        costs = (each.predict(X) != y) * np.where(y == "default", 2, 1)
        assert risk == pytest.approx((costs @ pairs / pairs.sum(axis=0)).max(), abs=0.02)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--model net", "--group-probabilities needs --model boosting or linear or game"),
        ("--model fams", "--group-probabilities needs --model"),
        ("--model domain", "--group-probabilities needs --model"),
        ("--calibrate", "--calibrate needs each row's group"),
        ("--protect overlapping", "overlapping=True) cannot take --group-probabilities"),
        ("--group-probabilities debt", "--group-probabilities has only some of its values"),
        ("--groups home", "true values of the same groups"),
    ],
)
def test_what_cannot_take_them_says_so(run, table, options, cause):
    assert cause in run(f"{FIT} {options}", fails=True).err
