"""Accuracy, recall, F1 and the like, which follow from the metrics that are measured."""

import pickle

import numpy as np
import pytest
from sklearn import metrics as sk

import worstoff as wo

USUAL = [
    "accuracy",
    "balanced_accuracy",
    "recall",
    "false_negative_rate",
    "true_negative_rate",
    "f1",
]


def truths(y, said, positive, weights=None):
    y, said, options = y == positive, said == positive, {"sample_weight": weights}
    recall = sk.recall_score(y, said, **options)
    return {
        "accuracy": sk.accuracy_score(y, said, **options),
        "balanced_accuracy": sk.balanced_accuracy_score(y, said, **options),
        "recall": recall,
        "false_negative_rate": 1 - recall,
        "true_negative_rate": sk.recall_score(~y, ~said, **options),
        "f1": sk.f1_score(y, said, **options),
    }


def noisy(rng, y, rate, n_classes=2):
    return (y + (rng.random(len(y)) < rate)) % n_classes


@pytest.fixture
def rows(rng):
    groups, y = rng.integers(3, size=3000), (rng.random(3000) < 0.3) * 1
    return y, noisy(rng, y, 0.05 + 0.1 * groups), groups


@pytest.mark.parametrize("positive", [0, 1])
@pytest.mark.parametrize("kind", ["plain", "weights", "clusters"])
def test_estimates_are_scikit_learns(rows, rng, positive, kind):
    y, said, groups = rows
    weights = rng.lognormal(size=len(y)) if kind == "weights" else np.ones(len(y))
    options = {"clusters": np.arange(len(y)) // 3} if kind == "clusters" else {}
    options |= {"sensitive_features": groups, "sample_weight": weights, "pos_label": positive}
    result = pickle.loads(pickle.dumps(wo.audit(y, y_pred=said, **options)))
    for group, found in [*result.by_group.items(), (None, result.overall)]:
        own = slice(None) if group is None else groups == group
        for name, true in truths(y[own], said[own], positive, weights[own]).items():
            assert found[name].low < found[name].estimate == pytest.approx(true)
            assert found[name].estimate < found[name].high
    for name in USUAL:
        worst = result.worst_group(name)
        assert worst.group == 2
        assert worst.low < worst.estimate == result.by_group[2][name].estimate < worst.high


def test_f1_from_counts_is_f1_from_sums(rows):
    y, said, groups = rows
    counted, summed = (
        wo.audit(y, y_pred=said, sensitive_features=groups, clusters=each).by_group[1]["f1"]
        for each in (None, np.arange(len(y)))
    )
    assert (counted.low, counted.high) == pytest.approx((summed.low, summed.high))


def test_overlapping_groups_are_measured_as_each_column_alone(rows, rng):
    y, said, groups = rows
    columns = {"town": groups, "sex": rng.choice(["f", "m"], len(y))}
    both = wo.audit(y, y_pred=said, sensitive_features=columns, overlapping=True)
    alone = wo.audit(y, y_pred=said, sensitive_features=groups)
    for name in USUAL:
        pairs = (both.by_group["town", 1], alone.by_group[1]), (both.overall, alone.overall)
        for ours, theirs in pairs:
            assert ours[name].estimate == pytest.approx(theirs[name].estimate)
            assert ours[name].low == pytest.approx(theirs[name].low, abs=1e-4)


@pytest.mark.parametrize("size", [15, 60, 400])
@pytest.mark.parametrize("copies", [1, 4])
def test_intervals_cover_the_truth(rng, size, copies):
    """Each group is one trial. The copies of a row are a cluster."""
    groups = np.repeat(np.arange(1000), size)
    y = rng.random(len(groups)) < 0.25
    said = rng.random(len(y)) < np.where(y, 0.67, 0.1)
    y, said, groups, clusters = (
        each.repeat(copies) for each in (y, said, groups, np.arange(len(y)))
    )
    options = {"sensitive_features": groups, "clusters": clusters if copies > 1 else None}
    frame = wo.audit(y, y_pred=said, **options).to_frame(backend="pandas").dropna()
    hits = 0.25 * 0.67
    for name, true in ("balanced_accuracy", 0.785), ("f1", 2 * hits / (0.25 + hits + 0.075)):
        own = frame[frame.metric == name]
        assert max((own.low > true).mean(), (own.high < true).mean()) < 0.035
        assert size < 400 or (own.high - own.low).mean() < 0.2


def test_balanced_accuracy_covers_with_many_small_classes(rng):
    groups, y = np.repeat(np.arange(500), 60), np.arange(30_000) % 20
    result = wo.audit(y, y_pred=noisy(rng, y, 0.2, 20), sensitive_features=groups, labels=range(20))
    found = [each["balanced_accuracy"] for each in result.by_group.values()]
    assert np.mean([each.low <= 0.8 <= each.high for each in found]) > 0.94


@pytest.mark.parametrize("name", USUAL)
def test_each_can_be_the_focus(rows, rng, name):
    y, said, groups = rows
    old = noisy(rng, y, 0.45)
    options = {"sensitive_features": groups, "focus": name, "X": rng.random((len(y), 1))}
    result = wo.audit(y, y_pred=said, baseline_pred=old, **options)
    assert result.verdict == "better"
    assert wo.audit(y, y_pred=old, baseline_pred=said, **options).verdict == "worse"
    same = wo.audit(y, y_pred=said, baseline_pred=said, **options)
    assert same.verdict == "no detectable difference"
    moved, true = result.comparison(name).overall.difference, truths(y, said, 1)[name]
    assert moved.low < moved.estimate == pytest.approx(true - truths(y, old, 1)[name])
    assert moved.estimate < moved.high
    assert f"{true:.1%}" in repr(result)
    assert result.to_dict()["metrics"][name]["overall"]["estimate"] == pytest.approx(true)
    (drawn,) = (
        each.get_xdata() for each in result.plot(name).axes[0].lines if each.get_label() == "Model"
    )
    assert sorted(drawn) == sorted(each[name].estimate for each in result.by_group.values())


def test_they_add_no_column_and_no_flag(rows):
    y, said, groups = rows
    result = wo.audit(y, y_pred=said, sensitive_features=groups, limits="f1>=0.1")
    assert not set(USUAL) & set(result.to_dict()["metrics"])
    worst = result.by_group[2]
    assert [worst[each].flagged for each in ("error", "accuracy", "f1")] == [True, True, False]


@pytest.mark.parametrize("name", USUAL)
def test_a_limit_fails_just_beyond_the_figure(rows, name):
    y, said, groups = rows
    relation, sign = ("<=", -1) if name == "false_negative_rate" else (">=", 1)
    figures = {name: truths(y[groups == 2], said[groups == 2], 1)[name]}
    figures[f"overall_{name}"] = truths(y, said, 1)[name]
    limits = [
        f"{key}{relation}{value + step * sign}"
        for key, value in figures.items()
        for step in (-0.001, 0.001)
    ]
    result = wo.audit(y, y_pred=said, sensitive_features=groups, limits=limits)
    assert [each.passed for each in result.limits] == [True, False] * 2
    with pytest.raises(wo.InputError, match="gets worse the other way"):
        wo.audit(y, y_pred=said, limits=f"{name}{'>=' if sign < 0 else '<='}0.5")


@pytest.mark.parametrize(
    "limit",
    ["recall>=0.5", "false_negative_rate<=0.5", "balanced_accuracy>=0.5", "f1>=0.5"],
)
def test_a_group_with_no_positives_proves_no_limit(limit):
    y, groups = np.append(np.arange(200) % 2, np.zeros(100, int)), np.arange(300) // 200
    options = {"y_pred": y, "sensitive_features": groups, "limits": limit}
    (found,) = wo.audit(y, **options).limits
    assert (found.passed, found.settled) == (True, False)
    assert found.undefined_in == (not limit.startswith("balanced"))
    assert not wo.audit(y, **options, limit_rule="possible").passed
    assert not wo.audit(y[200:], y_pred=y[200:], limits=limit).passed
    alarms = wo.audit(y, **options | {"y_pred": y | groups})
    assert alarms.passed != limit.startswith(("f1", "balanced"))  # False alarms count in these.


@pytest.mark.parametrize("favorable", [None, 0, 1])
def test_equal_opportunity_is_among_those_who_merit_the_decision(rng, favorable):
    groups, y = rng.integers(2, size=4000), rng.integers(2, size=4000)
    said, good = noisy(rng, y, 0.1 + 0.3 * groups * (y == 0)), 0 if favorable == 0 else 1
    true = np.ptp([np.mean(said[(groups == each) & (y == good)] == good) for each in (0, 1)])
    options = {"favorable_label": favorable, "limits": "equal_opportunity_difference<=0.1"}
    result = wo.audit(y, y_pred=said, sensitive_features=groups, **options)
    assert result.parity["equal_opportunity_difference"].observed == pytest.approx(true)
    assert (result.limits[0].estimate, result.passed) == (pytest.approx(true), good == 1)


def test_a_metric_of_the_users_own_keeps_its_name(rows):
    y, said, _ = rows
    own = {"accuracy": sk.precision_score, "f1": sk.recall_score}
    result = wo.audit(y, y_pred=said, metrics=own, sample_weight=1 + y)
    assert result.overall["f1"].estimate == pytest.approx(sk.recall_score(y, said))
    assert result.overall["accuracy"].estimate == pytest.approx(
        result.overall["precision"].estimate
    )


def test_beyond_two_classes(rng):
    y = rng.choice(3, 900, p=[0.6, 0.3, 0.1])
    said = noisy(rng, y, 0.1 + 0.2 * y, 3)
    result = wo.audit(y, y_pred=said)
    assert result.overall["accuracy"].estimate == pytest.approx(sk.accuracy_score(y, said))
    true = sk.balanced_accuracy_score(y, said)
    assert result.overall["balanced_accuracy"].estimate == pytest.approx(true)
    for name in USUAL[2:]:
        with pytest.raises(wo.InputError, match="needs exactly two classes"):
            result.worst_group(name)
        with pytest.raises(wo.InputError, match="needs exactly two classes"):
            wo.audit(y, y_pred=said, limits=f"overall_{name}>=0.5")


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("false_negatve_rate", "Did you mean 'false_negative_rate'"),
        ("True negative", "Did you mean 'true_negative_rate'"),
        ("acuracy", "Did you mean 'accuracy'"),
        ("inaccuracy", "Choose from"),
        ("rejection_rate", "Choose from"),
        ("false_omission_rate", "Choose from"),
    ],
)
def test_a_guess_is_never_the_opposite(name, hint):
    with pytest.raises(wo.InputError, match=hint):
        wo.audit([0, 1], y_pred=[0, 1]).worst_group(name)


def test_a_group_with_one_class_counts_in_a_verdict_on_balanced_accuracy(rng):
    groups = np.repeat(["a", "b", "c"], 1000)
    y = np.where(groups == "c", 0, rng.integers(2, size=3000))
    old = y ^ (rng.random(3000) < 0.3)
    new = y ^ (rng.random(3000) < np.where(groups == "c", 0.9, 0.05))
    result = wo.audit(
        y, y_pred=new, baseline_pred=old, sensitive_features=groups, focus="balanced_accuracy"
    )
    assert result.verdict in ("worse", "no detectable difference")
    assert result.worst_group().group == "c"
    assert result.worst_group().estimate == pytest.approx(np.mean(new[2000:] == 0))
