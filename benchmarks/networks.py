"""RobustLoss's cost, a spurious correlation, and adversarial training on 5,000 MNIST digits."""

import sys
from functools import cache, partial

import numpy as np
import torch
from torch.nn import functional

import worstoff as wo
from benchmarks.figures import Figure, above, at_least, at_most, code, mean
from benchmarks.harness import ROOT

sys.path.insert(0, str(ROOT / "examples"))
import adversarial_digits
import coloured_digits
import digits

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
AIMS = {
    "Plain": (wo.Empirical(), None),
    "Adversarial": (wo.Empirical(), adversarial_digits.ATTACK),
    "Adversarial, with `Classes()`": (wo.Classes(), adversarial_digits.ATTACK),
}
FOLDS = 5


def images(bench):
    """The quick mode takes scikit-learn's small digits."""
    return None if bench.size(False, quick=True) else bench.data / "mnist_5k.parquet"


def step_cost(bench):
    """A training step on 256 images, as a multiple of the step with a plain mean."""
    (X, y), _ = digits.load(bench.data / "mnist_5k.parquet")
    x, y = (torch.as_tensor(each[:256], device=DEVICE) for each in (X, y))
    groups = torch.arange(256, device=DEVICE) % 8
    sets = [wo.Groups(), wo.Groups(by_label=True), wo.Classes(), wo.CVaR(0.2), wo.ChiSquareBall(1)]
    on_device = {code(each): wo.torch.RobustLoss(each) for each in sets}
    on_device["`CVaR(0.2)`, with `memory=4096`"] = wo.torch.RobustLoss(wo.CVaR(0.2), memory=4096)
    sets = [wo.KLBall(0.3), wo.Groups() & wo.CVaR(0.3), wo.DivergenceBall("hellinger")]
    criteria = on_device | {code(each): wo.torch.RobustLoss(each) for each in sets}
    network = digits.convolutional(X[0], 10).to(DEVICE)
    # The rate is zero, so that every criterion meets the same losses.
    optimizer = torch.optim.AdamW(network.parameters(), lr=0)

    def steps(criterion):
        for _ in range(5):
            losses = functional.cross_entropy(network(x), y, reduction="none")
            optimizer.zero_grad()
            criterion(losses, sensitive_features=groups, y=y).backward()
            optimizer.step()
        losses[0].item()  # Wait for a GPU.

    jobs = [
        partial(steps, each) for each in (lambda losses, **_: losses.mean(), *criteria.values())
    ]
    plain, *robust = bench.seconds(*jobs, repeats=bench.size(30, quick=4))
    for name, seconds in zip(criteria, robust, strict=True):
        yield {
            "Criterion": name,
            f"Milliseconds on the {DEVICE.upper()}": Figure(200 * seconds),
            "Ratio": Figure(seconds / plain, target=at_most(1.1) if name in on_device else None),
        }


def small_batches(bench):
    """The mean of CVaR(0.05) over batches of 16 exponential losses. The truth is 3.996."""
    losses = torch.empty(4000, 16).exponential_(generator=torch.Generator().manual_seed(0))

    def risk(memory):
        criterion = wo.torch.RobustLoss(wo.CVaR(0.05), memory=memory)
        return Figure(np.mean([criterion(batch).item() for batch in losses][500:]))

    yield {f"`memory={each}`": risk(each) for each in (0, 256, 4096)}


def coloured(bench):
    """Test error in percent, where colour gave the label away in 95% of the training images."""

    def errors(result):
        cells = result.measurements.model["cell_error"]
        return 100 * cells.estimate.max(), 100 * cells.overall.estimate

    seeds = range(bench.size(2 * FOLDS, quick=2))
    audits = [coloured_digits.compare(images(bench), seed) for seed in seeds]
    found = {name: np.transpose([errors(each[name]) for each in audits]) for name in audits[0]}
    for name, (worst, average) in found.items():
        yield {
            "Training": name,
            "Worst colour and label": mean(worst, ".1f"),
            "Average": mean(average, ".1f"),
        }
    plain, balanced, robust = (worst for worst, _ in found.values())
    yield {
        "Group DRO's worst, over plain's": Figure(
            robust.mean() / plain.mean(), target=at_most(0.5)
        ),
        "Less that of balanced batches": mean(robust - balanced, ".1f", at_most(0)),
    }


@cache
def attacked(path, aim, seed, epochs):
    """A model, its test rows, and which it gets right without and under our attack."""
    training, (X, y) = digits.load(path, seed)
    model = adversarial_digits.train(*training, *AIMS[aim], seed, epochs)
    under_attack = model.predict_attacked(X, y, adversarial_digits.ATTACK)
    return model, X, y, model.predict(X) == y, under_attack == y


def folds(bench, aim):
    n_folds, epochs = bench.size((2 * FOLDS, 20), quick=(2, 3))
    return [attacked(images(bench), aim, seed, epochs) for seed in range(n_folds)]


def percent(rights, target=None):
    return mean([100 * each.mean() for each in rights], ".1f", target)


def adversarial(bench):
    """Cross-validated accuracy in percent, at radius 0.1. An attack is 50 steps from 3 starts."""

    def worst_class(rights, labels):
        right, y = np.concatenate(rights), np.concatenate(labels)
        return 100 * (np.bincount(y, right) / np.bincount(y)).min()

    pooled = []
    for aim, (_, attack) in AIMS.items():
        _, _, labels, clean, robust = zip(*folds(bench, aim), strict=True)
        whole = [slice(start, start + FOLDS) for start in range(0, len(labels), FOLDS)]
        pooled.append([worst_class(robust[each], labels[each]) for each in whole])
        by_fold = [worst_class([right], [y]) for right, y in zip(robust, labels, strict=True)]
        yield {
            "Training": aim,
            "Clean": percent(clean),
            "Under attack": percent(robust, attack and at_least(92)),
            "Worst class, in each cross-validation": " and ".join(f"{n:.1f}" for n in pooled[-1]),
            "Worst class of one fold": mean(by_fold, ".1f"),
        }
    gain = np.mean(pooled[-1]) - np.mean(pooled[-2])
    yield {"The worst class's gain from `Classes()`": Figure(gain, ".1f", above(0))}


def against_foolbox(bench):
    """The same models' accuracy under our attack, and under Foolbox's PGD with as many steps."""
    foolbox = bench.peer("foolbox")

    def survivors(model, X, y, clean, _):
        peer, right = foolbox.PyTorchModel(model.network_, (0, 1), "cpu"), clean.copy()
        attack = foolbox.attacks.LinfPGD(rel_stepsize=0.1, steps=50)
        for _ in range(3):
            if right.any():
                rows = torch.as_tensor(X[right]), torch.as_tensor(y[right])
                right[right] = ~attack(peer, *rows, epsilons=0.1)[2].numpy()
        return right

    for aim in AIMS:
        theirs = percent([survivors(*each) for each in folds(bench, aim)])
        ours = percent([each[-1] for each in folds(bench, aim)], at_most(theirs.value))
        yield {"Training": aim, "Under our attack": ours, "Under Foolbox's": theirs}


PARTS = [step_cost, small_batches, coloured, adversarial, against_foolbox]
