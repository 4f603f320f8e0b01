"""Python's `audit_model`, `holdout_split`, `compare` and `check_features` match the commands."""

import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

import worstoff as wo

FIT = "fit t.parquet --target outcome --groups region --seed 3 --json --quiet --out m"


def parts(table, container=lambda each: each):
    X, y, groups = table.drop("outcome", "region"), table["outcome"], table["region"]
    return container(X), container(y), container(groups)


def to_pandas(each):
    return each.to_pandas()


def figures(result):
    return {name: each for name, each in result.items() if name != "notes"}


@pytest.fixture
def numbers(rng):
    X, groups = rng.normal(size=(800, 3)), rng.choice(["a", "b"], 800)
    return X, (X[:, 0] + (groups == "a") + rng.logistic(size=800) > 1).astype(int), groups


@pytest.mark.parametrize("container", [lambda each: each, to_pandas], ids=["polars", "pandas"])
@pytest.mark.parametrize(
    ("shape", "flags"),
    [
        ("as it is", "--protect groups-by-label --rounds 20"),
        ("as it is", "--model linear --protect cvar:0.5"),
        ("as it is", "--model linear --protect classes --calibrate"),
        ("in order", "--model linear --false-negative-cost 3"),
        ("repeated", "--model linear"),
    ],
)
def test_the_split_and_the_audit_are_those_of_fit(run, loans, shape, flags, container):
    repeated = pl.concat([loans.drop("opened").drop_nulls()[:400]] * 4)
    table = {"as it is": loans, "in order": loans.sort("opened"), "repeated": repeated}[shape]
    table.write_parquet("t.parquet")
    theirs = run(f"{FIT} {flags}").json
    X, y, groups = parts(table, container)
    test = wo.holdout_split(X, y, sensitive_features=groups, random_state=3).test
    X, y, groups = parts(table[test], container)
    ours = wo.audit_model(wo.load("m"), X, y, sensitive_features=groups)
    assert ours.verdict is not None
    assert (theirs["clusters"] is not None) == (shape == "repeated")
    assert figures(ours.to_dict()) == figures(theirs)


def test_repeated_whole_numbers_are_split_and_clustered_as_fit_does_from_a_csv(run, rng):
    people = pl.DataFrame(rng.integers(1000, size=(300, 3)), ["a", "b", "c"])
    people = people.with_columns(
        outcome=rng.integers(2, size=300), region=rng.integers(2, size=300)
    )
    pl.concat([people] * 3).write_csv("t.csv")
    theirs = run(f"{FIT.replace('parquet', 'csv')} --model linear").json
    X, y, groups = parts(wo.read_table("t.csv", groups=["region"], backend="polars"))
    _, test, _, clusters = wo.holdout_split(X, y, sensitive_features=groups, random_state=3)
    context = {"sensitive_features": groups[test], "clusters": clusters}
    ours = wo.audit_model(wo.load("m"), X[test], y[test], **context).to_dict()
    assert ours["clusters"] == theirs["clusters"] == len(test) / 3
    assert ours["metrics"] == theirs["metrics"]


def test_outputs_that_could_be_misread_are_refused(numbers):
    X, y, groups = numbers
    model = LogisticRegression().fit(X, y)
    with pytest.raises(wo.InputError, match="score_label"):
        wo.audit_model(model, X, y, baseline_score=model.predict_proba(X)[:, 0])
    with pytest.raises(wo.InputError, match="takes no 'labels'"):
        wo.audit_model(model, X, y, labels=[1, 0])
    with pytest.raises(wo.InputError, match="frozen model"):
        wo.compare(X, y, sensitive_features=groups, methods={"mine": FrozenEstimator(model)})


def test_a_model_that_predicts_with_groups_can_be_audited_by_others(numbers):
    X, y, groups = numbers
    own, other = (groups == "a").astype(int), (X[:, 1] > 0).astype(int)
    model = wo.GroupCalibratedClassifier(LogisticRegression()).fit(X, y, sensitive_features=own)
    with pytest.raises(wo.InputError, match="model_groups"):
        wo.audit_model(model, X, y, sensitive_features=other)
    found = wo.audit_model(model, X, y, sensitive_features=other, model_groups=own)
    rate = model.predict(X, sensitive_features=own)[other == 1].mean()
    assert found.by_group[1]["selection_rate"].estimate == pytest.approx(rate)
    named = pl.DataFrame({"own": own, "other": other})
    model.fit(X, y, sensitive_features=named["own"])
    found = wo.audit_model(model, X, y, sensitive_features=named)
    assert found.overall["error"].estimate == np.mean(model.predict(X, sensitive_features=own) != y)


def test_the_auc_is_that_of_the_deciding_score_wherever_it_is_read(numbers):
    X, y, groups = numbers
    groups = pl.Series("group", groups)
    inner = wo.RobustLinearClassifier(wo.Classes())
    calibrated = wo.GroupCalibratedClassifier(inner).fit(X / 2, y, sensitive_features=groups)
    for model in calibrated, LinearSVC().fit(X, y):
        found = wo.audit_model(model, X, y, sensitive_features=groups, limits="overall_auc>=0.5")
        truth = pytest.approx(roc_auc_score(y, model.decision_function(X)))
        assert found.overall["auc"].estimate == truth
        assert found.limits[0].estimate == truth


def test_a_model_with_only_predict_is_audited_as_a_classifier_of_labels(numbers):
    class Rule:
        def predict(self, X):
            return (X[:, 0] > 0.5).astype(int)

    X, y, _ = numbers
    assert wo.audit_model(Rule(), X, y).overall["error"].estimate == np.mean(Rule().predict(X) != y)


def test_compare_passes_weights_into_a_search(numbers):
    X, y, groups = numbers
    methods = {
        "alone": LogisticRegression(),
        "search": GridSearchCV(LogisticRegression(), {}, cv=2),
    }
    context = {"sensitive_features": groups, "sample_weight": 1 + 9 * y}
    _, alone, search = wo.compare(X, y, methods=methods, n_splits=2, **context).methods
    assert search.values("log_loss") == pytest.approx(alone.values("log_loss"))


@pytest.mark.parametrize("container", [lambda each: each, to_pandas], ids=["polars", "pandas"])
def test_no_limit_passes_on_the_training_rows_of_a_file_from_fit(run, loans, container):
    loans.write_parquet("t.parquet")
    run(f"{FIT} --model linear")
    X, y, groups = parts(loans, container)
    assert "holds training rows" in wo.audit_model(wo.load("m"), X, y).results.cautions[0]
    with pytest.raises(wo.InputError, match="only on new rows"):
        wo.audit_model(wo.load("m"), X, y, limits="error<=0.9")
    test = wo.holdout_split(X, y, sensitive_features=groups, random_state=3).test
    X, y, _ = parts(loans[test], container)
    assert wo.audit_model(wo.load("m"), X, y, limits="error<=0.9").passed


def test_the_command_refuses_the_training_rows_of_a_model_from_python(run, loans, new_loans):
    X, y = to_pandas(loans.drop("outcome")), loans["outcome"].to_list()
    wo.save(wo.RobustLinearClassifier(standardize=True).fit(X, y), "m")
    loans[:1000].write_csv("old.csv")
    new_loans.write_csv("new.csv")
    audit = "--target outcome --model m --limit error<=0.9 --json"
    assert "only on new rows" in run(f"audit old.csv {audit}", fails=True).err
    assert "must be new" not in str(run(f"audit new.csv {audit}").json["notes"])


def test_a_file_from_fit_knows_its_texts(run, encoder, rng):
    texts = [" ".join(rng.choice(["good", "bad", "very", "film"], 9)) for _ in range(200)]
    rows = pl.DataFrame({"text": texts, "y": [int("good" in each[:9]) for each in texts]})
    rows.write_csv("t.csv")
    run(f"fit t.csv --target y --text text --encoder {encoder} --model linear --out m")
    with pytest.raises(wo.InputError, match="only on new rows"):
        wo.audit_model(wo.load("m"), rows.drop("y"), rows["y"].to_numpy(), limits="error<=0.9")


def test_a_split_keeps_clusters_whole_and_holds_out_the_latest(numbers):
    X, y, _ = numbers
    person = [f"p{row // 4}" for row in range(800)]
    train, test, *_ = wo.holdout_split(X, y, clusters=person, test_size=0.5)
    assert sorted([*train, *test]) == list(range(800))
    assert not set(train // 4) & set(test // 4)
    assert len(test) == 400
    latest = wo.holdout_split(X, X[:, 0], times=-np.arange(800)).test
    assert latest.tolist() == list(range(200))
    with pytest.raises(wo.InputError, match="split='random' and times contradict"):
        wo.holdout_split(X, y, times=np.arange(800), split="random")


def test_a_search_over_a_pipeline_is_audited_as_the_model_at_its_end(numbers):
    X, y, groups = numbers
    pipeline = make_pipeline(StandardScaler(), wo.RobustLinearClassifier(wo.Classes()))
    search = GridSearchCV(pipeline, {"robustlinearclassifier__l2": [0.01]}, cv=2).fit(X, y)
    scaler, model = search.best_estimator_
    whole = wo.audit_model(search, X, y, sensitive_features=groups)
    alone = wo.audit_model(model, scaler.transform(X), y, sensitive_features=groups)
    assert whole.measurements.focus == "class_error"
    assert whole.comparison() == alone.comparison()
    assert whole.overall["error"].estimate == pytest.approx(np.mean(search.predict(X) != y))


def test_the_baseline_and_the_focus_can_be_chosen(numbers):
    X, y, groups = numbers
    model = wo.RobustLinearClassifier(wo.CVaR(0.9)).fit(X / 2, y)
    assert wo.audit_model(model, X, y).risk is not None
    assert wo.audit_model(model, X, y, baseline=None).verdict is None
    other = LogisticRegression().fit(-X, y)
    found = wo.audit_model(model, X, y, baseline=other, focus="error", limits="error<=0.01")
    change = np.mean(model.predict(X) != y) - np.mean(other.predict(X) != y)
    assert found.comparison().overall.difference.estimate == pytest.approx(change)
    assert (found.verdict, found.risk, found.passed) == ("better", None, False)
    with pytest.raises(wo.InputError, match="the model's classes"):
        wo.audit_model(model, X, y, baseline=LogisticRegression().fit(X, groups))
    with pytest.raises(wo.InputError, match="fitted model"):
        wo.audit_model("saved.model", X, y)


def test_groups_may_be_columns_of_X(numbers):
    X, y, groups = numbers
    X = np.column_stack([groups == "a", X])
    inner = wo.RobustLinearClassifier(wo.Classes())
    model = wo.GroupCalibratedClassifier(inner, group_columns=0).fit(X, y)
    found = wo.audit_model(model, X, y)
    is_wrong = model.predict(X) != y
    assert found.by_group[1]["rows"] == np.sum(groups == "a")
    assert found.overall["error"].estimate == pytest.approx(is_wrong.mean())


def test_other_libraries_models_get_the_users_own_X(loans, numbers):
    X, y, groups = numbers
    table, outcome, _ = parts(loans.drop_nulls(), to_pandas)
    encoder = make_column_transformer((OneHotEncoder(), ["home"]), (StandardScaler(), ["debt"]))
    words = np.where(X[:, 0] > 0, "good film", "bad film").tolist()
    for model, features, target in [
        (make_pipeline(encoder, LogisticRegression()), table, outcome),
        (make_pipeline(CountVectorizer(), LogisticRegression()), words, y.tolist()),
        (LinearSVC(), X, y),
    ]:
        found = wo.audit_model(model.fit(features, target), features, target)
        assert found.overall["error"].estimate == pytest.approx(1 - model.score(features, target))
    line = LinearRegression().fit(X, y)
    found = wo.audit_model(line, X, y, sensitive_features=groups).overall["squared_error"]
    assert found.estimate == pytest.approx(np.mean((line.predict(X) - y) ** 2))


def test_compare_gives_the_commands_figures(run, loans):
    line = "compare loans.parquet --target outcome --groups region --methods linear --splits 2"
    theirs = run(f"{line} --seed 4 --json").json
    X, y, groups = parts(loans, to_pandas)
    methods = ["linear", {"mine": wo.RobustLinearClassifier(standardize=True)}]
    ours = wo.compare(X, y, sensitive_features=groups, methods=methods, n_splits=2, random_state=4)
    plain, linear, mine = json.loads(json.dumps(ours.to_dict()))["methods"]
    for each, same in zip([plain, linear, mine], [0, 1, 1], strict=True):
        untimed = {"seconds": None, "name": None}
        assert each | untimed == theirs["methods"][same] | untimed
    frame = ours.to_frame("polars")
    assert frame.filter(method="mine")["log_loss"].to_list() == mine["log_loss"]
    assert "mine" in str(ours)
    assert "mine" in ours.to_html()


@pytest.mark.parametrize(
    ("methods", "message"),
    [("linaer", "Did you mean 'linear'"), ({"svm": LinearSVC()}, "needs predict_proba")],
)
def test_compare_names_a_wrong_method(numbers, methods, message):
    X, y, groups = numbers
    with pytest.raises(wo.InputError, match=message):
        wo.compare(X, y, sensitive_features=groups, methods=methods)


@pytest.mark.parametrize("source", ["script.py", "-"])
def test_compare_needs_no_main_guard(tmp_path, source):
    script = """
import numpy as np, worstoff as wo
from sklearn.naive_bayes import GaussianNB
class Mine(GaussianNB): pass
print("started", flush=True)
X = np.random.default_rng(0).normal(size=(300, 2))
y, groups = X.T > 0
found = wo.compare(X, y, sensitive_features=groups, methods={"m": Mine()}, n_splits=2)
print(*(each.name for each in found.methods))
"""
    (tmp_path / "script.py").write_text(script)
    line = [sys.executable, source]
    done = subprocess.run(line, input=script, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "started\nlightgbm m\n", done.stderr


def test_check_features_finds_what_was_planted(loans):
    X, y, _ = parts(loans)
    assert "No identifier or target leakage" in str(wo.check_features(X, y))
    assert wo.check_features(X, y).to_frame("polars").shape == (0, 4)
    row = np.arange(1500)
    planted = X.with_columns(row=row, customer_id=row // 3, closed=y == "default").to_pandas()
    found = wo.check_features(planted, y)
    assert found.to_frame("polars").drop("message").rows() == [
        ("row", "identifier", 1.0),
        ("customer_id", "shared identifier", pytest.approx(1 / 3)),
        ("closed", "leakage", 1.0),
    ]
    assert "leave it out of X" in str(found)
    assert "--" not in str(found)
