import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import log_loss

import worstoff as wo

FIT = "fit loans.csv --target outcome --groups region --rounds 2 --quiet"


def test_fams_is_fitted_on_text_and_predicts_from_raw_text(run, encoder, reviews):
    reviews.write_csv("reviews.csv")
    fitted = run(
        f"fit reviews.csv --target liked --groups user --text text --encoder {encoder} --rounds 6 "
        f"--model fams --cache vectors --out m --report r.html --json"
    ).json
    assert fitted["model"]["posteriors"] == 20
    assert Path("vectors/vectors.sqlite").exists()
    assert "predicts with the posterior of a row" in Path("r.html").read_text()

    reviews.drop("user").write_csv("anonymous.csv")
    run("predict m reviews.csv --out own.csv")
    assert not run("predict m reviews.csv --shared --out shared.csv").err.count("warning")
    assert "or pass --shared" in run("predict m anonymous.csv", fails=True).err
    run("predict m anonymous.csv --shared --out unknown.csv")
    own, shared, unknown = (
        pl.read_csv(f"{name}.csv")["probability_True"] for name in ("own", "shared", "unknown")
    )
    expected = wo.load("m").predict_proba(reviews, sensitive_features=reviews["user"])[:, 1]
    np.testing.assert_allclose(own, expected, atol=1e-6)
    assert shared.equals(unknown)
    assert log_loss(reviews["liked"], own) < 0.6 * log_loss(reviews["liked"], shared)
    for flag, odds in ("", own), ("--shared", shared):
        audited = run(
            f"audit reviews.csv --target liked --groups user --model m --json {flag} "
            "--allow-training-rows"
        ).json
        assert audited["metrics"]["log_loss"]["overall"]["estimate"] == pytest.approx(
            log_loss(reviews["liked"], odds), rel=1e-5
        )


def test_a_network_takes_a_set_and_is_judged_beside_its_plain_twin(run):
    found = run(f"{FIT} --model net --protect groups-by-label --out m --json").json
    assert found["model"]["uncertainty"] == "Groups(by_label=True)"
    ours, theirs = (
        found[each]["cell_error"]["worst_group"]["estimate"]
        for each in ("metrics", "baseline_metrics")
    )
    assert abs(ours - theirs) < 0.1  # At the usual threshold the twin's would be far higher.
    assert (
        float(re.search(r"([\d.]+)% in the worst group-label pair", found["notes"][0])[1])
        > 100 * theirs + 10
    )
    assert run("predict m loans.csv").out.count("\n") == 1501


def test_neither_lightgbm_nor_torch_loads_the_other(run):
    for model, stranger in ("fams", "lightgbm"), ("boosting", "torch"):
        script = f"import sys\nfrom worstoff.cli import main\nassert not main({FIT.split()!r} + "
        script += f"['--model', {model!r}, '--out', 'm'])\nassert {stranger!r} not in sys.modules"
        assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0


def test_compare_finds_what_knowing_the_user_gains_and_draws_the_four_figures(
    run, encoder, reviews
):
    reviews.with_columns(user="<b>$" + pl.col("user").cast(str) + "$").write_csv("reviews.csv")
    found = run(
        f"compare reviews.csv --target liked --groups user --text text --encoder {encoder} --json "
        f"--methods fams,linear --splits 3 --penalties 0.1 --report c.html"
    ).json
    names = [(each["name"], each["penalty"]) for each in found["methods"]]
    assert [name for name, size in names if not size] == [
        "lightgbm",
        "linear",
        "erm",
        "fams-shared",
        "fams",
    ]
    assert ("fams", 0.1) in names
    leads = {each["uses_groups"]: each for each in found["leads"] if each["figure"] == "log_loss"}
    assert (leads[True]["leader"], leads[True]["clear"]) == ("fams", True)
    assert leads[True]["change"]["high"] < 0 < leads[False]["change"]["high"]
    page = Path("c.html").read_text()
    assert page.count('"plot wide"') == page.count('"plot narrow"') == 4
    assert "&lt;b&gt;$" in page
    assert "<b>" not in page


def test_python_audits_a_model_of_text_as_fit_does(run, encoder, reviews):
    reviews.write_parquet("r.parquet")
    line = f"fit r.parquet --target liked --text text --encoder {encoder} --model linear --out m"
    theirs = run(f"{line} --protect classes --split random --independent-rows --json").json
    X, y = reviews.drop("liked"), reviews["liked"]
    test = wo.holdout_split(X, y, split="random", independent_rows=True).test
    ours = wo.audit_model(wo.load("m"), X[test], y[test], independent_rows=True).to_dict()
    assert (ours["metrics"], ours["slices"]) == (theirs["metrics"], theirs["slices"])


def test_compare_measures_a_method_as_fit_does_on_the_same_split(run):
    common = "loans.csv --target outcome --groups region --seed 4"
    compared = run(f"compare {common} --methods linear --splits 2 --json").json["methods"][1]
    alone = run(f"fit {common} --model linear --json").json["metrics"]
    assert compared["log_loss"][0] == pytest.approx(alone["log_loss"]["overall"]["estimate"])
    assert compared["log_loss"][1] != compared["log_loss"][0]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{FIT} --text home", "--text needs --model linear or net or fams"),
        (f"{FIT} --model fams --text region", "has another role"),
        (f"{FIT} --model fams --protect classes", "--protect needs --model"),
        (f"{FIT} --model fams --cache here", "need --text"),
        ("fit loans.csv --target outcome --model fams", "needs --groups"),
        ("audit loans.csv --target outcome --prediction outcome --shared", "need --model"),
        (
            "compare loans.csv --target outcome --groups region --methods fmas",
            "Did you mean 'fams'",
        ),
        ("compare loans.csv --target outcome --groups region --penalties a", "takes numbers"),
        ("compare loans.csv --target outcome --groups region --report loans.csv", "overwrite"),
    ],
)
def test_mistakes_are_named(line, message, run):
    assert message in run(line, fails=True).err
