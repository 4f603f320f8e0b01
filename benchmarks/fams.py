"""FAMS beside the baselines of its paper, and beside the paper's own schedule."""

from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd
import torch
from scipy.stats import gmean
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import scale
from torch.nn import functional

import worstoff as wo
from benchmarks.figures import Figure, at_least, at_most, below, mean
from benchmarks.tables import RESOLUTION, TEST_SHARE, load, stored_vectors
from worstoff.data.labels import read_labels
from worstoff.data.sample import read_sample
from worstoff.data.splits import draw_seed, hold_out, splitting_rng

ERM = wo.torch.RobustNetClassifier(uncertainty=wo.Empirical())
# Each is tried at its defaults, without dropout, and with one more change.
METHODS = {
    "ERM": (ERM, {"weight_decay": 1.0}),
    "Group DRO": (wo.torch.RobustNetClassifier(uncertainty=wo.Groups()), {"step_size": 0.001}),
    "SNN": (wo.torch.SNNClassifier(), {"spread": 0.1}),
    "EIIL": (wo.torch.EIILClassifier(), {"penalty": 0.01}),
    "FSCS": (wo.torch.FSCSClassifier(), {"penalty": 0.1}),
    "FAMS, shared": (wo.torch.FAMSClassifier(without_groups="shared"), {"weight_decay": 1.0}),
}
BASELINES = list(METHODS)[:-1]
OWN, RIVAL = "FAMS, own posteriors", "ERM and the calibrator"
TASKS = {
    "rt_critics": "critic",
    "politeness_raters": "rater",
    "amazon_instruments": "user",
    "adult": "sex",
    "acs_income": "industry",
}
ROWS_PER_SEX = 500


def table_of(folder, name):
    """Text becomes DistilBERT's vectors: those in the folder, or else of its first 128 tokens."""
    table = load(folder, name, TASKS[name])
    if "text" not in table.X:
        return table
    if stored := stored_vectors(folder, name):
        vectors, rows = stored
        return replace(table, X=pd.DataFrame(vectors[rows]))
    vectors = wo.torch.TextEmbedder(max_length=128).fit_transform(table.X["text"])
    return replace(table, X=pd.DataFrame(vectors))


def split(table, name, seed):
    train, test = table.split(TEST_SHARE, seed)
    if name != "adult":
        return train, test
    rows = [np.flatnonzero(train.groups == sex)[:ROWS_PER_SEX] for sex in (0, 1)]
    return train.take(np.concatenate(rows)), test


def tuned(estimator, change, train, seed):
    """The setting with the least log loss on the rows that every method holds out."""
    context = {"sensitive_features": train.groups, "clusters": train.clusters}
    sample, _ = read_sample(len(train.y), labels=read_labels(train.y), **context)
    held = train.take(
        hold_out(sample, estimator.validation_fraction, splitting_rng(draw_seed(seed)))
    )
    models = [
        clone(estimator).set_params(random_state=seed, **each).fit(train.X, train.y, **context)
        for each in ({}, {"dropout": 0.0}, change)
    ]
    return min(models, key=lambda model: log_loss(held.y, model.predict_proba(held.X)))


def one_split(train, test, seed):
    """Each method's log loss, gap, and that gap's lower bound."""
    models = {name: tuned(*each, train, seed) for name, each in METHODS.items()}
    scores = {name: model.predict_proba(test.X) for name, model in models.items()}
    rival = wo.GroupCalibratedClassifier(clone(models["ERM"]), random_state=seed)
    rival.fit(train.X, train.y, sensitive_features=train.groups, clusters=train.clusters)
    for name, model in (OWN, models["FAMS, shared"]), (RIVAL, rival):
        scores[name] = model.predict_proba(test.X, sensitive_features=test.groups)
    rows = {"sensitive_features": test.groups, "clusters": test.clusters}
    gaps = {name: wo.sufficiency_gap(test.y, odds, **rows) for name, odds in scores.items()}
    return (
        {name: log_loss(test.y, odds) for name, odds in scores.items()},
        {name: gap.estimate for name, gap in gaps.items()},
        {name: gap.low for name, gap in gaps.items()},
    )


def seeds(bench):
    """The defaults were chosen on the first ten."""
    return range(10, 10 + bench.size(5, quick=2))


def real_tables(bench):
    """On a test quarter. A change in log loss is in percent, on the same split."""
    losses, gaps, shown = {}, {}, {}
    for name in bench.size(list(TASKS), quick=["adult"]):
        table = table_of(bench.data, name)
        results = [one_split(*split(table, name, seed), seed) for seed in seeds(bench)]
        losses[name], gaps[name], lows = (pd.DataFrame(each) for each in zip(*results, strict=True))
        shown[name] = int((lows["ERM"] > 0).sum())

    def change(name, method, other, target=None):
        return mean(100 * (losses[name][method] / losses[name][other] - 1), ".2f", target)

    methods = [*METHODS, OWN, RIVAL]
    title = "Log loss, and the change from it"
    yield {title: "ERM"} | {name: Figure(losses[name]["ERM"].mean(), ".4f") for name in losses}
    for method in methods[1:]:
        yield {title: method} | {name: change(name, method, "ERM") for name in losses}
    for method in methods:
        yield {"Sufficiency gap": method} | {name: mean(gaps[name][method]) for name in gaps}
    for name, gap in gaps.items():
        best = losses[name][BASELINES].mean().idxmin()
        yield {
            "Table": name,
            "Best baseline": best,
            "Shared: log loss over its": change(name, "FAMS, shared", best, at_most(1)),
            "Shared: gap less its": mean(gap["FAMS, shared"] - gap[best], ".4f", at_most(0)),
            "Own: log loss over ERM's": change(name, OWN, "ERM", below(0)),
            "Own: over the calibrator's": change(name, OWN, RIVAL),
            "ERM's gap is surely above 0": f"{shown[name]} of {len(gap)}",
        }
    if clear := [gap.mean() for name, gap in gaps.items() if 2 * shown[name] > len(gap)]:
        own, rival = (
            gmean([max(gap[method], RESOLUTION) / gap["ERM"] for gap in clear])
            for method in (OWN, RIVAL)
        )
        yield {
            "Own: gap over ERM's, where that is mostly above 0": Figure(own, target=at_most(0.5)),
            "The calibrator's": Figure(rival),
        }


def papers_shape(folder, n_groups):
    """Real vectors in groups of 75 to 400 rows. Labels are linear, and shifted by group."""
    rng, table = np.random.default_rng(0), table_of(folder, "rt_critics")
    groups = np.repeat(np.arange(n_groups), rng.integers(75, 401, n_groups))
    X = scale(table.X.to_numpy(float)).astype(np.float32)
    scores = LogisticRegression(C=0.003).fit(X, table.y).decision_function(X)
    rows = rng.integers(len(X), size=len(groups))
    y = scores[rows] + rng.normal(0, 0.7, n_groups)[groups] > rng.logistic(size=len(groups))
    return X[rows], y, groups


def published_steps(X, y, n_steps):
    """One group's lower level as published: five whole networks drawn, on 50 rows, with Adam."""
    shapes = [
        each for ins, outs in pairwise([768, 400, 200, 100, 1]) for each in ((outs, ins), (outs,))
    ]
    shared = [(0.03 * torch.randn(shape), torch.full(shape, -5.0)) for shape in shapes]
    own = [[each.clone().requires_grad_() for each in pair] for pair in shared]
    optimizer = torch.optim.Adam([each for pair in own for each in pair])
    x, labels = torch.as_tensor(X[:50]), torch.as_tensor(y[:50]).float()
    for _ in range(n_steps):
        scales, loss = [log_scale.exp() for _, log_scale in own], 0
        for _ in range(5):
            drawn = [loc + s * torch.randn_like(s) for (loc, _), s in zip(own, scales, strict=True)]
            hidden = functional.linear(x, *drawn[:2])
            for layer in range(2, len(drawn), 2):
                hidden = functional.linear(functional.elu(hidden), *drawn[layer : layer + 2])
            loss += functional.binary_cross_entropy_with_logits(hidden[:, 0], labels) / 5
        for (loc, _), s, (centre, log_scale) in zip(own, scales, shared, strict=True):
            loss += 0.4 * ((loc - centre).square().sum() + (s - log_scale.exp()).square().sum())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


def speed(bench):
    """Seconds to fit at the paper's shape. Its schedule is 80 rounds of 15 steps for each group."""
    n_groups, repeats = bench.size((200, 3), quick=(20, 1))
    X, y, groups = papers_shape(bench.data, n_groups)
    models = [clone(ERM), wo.torch.FAMSClassifier()]
    jobs = [partial(each.fit, X, y, sensitive_features=groups) for each in models]
    plain, ours, steps = bench.seconds(*jobs, partial(published_steps, X, y, 60), repeats=repeats)
    published = steps * 80 * n_groups * 15 / 60
    yield {
        "Rows": len(y),
        "A plain network, s": Figure(plain, ".1f"),
        "FAMS, s": Figure(ours, ".1f"),
        "Ratio": Figure(ours / plain, ".1f", at_most(5)),
        "The published schedule, s": Figure(published, ",.0f"),
        "Times faster": Figure(published / ours, ",.0f", at_least(100)),
    }


def fit_many_groups(n_groups, path):
    rng, groups = np.random.default_rng(0), np.arange(10 * n_groups) % n_groups
    X = rng.standard_normal((len(groups), 768), np.float32)
    y = X[:, :16].sum(axis=1) / 2 + rng.normal(size=n_groups)[groups] > rng.logistic(size=len(X))
    wo.save(wo.torch.FAMSClassifier().fit(X, y, sensitive_features=groups), path)


def many_groups(bench):
    """A whole process that fits groups of 10 rows with 768 inputs, at the defaults."""
    n_groups, path = bench.size(10_000, quick=500), bench.scratch / "fams.model"
    cost = bench.alone(fit_many_groups, n_groups, str(path))
    yield {
        "Groups": n_groups,
        "Seconds": Figure(cost.seconds, ".0f"),
        "Peak memory, GB": Figure(cost.megabytes / 1e3, target=at_most(2)),
        "File, MB": Figure(path.stat().st_size / 1e6, ".1f"),
    }


def how_much_varies(bench):
    """The default beside the paper's algorithm: adult by occupation, on a narrow network."""
    table = load(bench.data, "adult", "occupation")
    paper = {"varies": "all", "upper_steps": 5, "lower_steps": 15, "rounds_per_epoch": 1}
    paper |= {"n_draws": 5, "group_batch_size": 50}
    paper |= {"max_epochs": bench.size(300, quick=10), "n_iter_no_change": 20}
    settings = {
        "The default": {},
        "The last layer": {"varies": 1},
        "Every weight, with gradient steps at both levels": paper,
        "The same, with Wasserstein and lambda 0.4": paper | {"divergence": "wasserstein"},
    }

    def measure(changes, seed):
        train, test = table.split(0.8, seed)
        model = wo.torch.FAMSClassifier(hidden_layers=(32, 16), random_state=seed, **changes)
        _, seconds = bench.timed(model.fit, train.X, train.y, sensitive_features=train.groups)
        model.set_params(without_groups="shared")
        odds = (model.predict_proba(test.X, sensitive_features=g) for g in (None, test.groups))
        return *(log_loss(test.y, each) for each in odds), seconds

    for name, changes in settings.items():
        shared, own, seconds = np.transpose([measure(changes, seed) for seed in seeds(bench)])
        yield {
            "What varies": name,
            "Shared log loss": mean(shared, ".4f"),
            "With own posteriors": mean(own, ".4f"),
            "Seconds": Figure(seconds.mean(), ".1f"),
        }


PARTS = [real_tables, speed, many_groups, how_much_varies]
