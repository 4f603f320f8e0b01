"""`worstoff audit` with no outcomes, or with another model beside the first."""

import numpy as np
import pandas as pd
import pytest

import worstoff as wo
from worstoff.cli import main

DECIDED = "--prediction decision --favorable approved"


@pytest.fixture
def table(run, rng, n=1500):
    p_black = rng.beta(0.6, 0.9, n).round(3)
    race = np.where(rng.random(n) < p_black, "black", "white")
    score = (650 + 40 * rng.normal(size=n) - 25 * (race == "black")).round()
    outcome = pd.Series(np.where(rng.random(n) < score / 800, "repaid", "default"))
    table = pd.DataFrame(
        {
            "race": pd.Series(race).where(rng.random(n) < 0.9),
            "band": rng.integers(2, size=n),
            "income": rng.integers(20, 200, n),
            "score": score,
            "decision": np.where(score >= 630, "approved", "denied"),
            "old": np.where(score >= 600, "approved", "denied"),
            "outcome": outcome.where(score >= 630),
            "p_white": 1 - p_black,
            "p_black": p_black,
        }
    )
    table.to_csv("a.csv", index=False)
    table.to_parquet("a.parquet")
    return table


def twin(table, **options):
    options = {"y_pred": table.decision, "favorable_label": "approved"} | options
    return wo.audit(options.pop("y_true", None), **options).to_dict()


def test_the_command_gives_what_python_does(run, table):
    found = run(
        f"audit a.parquet {DECIDED} --groups race,band --reference race=White,band=1 "
        "--controls income --score score --baseline-prediction old --json"
    ).json
    options = {"sensitive_features": table[["race", "band"]], "reference_group": ("white", 1)}
    expected = twin(
        table, y_score=table.score, controls=table[["income"]], baseline_pred=table.old, **options
    )
    assert found["impact"] == expected["impact"]
    assert found["impact"]["baseline"]["favorable_rate"]["estimate"] == (table.score >= 600).mean()


@pytest.mark.parametrize("reference", ["white", "p_white", "race=white"])
@pytest.mark.parametrize("known", ["", "--groups race"])
def test_probabilities_give_the_ranges_that_python_does(run, table, reference, known):
    line = f"audit a.csv {DECIDED} --group-probabilities p_white,p_black {known}"
    options = {"reference_group": "white", "sensitive_features": table.race if known else None}
    expected = twin(table, group_probabilities=table[["p_white", "p_black"]], **options)
    assert run(f"{line} --reference {reference} --json").json["impact"][
        "lowest_ratio"
    ] == pytest.approx(expected["impact"]["lowest_ratio"])


@pytest.mark.parametrize("blank", ["", "NA", "?"])
def test_outcomes_may_be_blank_however_a_file_says_so(run, table, blank):
    table.assign(outcome=table.outcome.fillna(blank)).to_csv("a.csv", index=False)
    found = run(
        f"audit a.csv {DECIDED} --groups race --target outcome --favorable-outcome repaid --json"
    ).json
    assert (found["rows"], found["rows_with_outcomes"]) == (len(table), table.outcome.count())
    assert found["metrics"]["precision"]["overall"]["estimate"] == pytest.approx(
        (table.outcome.dropna() == "repaid").mean()
    )


def test_a_broken_limit_sets_the_exit_code(table):
    line = f"audit a.csv {DECIDED} --groups race --limit".split()
    assert [main([*line, f"impact_ratio>={bound}"]) for bound in (0.5, 0.8)] == [0, 3]


def test_the_preset_needs_only_scores(run, table):
    found = run("audit a.csv --score score --groups band,race --preset nyc-ll144 --json").json
    assert found["impact"]["median"] == table.score.median()


def test_a_model_file_is_audited_on_rows_with_no_outcomes(run, new_loans):
    group = new_loans.columns[[str(each) for each in new_loans.dtypes].index("String")]
    run("fit loans.csv --target outcome --model linear --favorable repaid --out m")
    whole = run(f"audit new.parquet --model m --target outcome --groups {group} --json").json
    new_loans.drop("outcome").write_csv("bare.csv")
    bare = run(f"audit bare.csv --model m --groups {group} --json").json
    assert bare["impact"]["tables"] == whole["impact"]["tables"]
    assert "metrics" not in bare
    X = new_loans.drop("outcome")
    found = wo.audit_model(
        wo.load("m"), X, None, sensitive_features=X[group], favorable_label="repaid", baseline=None
    )
    assert found.to_dict()["impact"]["lowest_ratio"] == bare["impact"]["lowest_ratio"]


def test_two_models_with_outcomes_get_a_verdict(run, rng):
    y = rng.integers(2, size=1000)
    scores = {"new": 0.7 * y + 0.3 * rng.random(1000), "old": rng.random(1000)}
    pd.DataFrame({"y": y, "g": rng.integers(2, size=1000), **scores}).to_csv("b.csv", index=False)
    line = "audit b.csv --target y --groups g --json"
    assert run(f"{line} --score new --baseline-score old").json["verdict"] == "better"
    assert run(f"{line} --score old --baseline-score new").json["verdict"] == "worse"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--prediction decision --groups race", "--favorable"),
        ("--prediction decision --favorable aproved --groups race", "Did you mean 'approved'"),
        (f"{DECIDED} --groups race --reference race=whte", "Did you mean 'white'"),
        (f"{DECIDED} --groups race --reference rce=white", "Did you mean 'race'"),
        (f"{DECIDED} --groups race --reference race=white --reference race=black", "twice"),
        (f"{DECIDED} --groups race --controls decision", "is being audited"),
        (f"{DECIDED} --groups race --controls race", "both a group and a control"),
        (f"{DECIDED} --controls income", "--controls needs groups"),
        (f"{DECIDED} --groups race --target outcome", "--favorable-outcome"),
        (f"{DECIDED} --group-probabilities p_white,income", "and not to 1, in row 1"),
        ("--prediction decision --groups race --target outcome", "not known, name --favorable"),
        ("--score score --favorable approved --groups race", "--threshold"),
        ("--score score --threshold 630 --favorable approved --groups race", "--score-label"),
    ],
)
def test_bad_input_gets_one_clear_error(run, table, options, message):
    assert message in run(f"audit a.csv {options}", fails=True).err
