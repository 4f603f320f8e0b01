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


def test_a_file_without_the_shares_stops_it_too(run):
    shutil.copy(OLD_FILES / "binary.model", "old")
    assert run("predict old new.csv", emptied("debt", 0.93))[0] == 0
    assert run("predict old new.csv", emptied("debt"))[0] == 1
