"""FAMS beside the baselines of its paper, and beside the paper's own schedule."""

import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from fams_tables import TASKS, split, table_of
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import scale
from tables import best_seconds, load, mean_and_error, print_table, run
from torch.nn import functional

import worstoff as wo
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
    "FAMS, shared": (wo.torch.FAMSClassifier(), {"weight_decay": 1.0}),
}
BASELINES = list(METHODS)[:-1]
OWN, RIVAL = "FAMS, own posteriors", "ERM and the calibrator"
RESOLUTION = 0.005
"""A smaller gap cannot be told from none, and counts as this much."""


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
    """Each method's log loss, gap, that gap's lower bound, and accuracy."""
    models = {name: tuned(*each, train, seed) for name, each in METHODS.items()}
    scores = {name: model.predict_proba(test.X) for name, model in models.items()}
    rival = wo.GroupCalibratedClassifier(clone(models["ERM"]), random_state=seed)
    rival.fit(train.X, train.y, sensitive_features=train.groups, clusters=train.clusters)
    for name, model in (OWN, models["FAMS, shared"]), (RIVAL, rival):
        scores[name] = model.predict_proba(test.X, sensitive_features=test.groups)
    results = {}
    for name, odds in scores.items():
        gap = wo.sufficiency_gap(
            test.y, odds, sensitive_features=test.groups, clusters=test.clusters
        )
        results[name] = (
            log_loss(test.y, odds),
            gap.estimate,
            gap.low,
            np.mean(odds.argmax(1) == test.y),
        )
    print(
        seed, {name: np.round(each, 4).tolist() for name, each in results.items()}, file=sys.stderr
    )
    return results


def real_tables(options):
    """On a test quarter. A change in log loss is from ERM's on the same split, in percent."""
    summary, ratios = [], []
    for name in options.tables:
        table = table_of(options.data, name, options.cache)
        seeds = range(options.first_seed, options.first_seed + options.splits)
        results = [one_split(*split(table, name, seed), seed) for seed in seeds]
        losses, gaps, lows, accuracies = (
            {method: np.array([each[method][figure] for each in results]) for method in results[0]}
            for figure in range(4)
        )
        print_table(
            [f"{name} by {TASKS[name]}", "Log loss", "Change", "Gap", "Accuracy"],
            (
                (
                    method,
                    f"{losses[method].mean():.4f}",
                    mean_and_error(100 * (losses[method] / losses["ERM"] - 1), 2),
                    mean_and_error(gaps[method], 4),
                    f"{accuracies[method].mean():.1%}",
                )
                for method in losses
            ),
        )
        best = min(BASELINES, key=lambda method: losses[method].mean())
        own, rival = (
            max(gaps[each].mean(), RESOLUTION) / gaps["ERM"].mean() for each in (OWN, RIVAL)
        )
        shown = int((lows["ERM"] > 0).sum())
        ratios += [(own, rival)] * (2 * shown > len(results))
        summary.append(
            (
                name,
                best,
                mean_and_error(100 * (losses["FAMS, shared"] / losses[best] - 1), 2),
                mean_and_error(gaps["FAMS, shared"] - gaps[best], 4),
                f"{shown} of {len(results)}",
                f"{own:.2f}",
                f"{rival:.2f}",
                mean_and_error(100 * (losses[OWN] / losses[RIVAL] - 1), 2),
            )
        )
    header = ["Table", "Best baseline", "Shared: log loss", "Shared: gap", "ERM's gap is above 0"]
    print_table([*header, "Own: gap", "Calibrator: gap", "Own against the calibrator"], summary)
    if ratios:
        own, rival = np.exp(np.log(ratios).mean(axis=0))
        print(
            f"\nWhere ERM's gap is mostly above 0, the ratio is {own:.2f}; the rival's {rival:.2f}."
        )


def papers_shape(folder):
    """Real vectors in 200 groups of 75 to 400 rows. Labels are linear, and shifted by group."""
    rng, table = np.random.default_rng(0), table_of(folder, "rt_critics", None)
    groups = np.repeat(np.arange(200), rng.integers(75, 401, 200))
    X = scale(table.X.to_numpy(float)).astype(np.float32)
    scores = LogisticRegression(C=0.003).fit(X, table.y).decision_function(X)
    rows = rng.integers(len(X), size=len(groups))
    y = scores[rows] + rng.normal(0, 0.7, 200)[groups] > rng.logistic(size=len(groups))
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
            drawn = [
                mean + s * torch.randn_like(s) for (mean, _), s in zip(own, scales, strict=True)
            ]
            hidden = functional.linear(x, *drawn[:2])
            for layer in range(2, len(drawn), 2):
                hidden = functional.linear(functional.elu(hidden), *drawn[layer : layer + 2])
            loss += functional.binary_cross_entropy_with_logits(hidden[:, 0], labels) / 5
        for (mean, _), s, (centre, log_scale) in zip(own, scales, shared, strict=True):
            loss += 0.4 * ((mean - centre).square().sum() + (s - log_scale.exp()).square().sum())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


def speed(options):
    """Seconds to fit at the paper's shape. Its schedule is 80 rounds of 200 groups of 15 steps."""
    X, y, groups = papers_shape(options.data)
    models = [clone(ERM), wo.torch.FAMSClassifier()]
    jobs = [lambda each=each: each.fit(X, y, sensitive_features=groups) for each in models]
    plain, ours, published = best_seconds([*jobs, lambda: published_steps(X, y, 60)], 3)
    published *= 80 * 200 * 15 / 60
    rows = [("A plain network", plain), ("FAMS", ours), ("The published schedule", published)]
    print_table(
        [f"{len(y):,} rows", "Seconds", "Times FAMS's"],
        ((name, f"{each:,.1f}", f"{each / ours:,.2f}") for name, each in rows),
    )
    print(f"\nEpochs: {len(models[0].history_)} and {len(models[1].history_)}.")


def many_groups(options):
    """A default fit on 10,000 groups of 10 rows with 768 inputs. Run it alone, for its memory."""
    import resource

    rng = np.random.default_rng(0)
    X, groups = rng.standard_normal((100_000, 768), np.float32), np.arange(100_000) % 10_000
    y = X[:, :16].sum(axis=1) / 2 + rng.normal(size=10_000)[groups] > rng.logistic(size=len(X))
    start = time.perf_counter()
    model = wo.torch.FAMSClassifier().fit(X, y, sensitive_features=groups)
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    with tempfile.TemporaryDirectory() as folder:
        wo.save(model, path := Path(folder, "fams.model"))
        size = path.stat().st_size
    print(
        f"\n{seconds:.0f} s, {peak / 1e6:.2f} GB with the table, and a file of {size / 1e6:.1f} MB."
    )


def how_much_varies(options):
    """The default beside the paper's algorithm: adult by occupation, on a narrow network."""
    table = load(options.data, "adult", "occupation")
    paper = {"varies": "all", "upper_steps": 5, "lower_steps": 15, "rounds_per_epoch": 1}
    paper |= {"n_draws": 5, "group_batch_size": 50, "max_epochs": 300, "n_iter_no_change": 20}
    settings = {
        "The default": {},
        "The last layer": {"varies": 1},
        "Every weight, with gradient steps at both levels": paper,
        "The same, with Wasserstein and lambda 0.4": paper | {"divergence": "wasserstein"},
    }

    def row(name, changes):
        results = []
        for seed in range(options.first_seed, options.first_seed + options.splits):
            train, test = table.split(0.8, seed)
            model = wo.torch.FAMSClassifier(hidden_layers=(32, 16), random_state=seed, **changes)
            start = time.perf_counter()
            model.fit(train.X, train.y, sensitive_features=train.groups)
            seconds = time.perf_counter() - start
            odds = (model.predict_proba(test.X, sensitive_features=g) for g in (None, test.groups))
            results.append([*(log_loss(test.y, each) for each in odds), seconds])
        shared, own, seconds = np.transpose(results)
        return name, mean_and_error(shared, 4), mean_and_error(own, 4), f"{seconds.mean():.1f}"

    header = ["What varies", "Shared log loss", "With own posteriors", "Seconds"]
    print_table(header, (row(*each) for each in settings.items()))


if __name__ == "__main__":
    run(
        __doc__,
        [many_groups, speed, how_much_varies, real_tables],
        tables={"nargs": "+", "choices": TASKS, "default": list(TASKS)},
        splits={"type": int, "default": 5},
        first_seed={"type": int, "default": 10},
        cache={"type": Path, "help": "a folder in which to keep the texts' vectors"},
    )
