import json
import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import worstoff as wo
from worstoff.cli import main

LOGGED = "--prediction decision --favorable approved --period month --groups race"


@pytest.fixture
def log(run):
    """Approvals of group b halve from 2026-10 on. Outcomes are for approved rows, and lag."""
    rng, month = np.random.default_rng(0), np.repeat(np.arange(7, 13), 400)
    race = np.tile(["a", "b"], 1200)
    is_approved = np.arange(2400) % 20 < np.where((race == "b") & (month >= 10), 6, 12)
    outcome = np.where(is_approved & (month < 12), rng.choice(["repaid", "default"], 2400), "")
    log = pl.DataFrame(
        {
            "month": [f"2026-{each}" for each in month],
            "day": [f"{1 + at % 12:02}/{each:02}/2026" for at, each in enumerate(month)],
            "race": race,
            "decision": np.where(is_approved, "approved", "declined"),
            "outcome": outcome,
        }
    ).sample(fraction=1, shuffle=True, seed=0)
    log.write_csv("log.csv")
    return log


def exit_code(line):
    return main(shlex.split(f"monitor log.csv {line}"))


def test_the_command_is_its_python_twin(run, log):
    found = run(f"monitor log.csv {LOGGED} --reference race=a --json --report months.html").json
    options = {"favorable_label": "approved", "reference_group": "a"}
    twin = wo.monitor(
        None,
        y_pred=log["decision"],
        sensitive_features=log["race"],
        periods=log["month"],
        **options,
    )
    assert found | {"record": None} == json.loads(json.dumps(twin.to_dict() | {"record": None}))
    assert [(each["period"], each["group"]) for each in found["alarms"]] == [("2026-10", "b")]
    assert "the favourable rate for b fell" in Path("months.html").read_text("utf-8")


def test_limits_and_alarms_set_the_exit_code(log):
    assert exit_code(LOGGED) == 0
    assert exit_code(f"{LOGGED} --limit impact_ratio>=0.7") == 3
    assert exit_code(f"{LOGGED} --limit impact_ratio>=0.3") == 0
    assert exit_code(f"{LOGGED} --fail-on-alarm --since 2026-10") == 3
    assert exit_code(f"{LOGGED} --fail-on-alarm --since 2026-11") == 0


def test_blank_outcomes_have_not_arrived(run, log):
    line = f"{LOGGED} --target outcome --favorable-outcome repaid"
    metrics = run(f"monitor log.csv {line} --json").json["metrics"]
    july = log.filter(pl.col("month") == "2026-7", pl.col("outcome") != "")
    errors = metrics["error"]["overall"]["estimate"]
    assert (errors[0], errors[-1]) == (pytest.approx((july["outcome"] == "default").mean()), None)
    assert exit_code(f"{line} --limit error<=0.99") == 3


def test_dates_are_grouped_and_never_guessed_at(run, log):
    line = f"monitor log.csv {LOGGED.replace('month', 'day')} --json"
    assert "cannot be put in order" in run(line, fails=True).err
    found = run(f"{line} --every quarter --date-format %d/%m/%Y").json
    assert found["periods"] == ["2026-Q3", "2026-Q4"]
    assert "one machine" in run(f"{line} --workers 2", fails=True).err


def test_a_model_brings_its_features_and_its_favourable_label(run, loans, new_loans):
    run("fit loans.csv --target outcome --favorable repaid --model linear --out m.model --quiet")
    month = np.arange(len(new_loans)) * 3 // len(new_loans)
    log = new_loans.with_columns(pl.col("debt") * (1 + 5 * (month == 2)), month=month)
    log.write_parquet("log.parquet")
    line = "monitor log.parquet --model m.model --period month --groups region --json"
    found = run(line).json
    assert (2, "drift:debt") in {(each["period"], each["metric"]) for each in found["alarms"]}
    repaid = wo.load("m.model").predict(log) == "repaid"
    rates = found["metrics"]["favorable_rate"]["overall"]["estimate"]
    assert rates == pytest.approx([repaid[month == each].mean() for each in range(3)])

    loans.with_columns(month=np.arange(len(loans)) % 2).write_parquet("log.parquet")
    assert "training rows" in run(f"{line} --target outcome").json["cautions"][0]
    assert "only on new rows" in run(f"{line} --target outcome --limit error<=1", fails=True).err
