"""An audit is of rows that are new to the model: not copies, repeats or neighbours in time."""

import numpy as np
import polars as pl
import pytest

import worstoff as wo

FIT = "fit t.csv --target y --json --quiet"


def error(result):
    return result["metrics"]["error"]["overall"]["estimate"]


def noise(rng, n_rows):
    return pl.DataFrame(rng.normal(size=(n_rows, 4))).with_columns(y=rng.integers(2, size=n_rows))


@pytest.fixture
def people(rng):
    return noise(rng, 400)[np.arange(3200) // 8]


@pytest.fixture
def days(rng):
    """The rate of y is 15% or 85%, drawn anew every ten days."""
    day = np.arange(4000) // 4
    rate = rng.choice([0.15, 0.85], 100)[day // 10]
    date = np.datetime64("2020-01-01") + day.astype("timedelta64[D]")
    return noise(rng, 4000).with_columns(date=date, y=rng.random(4000) < rate)


@pytest.mark.parametrize("extra", [[], ["row"], ["row", "visit", "pulse"]])
def test_repeats_stay_together(run, people, rng, extra):
    row = np.arange(3200)
    others = {"row": row, "visit": row % 8, "pulse": rng.integers(50, 99, 3200)}
    people.with_columns(**{name: others[name] for name in extra}).write_csv("t.csv")
    result = run(f"{FIT} --out m").json
    assert 0.38 < error(result) < 0.62
    assert result["clusters"] == 100
    assert "Rows repeat" in str(result["notes"])
    assert wo.load("m").n_iter_ < 30


def test_repeats_join_the_clusters_given_unless_they_are_independent(run, people):
    people.with_columns(pair=np.arange(3200) // 2).write_csv("t.csv")
    assert run(f"{FIT} --split-by pair").json["clusters"] == 100
    assert error(run(f"{FIT} --ignore pair --independent-rows --rounds 60").json) < 0.1


def test_natural_repeats_are_left_alone(run, adult):
    adult.select("age", "education", "education_num", "sex", y="income").write_csv("t.csv")
    assert run(f"{FIT} --rounds 2").json["clusters"] is None


@pytest.mark.filterwarnings("ignore:The model predicts the same class")
def test_estimators_do_not_stop_on_repeats_or_neighbours(people, days):
    assert wo.RobustBoostingClassifier().fit(people.drop("y"), people["y"]).n_iter_ < 30
    X, y = days.drop("y"), days["y"]
    timed, untimed = (wo.RobustBoostingClassifier().fit(X, y, times=t) for t in (X["date"], None))
    assert 2 * timed.n_iter_ < untimed.n_iter_


@pytest.mark.parametrize("order", ["rising", "falling", "shuffled"])
def test_the_latest_rows_are_held_out(run, days, order):
    shuffled = days.sample(fraction=1, shuffle=True, seed=0)
    {"rising": days, "falling": days.reverse(), "shuffled": shuffled}[order].write_csv("t.csv")
    result = run(FIT).json
    assert result["rows"] == 1000
    assert "from 2022-01-20 on" in str(result["notes"])
    assert error(result) > 0.35
    assert error(run(f"{FIT} --split random").json) < 0.3


def test_a_date_of_birth_is_no_time_unless_it_is_named(run, days):
    days.rename({"date": "birth_date"}).write_csv("t.csv")
    assert "held out at random" in str(run(FIT).json["notes"])
    assert "from 2022-01-20 on" in str(run(f"{FIT} --split-time birth_date").json["notes"])


@pytest.mark.parametrize(
    "options", ["--calibrate", "--model game --early-stopping --rounds 3", "--max-cost 0.1"]
)
def test_other_ways_to_train_take_times(run, days, options):
    days.with_columns(g=np.arange(4000) % 2).write_csv("t.csv")
    assert error(run(f"{FIT} --groups g {options}").json) > 0.35


def test_clusters_that_span_the_split_are_new_and_late(run, days):
    days.with_columns(shop=np.arange(4000) % 40).write_csv("t.csv")
    result = run(f"{FIT} --split-by shop").json
    assert (result["rows"], result["clusters"]) == (250, 10)


def test_compare_splits_by_time(run, days):
    days.with_columns(g=np.arange(4000) % 2).write_csv("t.csv")
    line = "compare t.csv --target y --groups g --methods lightgbm --splits 2 --quiet"
    assert "split by time 2 times" in run(line).out


def test_a_test_file_must_not_copy_the_training_rows(run, rng):
    (rows := noise(rng, 1000)).write_csv("t.csv")
    rows.reverse().cast({"column_0": pl.Float32}).write_parquet("copy.parquet")
    pl.concat([rows[:300], noise(rng, 300)]).write_csv("half.csv")
    noise(rng, 300).write_csv("new.csv")
    assert "About 100%" in run(f"{FIT} --test copy.parquet", fails=True).err
    assert "About 50%" in run(f"{FIT} --test half.csv", fails=True).err
    assert not run(f"{FIT} --test new.csv").json["cautions"]
    rows.with_row_index("id").write_csv("t.csv")
    rows.with_row_index("id", 1000).write_csv("renumbered.csv")
    assert "repeat training rows" in run(f"{FIT} --test renumbered.csv", fails=True).err


def test_a_model_knows_its_training_rows(run, rng):
    (rows := noise(rng, 3000)).write_csv("t.csv")
    run(f"{FIT} --out m")
    audit = "audit a.parquet --target y --model m"
    for table in rows.reverse(), rows[:1500], pl.concat([rows, noise(rng, 3000)]):
        table.write_parquet("a.parquet")
        assert "training rows" in run(audit, fails=True).err
    assert "training rows" in run(f"{audit} --allow-training-rows --json").json["cautions"][0]
    assert "--limit" in run(f"{audit} --allow-training-rows --limit 'error<=1'", fails=True).err
    noise(rng, 3000).write_parquet("a.parquet")
    run(f"{audit} --limit 'error<=1'")
    assert len(wo.load("m").schema_.fingerprint.sums) <= 2250 / 20


def test_new_rows_of_a_few_discrete_columns_are_new(run, adult):
    rows = adult.select("age", "education", "occupation", y="income")
    rows[:20000].write_csv("t.csv")
    rows[20000:].write_csv("new.csv")
    assert not run(f"{FIT} --test new.csv --rounds 2 --out m").json["cautions"]
    run("audit new.csv --target y --model m")
    assert "training rows" in run("audit t.csv --target y --model m", fails=True).err


@pytest.mark.parametrize(("scale", "threshold"), [(1000, "--threshold 500"), (1, "")])
def test_a_score_that_runs_backward_is_a_question(run, rng, scale, threshold):
    good = rng.random(1000)
    default = rng.random(1000) > good
    pl.DataFrame({"credit": scale * good, "y": default.astype(int)}).write_csv("t.csv")
    audit = f"audit t.csv --target y --score credit {threshold} --json"
    assert "--score-label 0" in run(audit, fails=True).err
    assert error(run(f"{audit} --score-label 0").json) == pytest.approx(
        np.mean((good >= 0.5) == default)
    )


def test_the_favorable_label_is_kept_with_the_model(run, loans):
    loans[:1000].write_csv("t.csv")
    loans[1000:].write_csv("new.csv")
    run("fit t.csv --target outcome --groups home --favorable repaid --out m")
    decided = wo.load("m").predict(loans[1000:])
    for flag, label in ("", "repaid"), ("--favorable default", "default"):
        rates = (
            loans[1000:].with_columns(y=decided == label).group_by("insured").agg(pl.mean("y"))["y"]
        )
        found = run(f"audit new.csv --target outcome --groups insured --model m {flag} --json").json
        ratio = found["parity"]["demographic_parity_ratio"]["estimate"]
        assert ratio == pytest.approx(rates.min() / rates.max())


def test_people_are_told_by_their_precise_measurements(run, people, rng):
    people.with_columns(**{name: rng.integers(5, size=3200) for name in "abcd"}).write_csv("t.csv")
    assert error(run(FIT).json) > 0.35


@pytest.mark.parametrize(
    "written",
    [
        [pl.col("date").dt.epoch("s").alias("created_at")],
        [pl.col("date").dt.strftime("%Y%m%d").cast(int).alias("on")],
        [(pl.col("date").dt.epoch("d") - 18_000).alias("since_start")],
        [getattr(pl.col("date").dt, part)().alias(part) for part in ("year", "month", "day")],
    ],
)
def test_times_that_are_written_as_numbers(run, days, written):
    days.with_columns(written).drop("date").write_csv("t.csv")
    assert "The latest rows by" in " ".join(run(FIT).json["notes"])


def test_a_table_sorted_by_a_feature_is_split_at_random(run, adult):
    adult.head(4000).rename({"income": "y"}).sort("hours_per_week").write_csv("t.csv")
    assert "held out at random" in " ".join(run(FIT).json["notes"])


def test_dropping_twins_from_the_training_rows_does_not_make_new_rows_old(run, adult):
    coarse = adult.select("age", "education", "occupation", "hours_per_week", y="income")
    coarse[:8000].unique(maintain_order=True).write_csv("t.csv")
    coarse[8000:12_000].write_csv("new.csv")
    assert run(f"{FIT} --test new.csv --out m").json["rows"] == 4000
    found = run("audit new.csv --target y --model m --limit overall_error<=0.5 --json").json
    assert "cannot tell whether it was trained" in " ".join(found["notes"])
