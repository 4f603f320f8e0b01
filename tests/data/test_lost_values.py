"""Columns that have changed since training are named, and ordinary rows are left in peace."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.model_selection import KFold

import worstoff as wo
from worstoff.cli import main
from worstoff.data.features import read_features

OLD_FILES = Path(__file__).parents[1] / "storage" / "version_1"


def respelt(name, share):
    is_changed = pl.int_range(pl.len()) % 100 < 100 * share
    return pl.when(is_changed).then(pl.lit("new")).otherwise(name).alias(name)


def emptied(name, share=1):
    return pl.when(pl.int_range(pl.len()) % 100 >= 100 * share).then(name).alias(name)


def lost(training, later):
    return [str(each) for each in read_features(training, 5).schema.lost_columns(later)]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (respelt("home", 0.97), "'home' is unseen in 97% of rows, against 0% in training"),
        (respelt("region", 0.2), "'region' is unseen or missing in 20% of rows, against 0%"),
        (emptied("home"), "'home' is missing in 100% of rows, against 3% in training"),
        (pl.lit("").alias("home"), "'home' is missing in 100% of rows"),
        (emptied("debt"), "'debt' is missing in 100% of rows, against 3% in training"),
        (emptied("opened", 0.5), "'opened' is missing in 50% of rows, against 0% in training"),
    ],
)
def test_a_column_is_named_with_its_share_beside_trainings(change, message, loans, new_loans):
    (found,) = lost(loans, new_loans.with_columns(change))
    assert found.startswith(message)


def test_a_plain_array_is_checked_whatever_the_pattern_of_its_gaps(rng):
    X = rng.normal(size=(20_000, 2))
    later = X.copy()
    later[1::4, 1] = np.nan
    assert lost(X, later) == ["'x1' is missing in 25% of rows, against 0% in training"]


def test_gaps_that_are_spelt_anew_are_named(loans):
    training = loans.with_columns(emptied("region", 0.6))
    (found,) = lost(training, training.with_columns(pl.col("region").fill_null("N/A")))
    assert found.startswith("'region' is unseen in 60% of rows")


def test_a_handful_of_rows_is_no_alarm(loans):
    changed = loans.with_columns(emptied("debt"), respelt("home", 1))
    assert lost(loans, changed[:9]) == []
    assert len(lost(loans, changed[:10])) == 2


@pytest.mark.parametrize("n_training", [40, 300, 5000])
@pytest.mark.filterwarnings("ignore:Column .* is of next to no use")
def test_columns_that_were_always_sparse_or_rare_are_no_alarm(n_training, rng):
    n = n_training * 5 // 4
    for _ in range(5):
        table = pl.DataFrame(
            {
                "sparse": np.where(rng.random(n) < 0.8, np.nan, 1),
                "long tail": rng.zipf(1.2, n).astype(str),
                # A held-out row's person has fewer rows left in training than a training row's.
                "person": (rng.permutation(n) // 6).astype(str),
                "identifier": np.arange(n).astype(str),
            }
        )
        schema, later = read_features(table[:n_training], 5).schema, table[n_training:]
        assert not any(schema.lost_columns(later[:size]) for size in (10, 20, 50, n))


def test_the_folds_of_a_real_table_are_no_alarm(adult):
    for train, test in KFold(3).split(adult):
        assert lost(adult[train], adult[test]) == []


@pytest.mark.parametrize("change", [respelt("home", 0.97), emptied("debt")], ids=["new", "gaps"])
def test_a_file_without_the_shares_names_a_column_that_is_nearly_all_lost(change, new_loans):
    model = wo.load(OLD_FILES / "binary.model")
    model.predict(new_loans.with_columns(emptied("debt", 0.8)))
    with pytest.warns(wo.WorstoffWarning, match=r"in (97|100)% of rows(\.| \()"):
        model.predict(new_loans.with_columns(change))


@pytest.fixture
def run(loans, new_loans, tmp_path, monkeypatch, capfd):
    """Run a command on new loans with this change. `spare` is a column that says nothing."""
    monkeypatch.chdir(tmp_path)
    X = loans.drop("outcome").with_columns(spare=1.0)
    wo.save(wo.RobustLinearClassifier(standardize=True).fit(X, loans["outcome"]), "linear")
    wo.save(wo.GameClassifier(max_rounds=1).fit(X, loans["outcome"]), "game")

    def run(command, change):
        new_loans.with_columns(spare=1.0).with_columns(change).write_csv("new.csv")
        return main(command.split()), *capfd.readouterr()

    return run


@pytest.mark.parametrize(
    "command", ["predict linear new.csv", "audit new.csv --target outcome --model linear"]
)
def test_a_command_stops_if_most_of_an_important_column_is_lost(command, run):
    code, out, err = run(command, respelt("home", 0.97))
    assert (code, out) == (1, "")
    assert "'home' is unseen in 97% of rows, against 0% in training" in err
    assert "--allow-lost-columns" in err
    for flag, change in [
        ("--allow-lost-columns", respelt("home", 0.97)),
        ("", respelt("home", 0.3)),
        ("", emptied("spare")),
    ]:
        code, out, err = run(f"{command} {flag}", change)
        assert (code, err.count("warning: Predictions may be wrong")) == (0, 1)
        assert ("Caution. Predictions may be wrong" in out) == command.startswith("audit")


def test_without_importances_any_lost_column_stops_it(run):
    assert run("predict game new.csv", emptied("spare"))[0] == 1


@pytest.mark.parametrize(
    ("path", "name"), [("binary.model", "debt"), ("calibrated/loans.model", "region")]
)
def test_a_file_without_the_shares_only_warns(path, name, run):
    shutil.copy(OLD_FILES / path, "old")
    code, _, err = run("predict old new.csv", emptied(name))
    assert code == 0
    assert f"{name!r} is missing in 100% of rows." in err


@pytest.mark.parametrize(
    ("n_rows", "filled", "shares"),
    [
        (3000, 0.08, "100% of rows, against 92%"),
        (3000, 0.12, "100% of rows, against 88%"),
        (50_000, 0.004, "100.00% of rows, against 99.60%"),
    ],
)
def test_a_sparse_column_is_named_once_most_of_its_values_are_gone(n_rows, filled, shares, rng):
    table = pl.DataFrame({"lab": np.where(rng.permutation(n_rows) < filled * n_rows, 1, np.nan)})
    later = table.with_columns(emptied("lab"))
    (found,) = read_features(table).schema.lost_columns(later)
    assert (str(found), found.is_mostly_lost) == (f"'lab' is missing in {shares} in training", True)
    assert lost(table, table.with_columns(emptied("lab", 0.3))) == lost(table, later[:50]) == []


def test_a_sparse_category_that_is_spelt_anew_is_named():
    table = pl.DataFrame({"lab": (["high"] * 2 + [None] * 23) * 120})
    (found,) = lost(table, table.with_columns(pl.col("lab") + "est"))
    assert found.startswith("'lab' is unseen in 8% of rows, against 0%")


def in_groups(rng, sizes, effect=2):
    codes = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    x = rng.normal(size=len(codes))
    y = x + effect * (codes % 2 - 0.5) > rng.logistic(size=len(x))
    return pl.DataFrame({"x": x, "g": [f"g{code}" for code in codes], "y": y})


def calibrated():
    return wo.GroupCalibratedClassifier(wo.RobustLinearClassifier(wo.Empirical()), cv=2)


def fams():
    return wo.torch.FAMSClassifier(hidden_layers=(2,), max_epochs=1, rounds_per_epoch=1)


@pytest.fixture
def predict(tmp_path, monkeypatch, capfd):
    """Save a model of `in_groups`, and predict with it from the command line."""
    monkeypatch.chdir(tmp_path)

    def predict(model, table, *flags):
        wo.save(model, "model")
        table.write_csv("new.csv")
        return main(["predict", "model", "new.csv", *flags]), capfd.readouterr().err

    return predict


@pytest.mark.parametrize("make", [calibrated, fams])
def test_a_lost_group_column_is_named_and_stops_a_command(make, predict, rng):
    table = in_groups(rng, [500, 470, 30])
    model = make().fit(table[["x"]], table["y"], sensitive_features=table["g"])
    assert predict(model, table) == (0, "")
    for change, what in (emptied("g"), "missing in 100%"), (respelt("g", 0.97), "unseen in 97%"):
        later, message = table.with_columns(change), f"'g' is {what} of rows, against 0% in"
        with pytest.warns(wo.WorstoffWarning, match=message):
            model.predict(later[["x"]], sensitive_features=later["g"])
        code, err = predict(model, later)
        assert (code, message in err, "--shared" in err) == (1, True, True)
        code, err = predict(model, later, "--allow-lost-columns")
        assert (code, err.count(message)) == (0, 1)
        assert predict(model, later, "--shared") == (0, "")


@pytest.mark.parametrize(
    ("make", "sizes", "clusters"),
    [(fams, [20] * 60, None), (calibrated, [200] * 4 + [3] * 100, None), (fams, [200] * 10, "g")],
    ids=["many", "small", "held out whole"],
)
def test_users_may_be_new_but_not_missing(make, sizes, clusters, predict, rng):
    table = in_groups(rng, sizes)
    context = {"sensitive_features": table["g"], "clusters": clusters and table[clusters]}
    model = make().fit(table[["x"]], table["y"], **context)
    assert predict(model, table.with_columns(respelt("g", 0.3))) == (0, "")
    assert predict(model, table.with_columns(respelt("g", 1)))[0] == 0
    code, err = predict(model, table.with_columns(emptied("g")))
    assert (code, "'g' is missing in 100% of rows, against 0%" in err) == (1, True)


def test_groups_that_change_nothing_are_not_missed(predict, rng):
    table = in_groups(rng, [1000] * 3, effect=0)
    model = calibrated().fit(table[["x"]], table["y"], sensitive_features=table["g"])
    assert predict(model, table.with_columns(emptied("g"))) == (0, "")
