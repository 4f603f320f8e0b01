"""Every kind of model and set, through `fit`, `audit` and `predict`."""

import io
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import worstoff as wo
from worstoff.cli import main
from worstoff.cli.protect import parse_protect

FIT = "fit loans.csv --target outcome --positive default --groups region --quiet"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("groups & cvar:0.2 | simplex", wo.Groups() & wo.CVaR(0.2) | wo.Simplex()),
        ("overlapping-by-label", wo.Groups(by_label=True, overlapping=True)),
        ("TV:0.3|mmd:1", wo.DivergenceBall("total_variation", 0.3) | wo.MMDBall(1)),
        ("cressie-read:0.2:3", wo.DivergenceBall("cressie_read", 0.2, 3)),
    ],
)
def test_sets_as_words(text, expected):
    assert parse_protect(text, has_groups=True, is_regression=False) == expected


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ("--model linear --protect groups-by-label --loss hinge", "No linear model can be better"),
        ("--model linear --perturb adversarial:0.1:1", "Under the worst attack"),
        ("--model linear --protect none --perturb wasserstein:0.01", "in standard deviations"),
        ("--model linear --protect cvar:0.9 --trim 0.01", "no duality gap"),
        ("--model game --protect groups-by-label --early-stopping", "Hardest in training"),
        ("--model game --learner stump --protect simplex --solver adaboost", "Boostable"),
        ("--model game --learner boosting --solver second-order --rounds 3", "Estimated gap"),
        ("--model game --learner stump --protect cvar:0.8 --rounds 5", "the second-order bound"),
        ("--model domain --rounds 4", "Regret per round"),
        ("--protect 'mmd:0.1&cvar:0.9'", "MMDBall"),
        ("--protect overlapping-by-label", "overlapping=True"),
        ("--model linear --protect classes --max-cost 0.02", "Most cost allowed"),
        ("--model linear --protect kl:1 --environments home", "held-out environment"),
    ],
)
def test_a_model_is_reported_saved_and_used(options, phrase, run, loans):
    fitted = run(f"{FIT} --test new.parquet {options} --out m --report r.html --json").json
    assert phrase in Path("r.html").read_text("utf-8")
    audited = run("audit new.parquet --target outcome --groups region --model m --json").json
    assert (audited["metrics"], audited["model"]) == (fitted["metrics"], fitted["model"])
    written = pl.read_csv(io.StringIO(run("predict m loans.csv").out))
    assert written["prediction"].to_list() == wo.load("m").predict(loans).tolist()


def test_the_cost_of_a_false_negative_follows_the_positive_label(run):
    usual, wary = (
        run(f"{FIT} --model linear {each} --json").json
        for each in ("", "--false-negative-cost 9 --out m")
    )
    found = [each["metrics"]["true_positive_rate"]["overall"]["estimate"] for each in (usual, wary)]
    assert found[1] > found[0] + 0.2
    assert (wary["focus"], wo.load("m").costs) == ("cost", {"repaid": 1, "default": 9})


def test_another_models_decisions_are_audited_by_cost(run):
    Path("scored.csv").write_text("y,said\n" + "no,yes\nyes,no\nyes,no\nno,no\n" * 5)
    found = run("audit scored.csv --target y --prediction said --false-negative-cost 3 --json").json
    assert found["metrics"]["cost"]["overall"]["estimate"] == pytest.approx(7 / 4)


def test_calibration_is_saved_with_the_model_and_needs_the_groups(run, loans):
    fitted = run(
        f"{FIT} --test new.parquet --model linear --calibrate --out m --report r.html --json"
    ).json
    assert (
        fitted["sufficiency_gap"]["estimate"] < fitted["baseline_sufficiency_gap"]["estimate"] / 2
    )
    assert "corrected for each region" in Path("r.html").read_text("utf-8")
    audited = run("audit new.parquet --target outcome --groups home --model m --json").json
    ours, theirs = (
        each["metrics"]["log_loss"]["overall"]["estimate"] for each in (audited, fitted)
    )
    assert ours == pytest.approx(theirs, rel=1e-12)
    written = pl.read_csv(io.StringIO(run("predict m loans.csv").out))["probability_default"]
    np.testing.assert_allclose(
        written, wo.load("m").predict_proba(loans, sensitive_features=loans["region"])[:, 0]
    )
    loans.rename({"region": "REGION"}).write_csv("loud.csv")
    assert run("predict m loud.csv").out == run("predict m loans.csv").out
    loans.drop("region").write_csv("blind.csv")
    assert "no column 'region'" in run("predict m blind.csv", fails=True).err
    shared = pl.read_csv(io.StringIO(run("predict m blind.csv --shared").out))
    expected = wo.load("m").set_params(without_groups="shared").predict_proba(loans)
    np.testing.assert_allclose(shared["probability_default"], expected[:, 0])


@pytest.mark.parametrize("is_named", [True, False])
def test_a_model_with_its_groups_in_x_predicts_from_a_file(run, loans, is_named):
    table = loans["debt", "region", "home"]
    X, linear = table if is_named else table.to_numpy(), wo.RobustLinearClassifier(wo.Empirical())
    model = wo.GroupCalibratedClassifier(linear, group_columns=1, cv=2).fit(X, loans["outcome"])
    wo.save(model, "m")
    table.write_csv("table.csv")
    own, shared = (
        pl.read_csv(io.StringIO(run(f"predict m table.csv {flag}").out))["probability_default"]
        for flag in ("", "--shared")
    )
    np.testing.assert_allclose(own, model.predict_proba(X)[:, 0])
    assert not np.allclose(own, shared)


def test_the_least_size_of_a_group_can_be_set(run):
    line = "fit loans.csv --target outcome --groups region --model linear --min-group-rows 500"
    assert "needs --calibrate" in run(line, fails=True).err
    run(f"{line} --calibrate --out m")
    assert wo.load("m").known_groups_.columns[0].categories == ("north",)


def test_a_limit_sets_the_exit_code_and_the_report_is_still_written(run, capfd):
    run(f"{FIT} --out m")
    line = "audit new.parquet --target outcome --groups region --model m --report r.html --limit"
    assert main([*line.split(), "error<=0.9", "--limit", "auc>=0.99"]) == 3
    assert "Limit broken. auc>=0.99" in capfd.readouterr().out
    assert "Limit kept" in Path("r.html").read_text("utf-8")
    run(f"{line} error<=0.9")


def test_mixtures_come_from_a_file(run, loans):
    Path("mixtures.csv").write_text("South,north\n1,0\n1,0\n")
    run(f"{FIT} --test new.parquet --model domain --mixtures mixtures.csv --l2 1e-6 --out m")
    south = loans.filter(region="south").drop("region")
    own = wo.RobustLinearClassifier(wo.Empirical(), l2=1e-9).fit(
        south.drop("outcome"), south["outcome"]
    )
    np.testing.assert_allclose(
        wo.load("m").predict_proba(south), own.predict_proba(south), atol=2e-3
    )


def test_a_game_can_draw_its_members(run, loans):
    run(f"{FIT} --model game --learner stump --protect classes --out m")
    drawn = pl.read_csv(io.StringIO(run("predict m loans.csv --draw 3").out))["prediction"]
    assert drawn.to_list() == wo.load("m").predict_random(loans, 3).tolist()
    assert "needs a model from" in run("predict m loans.csv --contributions", fails=True).err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--solver adaboost", "--solver needs --model game"),
        ("--model linear --increasing debt", "needs --model boosting"),
        ("--model linear --perturb adversarial:0.1:3", "--perturb cannot be"),
        ("--protect groups&", "--protect cannot be"),
        ("--model linear --perturb adversarial:1 --max-cost 0.1", "cannot weigh a perturbation"),
        ("--protect none --max-cost 0.1", "no robustness to choose"),
        ("--trim 0.1", "--trim needs a set"),
        ("--max-cost 2", "write 0.02 for two points"),
        ("--false-positive-cost 0", "--false-positive-cost must be"),
    ],
)
def test_options_that_do_not_fit_are_named(options, message, run):
    assert message in run(f"{FIT} {options}", fails=True).err


@pytest.mark.parametrize(
    "options", ["", "--model linear", "--model game --rounds 4", "--calibrate", "--protect classes"]
)
def test_predict_writes_the_score_that_decides_and_the_verdict_is_beside_a_tuned_threshold(
    run, options, loans
):
    line = "fit loans.csv --target outcome --groups region --protect groups-by-label --out m"
    found = run(f"{line} {options} --json").json
    written, plain = (
        pl.read_csv(io.StringIO(run(f"predict m loans.csv {flag}").out))
        for flag in ("", "--baseline")
    )
    for each in written, plain:
        assert ((each["decision_score"] > 0) == (each["prediction"] == "repaid")).all()
        ordered = each.with_columns(loans["region"]).sort("decision_score")
        assert (
            ordered.select(pl.col("probability_repaid").diff().over("region") > -1e-12)
            .to_series()
            .all()
        )
    assert ((plain["probability_repaid"] > 0.5) != (plain["prediction"] == "repaid")).mean() > 0.05
    assert found["baseline_metrics"]["cell_error"]["worst_group"]["estimate"] < 0.42
    assert found["decision_shares"][1] == pytest.approx(
        found["metrics"]["selection_rate"]["overall"]["estimate"]
    )


def test_under_calibration_the_auc_is_that_of_the_score_that_decides(run, rng):
    x, group = rng.normal(size=3000), rng.choice(["a", "b"], 3000)
    y = rng.logistic(size=3000) < 1.5 * x + np.where(group == "a", 0.5, -2.5)
    table = pl.DataFrame({"x": x, "g": group, "y": y})
    table[:2000].write_csv("train.csv")
    table[2000:].write_csv("test.csv")
    line = "--target y --groups g --model linear --protect groups-by-label --calibrate --out m"
    assert "Set thresholds on the score" in run(f"fit train.csv {line}").out
    written = pl.read_csv(io.StringIO(run("predict m test.csv").out))
    deciding, corrected = (roc_auc_score(y[2000:], written[:, at]) for at in (3, 2))
    assert corrected > deciding + 0.05
    line = "audit test.csv --target y --groups g --model m"
    found = run(f"{line} --json").json
    assert main([*line.split(), "--limit", f"overall_auc>={deciding + 0.03:.2f}"]) == 3
    assert found["metrics"]["auc"]["overall"]["estimate"] == pytest.approx(deciding)
