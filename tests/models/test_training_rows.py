"""A model knows its training rows, wherever it was fitted, and never takes new rows for them."""

import pickle
from dataclasses import asdict, replace

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder

import worstoff as wo
from worstoff.data.hashing import scrambled
from worstoff.data.overlap import Fingerprint, hash_limit
from worstoff.model_selection.dataset import read_dataset
from worstoff.model_selection.new_rows import check_rows_are_new
from worstoff.model_selection.training_rows import fingerprint
from worstoff.models import fingerprints
from worstoff.models.refitting import split_pipeline

# The labels are noise, and some models say so.
pytestmark = pytest.mark.filterwarnings("ignore::worstoff.errors.WorstoffWarning")


def linear():
    return wo.RobustLinearClassifier(wo.Empirical())


def noise(rng, n_rows, width=4):
    return rng.normal(size=(n_rows, width)), rng.integers(2, size=n_rows)


def verdict(model, X, y):
    """What `audit_model` would say, without the cost of an audit."""
    (steps, model), rows = split_pipeline(model), read_dataset(X, y)
    for step in steps:
        rows = rows.transformed(step)
    notes, cautions = check_rows_are_new(model, steps, rows, False, True)
    return "seen" if cautions else "unsure" if notes else "new"


KINDS = {
    "boosting": lambda: wo.RobustBoostingClassifier(n_estimators=5),
    "regressor": wo.RobustLinearRegressor,
    "game": lambda: wo.GameClassifier(max_rounds=2),
    "foreign game": lambda: wo.GameClassifier(LogisticRegression(), max_rounds=2),
    "calibrated": lambda: wo.GroupCalibratedClassifier(linear(), cv=2),
    "calibrated pipeline": lambda: wo.GroupCalibratedClassifier(
        make_pipeline(StandardScaler(), LogisticRegression()), cv=2
    ),
    "network": lambda: wo.torch.RobustNetClassifier(max_epochs=1),
    "fams": lambda: wo.torch.FAMSClassifier(max_epochs=1, without_groups="shared"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_knows_its_rows_also_from_a_pickle_or_a_file(kind, rng, tmp_path):
    (X, y), new = noise(rng, 2000), noise(rng, 2000)
    groups = {"sensitive_features": X[:, 0] > 0} if kind == "fams" else {}
    fitted = KINDS[kind]().fit(X, y, **groups)
    wo.save(fitted, tmp_path / "m")
    for model in fitted, pickle.loads(pickle.dumps(fitted)), wo.load(tmp_path / "m"):
        assert verdict(model, X[::-1], y[::-1]) == verdict(model, X[:1000], y[:1000]) == "seen"
        assert verdict(model, *new) == "new"
    with pytest.raises(wo.InputError, match="only on new rows"):
        wo.audit_model(
            fitted, X, y, limits="squared_error<=9" if kind == "regressor" else "error<=1"
        )


def test_the_audit_cautions_or_notes(rng):
    (X, y), new = noise(rng, 2000), noise(rng, 2000)
    ours, theirs = linear().fit(X, y), LogisticRegression().fit(X, y)
    assert "holds training rows" in wo.audit_model(ours, X, y).results.cautions[0]
    result = wo.audit_model(ours, *new, limits="error<=0.9")
    assert result.passed
    assert "must be new" not in str(result.results.notes)
    assert "must be new" in str(wo.audit_model(theirs, X, y).results.notes)
    assert verdict(ours, X[:30], y[:30]) == "unsure"


def test_wrappers_of_scikit_learn_and_models_inside_ours(rng):
    (X, y), new = noise(rng, 2000), noise(rng, 2000)
    pipeline = make_pipeline(StandardScaler(), linear())
    search = GridSearchCV(pipeline, {}, cv=2).fit(X, y)
    for model in (
        search,
        FixedThresholdClassifier(pipeline).fit(X, y),
        wo.RobustLinearClassifier(wo.Classes()).fit(X, y).baseline_,
        wo.DomainGame(max_rounds=1).fit(X, y).current_model(),
        wo.GroupCalibratedClassifier(FrozenEstimator(search)).fit(*noise(rng, 500)),
    ):
        assert verdict(model, X[:1000], y[:1000]) == "seen"
        assert verdict(model, *new) != "seen"
    theirs = FrozenEstimator(LogisticRegression().fit(X, y))
    calibrated = wo.GroupCalibratedClassifier(theirs).fit(*new)
    assert (verdict(calibrated, X, y), verdict(calibrated, *new)) == ("unsure", "seen")


def test_a_step_that_hides_the_training_rows_does_not_make_them_new(rng):
    X, y = rng.integers(50, size=(2000, 3)), rng.integers(2, size=2000)
    assert verdict(make_pipeline(TargetEncoder(), linear()).fit(X, y), X, y) == "unsure"


def test_containers_and_the_order_of_columns_do_not_matter(loans, rng):
    X, y = loans.drop("outcome"), loans["outcome"]
    model = linear().fit(X, y, clusters=np.arange(1500) // 2)
    assert verdict(model, X.to_pandas().iloc[:, ::-1], y.to_list()) == "seen"
    X, y = noise(rng, 100, 50)
    X[X < 1] = 0
    model = linear().fit(sparse.csc_array(X), y)
    for same in X, np.asfortranarray(X, np.float32), sparse.csr_array(X):
        assert verdict(model, same, y == 1) == "seen"


def test_texts_are_known_in_any_batches(encoder, rng):
    words = ["good", "bad", "very", "film"]
    X = pl.DataFrame({"text": [" ".join(rng.choice(words, 2 + at % 12)) for at in range(1500)]})
    X, y = X.with_columns(x=rng.normal(size=1500)), rng.integers(2, size=1500)
    model = make_pipeline(wo.torch.TextEmbedder(encoder, columns="text"), linear()).fit(X, y)
    model[0].set_params(batch_size=500)
    assert verdict(model, X[:1000], y[:1000]) == "seen"


def test_a_new_fit_forgets_but_a_warm_start_does_not_vouch(rng):
    first, second = noise(rng, 2000), noise(rng, 2000)
    assert verdict(linear().fit(*first).fit(*second), *first) == "new"
    network = wo.torch.RobustNetClassifier(max_epochs=1, warm_start=True).fit(*first).fit(*second)
    assert (verdict(network, *first), verdict(network, *second)) == ("unsure", "seen")


def test_rows_without_weight_or_outcome_do_not_count(rng):
    X, y = noise(rng, 4000)
    model = linear().fit(X, y, np.arange(4000) < 2000)
    assert verdict(model, X[2000:], y[2000:]) == "new"
    for some in np.where(np.arange(4000) < 2000, y, np.nan), [*y[:2000], *[None] * 2000]:
        assert verdict(model, X, some) == "seen"
    assert verdict(model, X, np.full(4000, np.nan)) == "unsure"
    decisions = replace(read_dataset(X, y), target=None)
    assert check_rows_are_new(model, [], decisions, True, False) == ([], [])


def test_inner_fits_take_no_fingerprint(rng, monkeypatch):
    sizes, whole = [], fingerprints.table_hashes
    monkeypatch.setattr(
        fingerprints, "table_hashes", lambda table, y: sizes.append(len(y)) or whole(table, y)
    )
    X, y = noise(rng, 300)
    wo.GroupCalibratedClassifier(linear()).fit(X, y)
    wo.GameClassifier(make_pipeline(StandardScaler(), linear()), max_rounds=3).fit(X, y)
    assert sizes == [300, 300]


def test_an_earlier_file_has_its_fingerprint_in_the_notes(rng, tmp_path):
    X, y = noise(rng, 100)
    with fingerprints.inner_fits():
        model = linear().fit(X, y)
    rows = read_dataset(X, y)
    noted = asdict(fingerprint(rows, rows, model.schema_, False))
    del noted["is_encoded"], noted["is_partial"]
    wo.save(model, tmp_path / "m", notes={"training_rows": noted})
    assert (verdict(model, X, y), verdict(wo.load(tmp_path / "m"), X, y)) == ("unsure", "seen")
    wo.save(model, tmp_path / "m", notes={"training_rows": noted | {"sums": ["1"]}})
    with pytest.raises(wo.ModelFileError, match="damaged"):
        wo.load(tmp_path / "m")


def test_tables_that_were_each_deduplicated_share_rows_by_chance(adult):
    coarse = adult.select("age", "education", "occupation", "hours_per_week", "income")
    old, new = (each.unique(maintain_order=True) for each in (coarse[:24_000], coarse[24_000:]))
    model = linear().fit(old.drop("income"), old["income"])
    assert verdict(model, new.drop("income"), new["income"]) == "unsure"
    assert verdict(model, old.drop("income"), old["income"]) == "seen"


@pytest.mark.parametrize("copies", ["a few", "a third", "twice", "bootstrap"])
def test_copies_neither_hide_training_rows_nor_make_new_rows_old(copies, rng):
    (X, y), new, every = noise(rng, 3000), noise(rng, 3000), np.arange(3000)
    rows = {
        "a few": np.append(every, every[:30]),
        "a third": np.append(every, every[:1000]),
        "twice": np.append(every, every),
        "bootstrap": rng.choice(every, 3000),
    }[copies]
    model = linear().fit(X, y)
    assert verdict(model, X[rows], y[rows]) == "seen"
    assert verdict(model, new[0][rows], new[1][rows]) != "seen"


def test_a_bootstrap_of_new_coarse_rows_is_not_refused_where_a_rule_gave_the_labels(rng):
    old, new = (rng.integers(8, size=(size, 4)) for size in (10_000, 3000))
    old, new = np.unique(old, axis=0), rng.choice(new, 6000)
    assert verdict(linear().fit(old, old[:, 0] > 3), new, new[:, 0] > 3) == "unsure"


def test_a_baseline_that_was_trained_on_the_rows_gets_a_caution(rng):
    old, new = noise(rng, 1500), noise(rng, 1500)
    model = linear().fit(*old)

    def audited(baseline):
        return wo.audit_model(model, *new, baseline=baseline, limits="error<=0.9").results

    (caution,) = audited(make_pipeline(StandardScaler(), linear()).fit(*new)).cautions
    assert "training rows of the baseline" in caution
    sound = audited(linear().fit(*old))
    assert not sound.cautions
    assert "cannot tell" not in str(sound.notes)
    assert "baseline cannot tell" in str(audited(LogisticRegression().fit(*new)).notes)


def drawn(rng, n_rows, n_kinds):
    """Hashes of rows, of which there are so many kinds."""
    return rng.integers(n_kinds, size=n_rows).astype(np.uint64)


CASES = {
    "few kinds": lambda rng: (drawn(rng, 40, 2), drawn(rng, 40, 2)),
    "as many kinds as rows": lambda rng: (drawn(rng, 20_000, 20_000), drawn(rng, 20_000, 20_000)),
    "repeats": lambda rng: (drawn(rng, 3000, 2**60).repeat(4), drawn(rng, 3000, 2**60).repeat(4)),
    "a few shared": lambda rng: (np.arange(20_000), np.arange(19_950, 25_000)),
    "a coarse subgroup": lambda rng: (
        np.append(drawn(rng, 70_000, 2**60), drawn(rng, 8000, 8000)),
        drawn(rng, 16_000, 8000),
    ),
    "deduplicated, with rare values pooled afterwards": lambda rng: (
        np.append(np.arange(500), np.arange(500, 510).repeat([2] * 6 + [80] * 4)),
        np.append(np.arange(250).repeat(10), np.arange(1000, 1250).repeat([1] * 200 + [2] * 50)),
    ),
    "nearly deduplicated": lambda rng: (
        np.append(np.unique(drawn(rng, 20_000, 20_000)), drawn(rng, 5, 20_000)),
        drawn(rng, 5000, 20_000),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_new_rows_are_not_taken_for_training_rows(case, rng):
    for _ in range(30):
        salt = rng.integers(2**60, dtype=np.uint64)
        old, new = (scrambled(each.astype(np.uint64) + salt) for each in CASES[case](rng))
        assert not Fingerprint.of(old, old, hash_limit(len(old)), False).is_in(new)


@pytest.mark.parametrize("n_rows", [200, 300, 400, 600])
def test_training_rows_are_hardly_ever_called_new(n_rows, rng):
    tables = rng.integers(2**64, size=(200, 2000), dtype=np.uint64)
    found = [Fingerprint.of(each, each, 2**64 - 1, False).is_in(each[:n_rows]) for each in tables]
    assert found.count(False) <= 2
