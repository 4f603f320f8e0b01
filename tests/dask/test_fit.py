from itertools import pairwise

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask import delayed
from distributed import Client
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import roc_auc_score

import worstoff as wo
from worstoff.dask.local import local_cluster
from worstoff.dask.parts import split

FEATURES = ["u", "v", "kind", "day"]


def simulate(n, seed):
    """The small group has its own range of `v`, its own kind, and a noisier label."""
    rng = np.random.default_rng(seed)
    group = rng.choice(["large", "middle", "small"], n, p=[0.55, 0.3, 0.15])
    is_small = group == "small"
    u, v = rng.normal(size=n), rng.normal(size=n) + 8 * is_small
    kind = np.where(is_small & (rng.random(n) < 0.5), "rare", rng.choice(["a", "b"], n))
    signal = np.where(is_small, 2 * (v - 8), 2 * u + (kind == "a")) - 1
    noise = rng.logistic(size=n) * (1 + 0.5 * is_small)
    return pd.DataFrame(
        {
            "u": np.where(rng.random(n) < 0.05 * is_small, np.nan, u),
            "v": v,
            "kind": kind,
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, n), "D"),
            "group": group,
            "side": rng.integers(2, size=n),
            "label": np.where(signal > noise, "yes", "no"),
            "grade": np.digitize(signal - noise, [-2, 1]),
            "amount": signal - noise,
            "weight": rng.choice([0, 1, 3], n, p=[0.1, 0.6, 0.3]),
        }
    )


ROWS, FRESH = simulate(3000, 0), simulate(20_000, 1)


def partitioned(frame, cuts=(0, 0.2, 0.5, 0.5, 0.8, 1)):
    """The third partition is empty."""
    ends = [int(cut * len(frame)) for cut in cuts]
    pieces = [delayed(frame.iloc[start:end]) for start, end in pairwise(ends)]
    return dd.from_delayed(pieces, meta=frame.iloc[:0], verify_meta=False)


def fit(fitter, model, table, target="label", groups="group", weighted=False, **context):
    context |= {"sample_weight": table["weight"]} if weighted else {}
    return fitter(
        model, table[FEATURES], table[target], sensitive_features=table[groups], **context
    )


def alone(model, *arguments, **context):
    return clone(model).fit(*arguments, **context)


def linear(*arguments, kind=wo.RobustLinearClassifier, **options):
    return kind(*arguments, standardize=True, l2=0.01, tol=1e-7, **options)


def regressor(*arguments, **options):
    return linear(*arguments, kind=wo.RobustLinearRegressor, **options)


LINEAR = [
    (linear(), "group", {}),
    (linear(wo.Groups(by_label=True), costs={"yes": 2}), "label", {"weighted": True}),
    (linear(wo.CVaR(0.7)), "group", {"weighted": True}),
    (linear(wo.KLBall(0.1)), "label", {}),
    (linear(wo.ChiSquareBall(0.2)), "grade", {"target": "grade"}),
    (linear(wo.Groups(overlapping=True)), "group", {"groups": ["group", "side"]}),
    (linear(wo.Groups() & wo.CVaR(0.4), perturbation=wo.Adversarial(0.1)), "group", {}),
    (linear(wo.Blend(wo.Classes() | wo.KLBall(0.05), 0.8)), "label", {}),
    (linear(wo.Empirical(), perturbation=wo.Wasserstein(0.05), costs={"no": 2}), "label", {}),
    (regressor(wo.CVaR(0.3)), "amount", {"target": "amount"}),
    (regressor(loss="huber"), "group", {"target": "amount"}),
]


@pytest.mark.parametrize(("model", "order", "options"), LINEAR, ids=lambda each: str(each)[:60])
def test_a_linear_model_is_that_of_one_machine(client, model, order, options):
    table = ROWS.sort_values(order, ignore_index=True)
    ours = fit(wo.dask.fit, model, partitioned(table), **options)
    theirs = fit(alone, model, table, **options)
    assert ours.schema_ == theirs.schema_
    assert ours.schema_.fingerprint == theirs.schema_.fingerprint
    assert ours.certificate_.upper == pytest.approx(theirs.certificate_.upper, rel=3e-7)
    assert ours.certificate_.gap < 1e-6 * ours.certificate_.upper
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=3e-3)
    outputs = "predict_proba" if hasattr(ours, "classes_") else "predict"
    np.testing.assert_allclose(
        *(getattr(each, outputs)(FRESH) for each in (ours, theirs)), atol=5e-3
    )
    assert not hasattr(model, "coef_")


def test_arrays_in_any_chunks_with_many_columns(client, rng):
    X = rng.normal(size=(600, 700))
    y, model = X[:, 0] > rng.normal(size=600), wo.RobustLinearClassifier(wo.KLBall(0.05), l2=1.0)
    ours = wo.dask.fit(model, da.from_array(X, (250, 300)), da.from_array(y, 100))
    np.testing.assert_allclose(ours.coef_, model.fit(X, y).coef_, atol=1e-3)
    found = wo.dask.predict_proba(ours, da.from_array(X, 250)).compute()
    np.testing.assert_allclose(found, ours.predict_proba(X))


def worst_error(model):
    wrong = model.predict(FRESH) != FRESH["label"]
    return wrong.groupby([FRESH["group"], FRESH["label"]]).mean().max()


def booster(uncertainty, kind=wo.RobustBoostingClassifier, **options):
    return kind(uncertainty, num_leaves=6, n_iter_no_change=10, **options)


@pytest.fixture(scope="module")
def errors_by_seed():
    models = (booster(wo.Groups(by_label=True), random_state=seed) for seed in range(8))
    return np.array([worst_error(fit(alone, model, ROWS)) for model in models])


@pytest.mark.parametrize("order", [[], "group", "label"])
def test_boosting_is_within_the_spread_of_seeds(client, errors_by_seed, order):
    table = partitioned(ROWS.sort_values(order, ignore_index=True))
    model = fit(wo.dask.fit, booster(wo.Groups(by_label=True)), table)
    assert model.selection_.standard_error > 0
    assert abs(worst_error(model) - errors_by_seed.mean()) < 3 * errors_by_seed.std(ddof=1)


@pytest.mark.parametrize(
    ("uncertainty", "options", "target"),
    [
        (wo.Groups(), {}, "grade"),
        (wo.KLBall(0.2), {}, "label"),
        (wo.ChiSquareBall(0.5), {"kind": wo.RobustBoostingRegressor}, "amount"),
        (wo.Groups(), {"kind": wo.RobustBoostingRegressor, "loss": "absolute_error"}, "amount"),
    ],
)
def test_without_a_random_split_boosting_grows_one_machines_trees(
    client, uncertainty, options, target
):
    """One worker has none of the small group, so neither its bins nor its weights would do."""
    table = ROWS.sort_values("group", ignore_index=True)
    model = booster(uncertainty, early_stopping=False, n_estimators=8, **options)
    ours, theirs = (
        fit(fitter, model, rows, target, weighted=True)._scores(FRESH)
        for fitter, rows in [(wo.dask.fit, partitioned(table)), (alone, table)]
    )
    assert np.abs(ours - theirs).mean() < 2e-3 * theirs.std()


def counts_by_leaves(node):
    """Each node's count, by the leaves under it."""
    if "leaf_count" in node:
        return {(node.get("leaf_index", 0),): node["leaf_count"]}
    left, right = (counts_by_leaves(node[side]) for side in ("left_child", "right_child"))
    return left | right | {max(left, key=len) + max(right, key=len): node["internal_count"]}


@pytest.mark.parametrize(
    ("uncertainty", "options", "target"),
    [
        (wo.Groups(by_label=True), {}, "label"),
        (wo.Classes(), {"subsample": 0.5}, "grade"),
        (wo.KLBall(1), {"kind": wo.RobustBoostingRegressor, "min_child_samples": 0}, "amount"),
    ],
)
def test_nodes_count_their_rows_so_the_base_value_is_the_mean_score(
    client, uncertainty, options, target
):
    model = booster(uncertainty, early_stopping=False, n_estimators=8, **options)
    model = fit(wo.dask.fit, model, partitioned(ROWS.sort_values(target)), target)
    shares = model.contributions(ROWS)
    np.testing.assert_allclose(shares[0, ..., -1], shares.sum(axis=-1).mean(axis=0), atol=1e-9)
    (trees,) = model.forest_.boosters
    reached = trees.predict(model._encode(ROWS), pred_leaf=True)
    for tree, leaves in zip(trees.dump_model()["tree_info"], reached.T, strict=True):
        for under, count in counts_by_leaves(tree["tree_structure"]).items():
            assert count == np.isin(leaves, under).sum()


def test_a_leaf_may_be_of_any_size(client):
    model = wo.RobustBoostingClassifier(wo.KLBall(0.1), min_child_samples=0, n_estimators=30)
    model = fit(wo.dask.fit, model, partitioned(ROWS), weighted=True)
    assert np.mean(model.predict(FRESH) == FRESH["label"]) > 0.7
    assert np.isfinite(model.contributions(ROWS[:50])).all()


def test_a_model_from_a_cluster_is_an_ordinary_one(client, tmp_path):
    table = partitioned(ROWS.assign(person=np.arange(len(ROWS)) % 700))
    model = booster(wo.CVaR(0.8), n_estimators=15)
    first, second = (fit(wo.dask.fit, model, table, clusters=table["person"]) for _ in range(2))
    assert first.get_params() == model.get_params()
    wo.save(first, tmp_path / "model")
    expected = wo.load(tmp_path / "model").predict_proba(ROWS)
    np.testing.assert_array_equal(second.predict_proba(ROWS), expected)
    found = wo.dask.predict_proba(first, table).compute()
    assert list(found) == ["probability_no", "probability_yes"]
    np.testing.assert_array_equal(found, expected)
    assert (wo.dask.predict(first, table) == table["label"]).sum().compute() == (
        first.predict(ROWS) == ROWS["label"]
    ).sum()


def test_too_few_rows_for_two_workers_and_warnings_reach_the_user(client):
    with pytest.warns(wo.WorstoffWarning) as told:
        fit(wo.dask.fit, booster("auto"), partitioned(ROWS[:30]))
    assert any("too few rows (30)" in str(each.message) for each in told)


def test_a_bad_row_on_one_worker_is_named_by_its_place_in_the_table(client):
    table = ROWS.assign(label=ROWS["label"].where(ROWS.index != 2900))
    with pytest.raises(wo.InputError, match=r"y is missing \(NaN\) in row 2901 "):
        fit(wo.dask.fit, booster("auto"), partitioned(table))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (linear(wo.MMDBall(0.1)), r"MMDBall\(.* cannot be used on a cluster"),
        (booster(wo.Trimmed(wo.Groups())), r"Trimmed\(.* cannot be used on a cluster"),
        (booster(wo.CVaR(2)), "alpha must be"),
        (wo.GameClassifier(), "GameClassifier cannot be fitted on a cluster"),
    ],
)
def test_what_cannot_work_is_refused_by_name(model, message):
    with pytest.raises(wo.InputError, match=message):
        fit(wo.dask.fit, model, partitioned(ROWS))


def test_arguments_that_do_not_line_up_are_refused(client):
    table = partitioned(ROWS)
    for y, message in [
        (ROWS["label"], "y must be a Dask"),
        (partitioned(ROWS, (0, 0.5, 1))["label"], "X has 5, y has 2"),
        (partitioned(ROWS, (0, 0.1, 0.5, 0.5, 0.8, 1))["label"], "not partitioned alike"),
    ]:
        with pytest.raises(wo.InputError, match=message):
            wo.dask.fit(linear(), table[FEATURES], y)


def test_a_shuffle_keeps_clusters_whole_and_spreads_rows_that_have_none(client):
    table = partitioned(ROWS.assign(person=np.where(ROWS.index % 2, ROWS.index % 99, np.nan)))
    parts = client.compute(split(y=table["v"], clusters=table["person"]), sync=True)
    assert sorted(value for part in parts for value in part["y"]) == sorted(ROWS["v"])
    assert sum(part["clusters"].nunique() for part in parts) == 99
    assert max(len(part["y"]) for part in parts) < 0.3 * len(ROWS)


def test_features_and_labels_come_from_one_run_of_a_shuffle():
    """A shuffle on disk orders each partition's rows by how its threads happened to run."""
    rows = dd.from_pandas(ROWS.assign(key=ROWS.index % 50, twin=ROWS["v"]), npartitions=20)
    keys = dd.from_pandas(pd.DataFrame({"key": range(50)}), npartitions=4)
    merged = rows.merge(keys, on="key", shuffle_method="disk", broadcast=False)
    parts = dask.compute(
        *split(X=merged[["v"]], y=merged["twin"]), scheduler="threads", num_workers=4
    )
    assert all(part["X"]["v"].tolist() == part["y"].tolist() for part in parts)


def test_only_the_columns_that_are_used_are_read(tmp_path):
    ROWS.to_parquet(tmp_path / "rows.parquet")
    (part,) = split(y=dd.read_parquet(tmp_path)["v"])
    results = dask.get(dict(part.dask), list(part.dask))
    assert {tuple(each) for each in results if isinstance(each, pd.DataFrame)} <= {("v",)}


def test_sparse_blocks(client, rng):
    X = sparse.csr_array(rng.random((400, 30)) * (rng.random((400, 30)) < 0.2))
    y, model = X @ rng.normal(size=30) > 0, wo.RobustLinearClassifier(l2=0.01)
    blocks = da.from_array(X.toarray(), (100, 30)).map_blocks(sparse.csr_array)
    ours = wo.dask.fit(model, blocks, da.from_array(y, 100))
    np.testing.assert_allclose(ours.coef_, model.fit(X, y).coef_, atol=1e-3)


def test_workers_may_share_a_process():
    with local_cluster(3, processes=False, protocol="tcp://") as cluster, Client(cluster):
        for model in linear(), booster(wo.Groups(), early_stopping=False, n_estimators=3):
            ours, theirs = fit(wo.dask.fit, model, partitioned(ROWS)), fit(alone, model, ROWS)
            assert np.abs(ours.predict_proba(ROWS) - theirs.predict_proba(ROWS)).mean() < 1e-3


@pytest.mark.parametrize("uncertainty", [wo.Empirical(), wo.Classes()], ids=repr)
@pytest.mark.filterwarnings("ignore:The model predicts the same class for every row")
def test_a_rare_outcome_that_one_worker_lacks_is_learnt(client, uncertainty, rng):
    X = rng.normal(size=(26_000, 4))
    y = rng.logistic(size=len(X)) < 1.5 * X[:, 0] - 5.5
    order = np.argsort(y[:6000], kind="stable")
    parts = da.from_array(X[order], (1500, 4)), da.from_array(y[order], 1500)
    model = wo.dask.fit(wo.RobustBoostingClassifier(uncertainty, n_estimators=40), *parts)
    probability = model.predict_proba(X[6000:])[:, 1]
    assert roc_auc_score(y[6000:], probability) > roc_auc_score(y[6000:], X[6000:, 0]) - 0.03
    assert probability.mean() == pytest.approx(y.mean(), rel=0.3)


def test_a_linear_model_counts_the_people_in_a_category(client):
    table = ROWS.assign(person=ROWS.index // 4, kind=ROWS["kind"].mask(ROWS.index < 12, "few"))
    spread = partitioned(table)
    ours = fit(wo.dask.fit, linear(), spread, clusters=spread["person"])
    assert any("few" in name for name in fit(wo.dask.fit, linear(), spread).coef_names_)
    assert not any("few" in name for name in ours.coef_names_)


def test_group_probabilities_are_refused():
    with pytest.raises(ValueError, match="on a cluster cannot take group_probabilities"):
        wo.dask.fit(wo.RobustLinearClassifier(), None, None, group_probabilities=da.ones((2, 2)))
