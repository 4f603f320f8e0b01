import json
import pickle
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.exceptions import NotFittedError

import worstoff as wo

VERSION_1 = Path(__file__).parent / "version_1"
METHODS = ["predict", "predict_proba", "decision_function", "contributions"]
OPTIONS = {
    "validation_fraction": 0.3,
    "n_iter_no_change": 7,
    "n_estimators": 30,
    "learning_rate": 0.15,
    "num_leaves": 5,
    "max_depth": 4,
    "min_child_samples": 9,
    "max_bin": 63,
    "subsample": 0.9,
    "reg_lambda": 2.0,
    "colsample_bytree": 0.9,
    "n_jobs": 1,
    "random_state": 3,
}


def fit_each_kind(loans):
    X, groups = loans["debt", "home", "opened", "insured"], loans["region"]
    cases = {
        "binary": (
            wo.RobustBoostingClassifier(
                wo.Groups(by_label=True), monotone_constraints={"debt": -1}, **OPTIONS
            ),
            loans["outcome"],
        ),
        "multiclass": (
            wo.RobustBoostingClassifier(wo.Classes(), early_stopping=False, **OPTIONS),
            (loans["debt"].fill_null(0) // 1500).clip(0, 2).cast(int),
        ),
        "regression": (
            wo.RobustBoostingRegressor(wo.CVaR(0.4), loss="absolute_error", **OPTIONS),
            loans["debt"].fill_null(0),
        ),
    }
    return {name: model.fit(X, y, sensitive_features=groups) for name, (model, y) in cases.items()}


def outputs(model, X):
    return {name: getattr(model, name)(X).tolist() for name in METHODS if hasattr(model, name)}


@pytest.fixture(scope="module")
def models(loans):
    return fit_each_kind(loans)


@pytest.fixture
def saved(models, tmp_path):
    wo.save(models["binary"], tmp_path / "loans.model")
    return tmp_path / "loans.model"


def rewrite(path, member, edit):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    edited = edit(members[member])
    assert edited != members[member]
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {member: edited}).items():
            archive.writestr(name, content)


def test_every_kind_comes_back_whole_in_a_fresh_process(models, loans, tmp_path):
    for name, model in models.items():
        wo.save(model, tmp_path / name)
    script = "import pickle, sys, worstoff\n"
    script += "pickle.dump([*map(worstoff.load, sys.argv[1:])], sys.stdout.buffer)"
    output = subprocess.run(
        [sys.executable, "-c", script, *models], cwd=tmp_path, capture_output=True, check=True
    )
    for model, loaded in zip(models.values(), pickle.loads(output.stdout), strict=True):
        assert loaded.get_params() == model.get_params()
        assert vars(loaded).keys() == vars(model).keys()
        assert (loaded.selection_, loaded.schema_) == (model.selection_, model.schema_)
        assert outputs(loaded, loans) == outputs(model, loans)
        np.testing.assert_array_equal(loaded.feature_importances_, model.feature_importances_)


def test_saving_a_loaded_model_gives_the_same_bytes(saved, tmp_path):
    wo.save(wo.load(saved), tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == saved.read_bytes()


@pytest.mark.parametrize("kind", ["binary", "multiclass", "regression"])
def test_files_of_format_version_1_still_open(kind):
    """These files are kept for good. Never write them again."""
    expected = json.loads((VERSION_1 / "expected.json").read_text())[kind]
    found = outputs(wo.load(VERSION_1 / f"{kind}.model"), pl.read_csv(VERSION_1 / "rows.csv"))
    assert found.pop("predict") == pytest.approx(expected.pop("predict"))
    for method, values in expected.items():
        np.testing.assert_allclose(found[method], values, atol=1e-9)


def test_a_constant_model_round_trips(tmp_path):
    with pytest.warns(wo.WorstoffWarning, match="constant"):
        model = wo.RobustBoostingClassifier().fit(np.ones((90, 1)), [0, 1, 2] * 30)
    wo.save(model, tmp_path / "flat")
    assert outputs(wo.load(tmp_path / "flat"), [[1.0]]) == outputs(model, [[1.0]])


def test_a_newer_format_asks_for_an_upgrade(saved):
    rewrite(saved, "manifest.json", lambda text: text.replace(b'_version": 1', b'_version": 2'))
    with pytest.raises(wo.ModelFileError, match=r"format version 2.*Upgrade"):
        wo.load(saved)


@pytest.mark.parametrize(
    ("member", "pattern", "replacement"),
    [
        ("manifest.json", rb'"RobustBoostingClassifier"', b'"collections.Counter"'),
        ("manifest.json", rb'"Groups"', b'"print"'),
        ("manifest.json", rb'"default",', b""),
        ("0.txt", rb"split_feature=\d+", b"split_feature=4"),
        ("0.txt", rb"left_child=-?\d+", b"left_child=0"),
        ("0.txt", rb"right_child=-?\d+", b"right_child=-99"),
        ("0.txt", rb"num_leaves=\d+", b"num_leaves=50"),
        ("0.txt", rb"leaf_value=\S+", b"leaf_value=nan"),
        ("0.txt", rb"num_cat=0", b"num_cat=1"),
        ("0.txt", rb"decision_type=\d+", b"decision_type=1"),
        ("0.txt", rb"end of trees", b""),
    ],
)
def test_a_flawed_file_is_refused_before_lightgbm_reads_it(saved, member, pattern, replacement):
    rewrite(saved, member, lambda text: re.sub(pattern, replacement, text))
    with pytest.raises(wo.ModelFileError, match="damaged"):
        wo.load(saved)


def test_cut_or_corrupted_files_are_refused_or_unchanged(saved, models, loans, rng):
    whole, expected, refused = saved.read_bytes(), outputs(models["binary"], loans[:5]), 0
    for position in rng.integers(len(whole), size=60):
        for damaged in (
            whole[:position],
            whole[:position] + bytes([whole[position] ^ 255]) + whole[position + 1 :],
        ):
            saved.write_bytes(damaged)
            try:
                assert outputs(wo.load(saved), loans[:5]) == expected
            except wo.ModelFileError:
                refused += 1
    assert refused > 100


def test_what_cannot_be_saved_leaves_the_old_file(saved, loans):
    class Own(wo.CVaR):
        pass

    before = saved.read_bytes()
    with pytest.raises(wo.ModelFileError, match="cannot hold a Own"):
        wo.save(
            wo.RobustBoostingRegressor(Own()).fit(loans[["debt"]], loans["debt"].fill_null(0)),
            saved,
        )
    with pytest.raises(wo.ModelFileError, match="A dict cannot be saved"):
        wo.save({}, saved)
    with pytest.raises(NotFittedError):
        wo.save(wo.RobustBoostingRegressor(), saved)
    assert saved.read_bytes() == before
