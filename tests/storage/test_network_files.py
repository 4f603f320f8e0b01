import json
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
from sklearn.pipeline import make_pipeline
from torch import nn

import worstoff as wo

VERSION_1 = Path(__file__).parent / "version_1"
OPTIONS = {
    "hidden_layers": (5, 3),
    "dropout": 0.1,
    "learning_rate": 0.02,
    "weight_decay": 0.1,
    "batch_size": 100,
    "max_epochs": 2,
    "validation_fraction": 0.3,
    "n_iter_no_change": 2,
    "random_state": 3,
    "device": "cpu",
}


def fit_each_kind(loans):
    X, groups, y = loans.drop("region", "outcome"), loans["region", "insured"], loans["outcome"]
    robust = wo.torch.RobustNetClassifier(
        None, wo.Classes(), perturbation=wo.Adversarial(0.1), bounds=(0, None), **OPTIONS
    )
    plain = wo.torch.RobustNetClassifier(None, wo.Empirical(), warm_start=True, **OPTIONS)
    models = {
        "robust": robust,
        "fams": wo.torch.FAMSClassifier(rank=2, **OPTIONS),
        "fams_layers": wo.torch.FAMSClassifier(varies=2, divergence="wasserstein", **OPTIONS),
        "snn": wo.torch.SNNClassifier(spread=0.2, **OPTIONS),
        "eiil": wo.torch.EIILClassifier(penalty=0.2, **OPTIONS),
        "fscs": wo.torch.FSCSClassifier(penalty=0.2, **OPTIONS),
        "game": wo.GameClassifier(plain, max_rounds=2),
        "calibrated": wo.GroupCalibratedClassifier(plain, cv=2),
    }
    labels = {"fams_layers": loans["home"].fill_null("unknown")}
    return {
        name: model.fit(X, labels.get(name, y), sensitive_features=groups)
        for name, model in models.items()
    }


def outputs(model, rows):
    asks = hasattr(model, "hierarchy_") or hasattr(model, "calibrator_")
    groups = {"region": (["south", "north"] * len(rows))[: len(rows)], "insured": rows["insured"]}
    return model.predict_proba(rows, **{"sensitive_features": groups} if asks else {}).tolist()


@pytest.fixture(scope="module")
def models(loans):
    return fit_each_kind(loans)


def test_every_kind_comes_back_whole_in_a_fresh_process_without_lightgbm(models, loans, tmp_path):
    for name, model in models.items():
        wo.save(model, tmp_path / name)
    script = "import pickle, sys, worstoff\nmodels = [*map(worstoff.load, sys.argv[1:])]\n"
    script += "assert 'lightgbm' not in sys.modules\npickle.dump(models, sys.stdout.buffer)"
    output = subprocess.run(
        [sys.executable, "-c", script, *models], cwd=tmp_path, capture_output=True, check=True
    )
    for model, loaded in zip(models.values(), pickle.loads(output.stdout), strict=True):
        assert repr(loaded.get_params()) == repr(model.get_params())
        held = {name for name, value in vars(model).items() if value is not None}
        assert held - vars(loaded).keys() <= {"weights_"}
        assert outputs(loaded, loans) == outputs(model, loans)


def test_an_adapted_model_is_saved_as_it_was_fitted_whatever_its_options_say_now(
    models, loans, tmp_path
):
    model, rows = pickle.loads(pickle.dumps(models["fams"])), loans[:20]
    groups = {"region": ["east"] * 20, "insured": rows["insured"]}
    model.adapt(rows, rows["outcome"], sensitive_features=groups).set_params(hidden_layers=(9,))
    wo.save(model, tmp_path / "model")
    ours, theirs = (
        each.predict_proba(rows, sensitive_features=groups)
        for each in (model, wo.load(tmp_path / "model"))
    )
    np.testing.assert_array_equal(ours, theirs)
    assert not np.array_equal(ours, model.set_params(without_groups="shared").predict_proba(rows))


def test_the_users_own_module_is_given_again_and_gets_its_weights_back(tmp_path):
    def network(width=3):
        return nn.Sequential(nn.Conv1d(1, width, 4), nn.BatchNorm1d(width), nn.Flatten())

    X, path = torch.rand(60, 1, 4), tmp_path / "model"
    model = wo.torch.RobustNetClassifier(network(), wo.Empirical(), augment=abs, max_epochs=2)
    wo.save(model.fit(X, torch.arange(60) % 3), path)
    np.testing.assert_array_equal(
        wo.load(path, module=network()).predict_proba(X), model.predict_proba(X)
    )
    with pytest.raises(wo.ModelFileError, match=r"load\(path, module="):
        wo.load(path)
    with pytest.raises(wo.ModelFileError, match="does not match the saved weights"):
        wo.load(path, module=network(4))


def test_a_text_model_predicts_from_raw_text_and_does_not_carry_its_cache(
    encoder, reviews, tmp_path
):
    embedder = wo.torch.TextEmbedder(encoder, columns=["text"], cache=tmp_path / "private")
    pipeline = make_pipeline(embedder, wo.torch.FAMSClassifier(**OPTIONS))
    X, users = reviews["text", "year"], reviews["user"]
    pipeline.fit(X, reviews["liked"], famsclassifier__sensitive_features=users)
    wo.save(pipeline, tmp_path / "model")
    ours, theirs = (
        each.predict_proba(X, sensitive_features=users)
        for each in (pipeline, wo.load(tmp_path / "model"))
    )
    np.testing.assert_array_equal(ours, theirs)
    assert b"private" not in zipfile.ZipFile(tmp_path / "model").read("manifest.json")


@pytest.mark.parametrize(
    ("part", "flaw"),
    [
        ("layout", {"dict": {"hidden_layers": [10_000, 10_000]}}),
        ("layout", {"dict": {"hidden_layers": [5, 3], "rank": 1}}),
        ("own_module", True),
        ("row_shape", [2, 3]),
        ("network", {}),
        ("classes", ["a", "b", "c"]),
    ],
)
def test_a_flawed_file_is_refused(part, flaw, models, tmp_path):
    wo.save(models["fams"], tmp_path / "whole")
    with zipfile.ZipFile(tmp_path / "whole") as old, zipfile.ZipFile(tmp_path / "odd", "w") as new:
        manifest = json.loads(old.read("manifest.json"))
        manifest["state"][part] = flaw
        for name in old.namelist():
            new.writestr(name, json.dumps(manifest) if name == "manifest.json" else old.read(name))
    with pytest.raises(wo.ModelFileError, match="damaged"):
        wo.load(tmp_path / "odd")


@pytest.mark.parametrize(
    "path",
    sorted(VERSION_1.parent.glob("version_*/networks/*.model")),
    ids=lambda path: f"{path.parts[-3]} {path.stem}",
)
def test_files_of_every_format_version_still_open(path):
    """These files are kept for good. Never write them again."""
    expected = json.loads((path.parent / "expected.json").read_text())[path.stem]
    found = outputs(wo.load(path), pl.read_csv(VERSION_1 / "rows.csv"))
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_a_text_pipeline_and_a_lone_calibrator_of_format_version_1_still_open():
    embedder, model = wo.load(VERSION_1 / "others" / "text.zip")
    assert (embedder.model, embedder.columns, embedder.width_) == ("tiny-encoder", ["text"], 12)
    assert model.predict_proba(np.zeros((1, 12)))[0, 1] == pytest.approx(1.8077917746734622e-05)
    calibrator = wo.load(VERSION_1 / "others" / "calibrator.zip")
    found = calibrator.transform([0.5, 0.5], sensitive_features=[0, 1])
    assert found == pytest.approx([0.5171241461788657, 0.20709581696881801])
