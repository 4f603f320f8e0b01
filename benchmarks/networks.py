"""RobustLoss's cost, a spurious correlation, and adversarial training on 5,000 MNIST digits."""

import sys
from pathlib import Path

import numpy as np
import torch
from tables import best_seconds, mean_and_error, print_table, run
from torch.nn import functional

import worstoff as wo

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
import adversarial_digits
import coloured_digits
import digits

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def step_cost(options):
    """A training step on 256 images, as a multiple of the step with a plain mean."""
    (X, y), _ = digits.load(options.data / "mnist_5k.parquet")
    x, y = (torch.as_tensor(each[:256], device=DEVICE) for each in (X, y))
    groups = torch.arange(256, device=DEVICE) % 8
    sets = [wo.Groups(), wo.Groups(by_label=True), wo.Classes(), wo.CVaR(0.2), wo.ChiSquareBall(1)]
    sets += [wo.KLBall(0.3), wo.Groups() & wo.CVaR(0.3), wo.DivergenceBall("hellinger")]
    criteria = {"mean": lambda losses, **_: losses.mean()}
    criteria |= {f"`{each!r}`": wo.torch.RobustLoss(each) for each in sets}
    criteria["`CVaR(0.2)`, with `memory=4096`"] = wo.torch.RobustLoss(wo.CVaR(0.2), memory=4096)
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

    seconds = best_seconds([lambda each=each: steps(each) for each in criteria.values()], 30)
    rows = zip(criteria, seconds, strict=True)
    print_table(
        ["Criterion", f"Milliseconds on the {DEVICE}", "Ratio"],
        ((name, f"{200 * each:.2f}", f"{each / seconds[0]:.3f}") for name, each in rows),
    )


def small_batches(options):
    """The mean of CVaR(0.05) over batches of 16 exponential losses. The truth is 3.996."""
    losses = torch.empty(4000, 16).exponential_(generator=torch.Generator().manual_seed(0))

    def row(memory):
        criterion = wo.torch.RobustLoss(wo.CVaR(0.05), memory=memory)
        return memory, f"{np.mean([criterion(batch).item() for batch in losses][500:]):.2f}"

    print_table(["Memory", "Risk"], map(row, [0, 256, 4096]))


def coloured(options):
    """Test error in percent, where colour gave the label away in 95% of the training images."""

    def errors(result):
        cells = result.measurements.model["cell_error"]
        return 100 * cells.estimate.max(), 100 * cells.overall.estimate

    path = options.data / "mnist_5k.parquet"
    audits = [coloured_digits.compare(path, seed) for seed in _seeds(options, 10)]
    found = {name: np.array([errors(each[name]) for each in audits]).T for name in audits[0]}
    rival = found["Balanced batches"][0]
    print_table(
        ["Training", "Worst colour and label", "Average", "Worst, less that of balanced batches"],
        (
            (name, *(mean_and_error(each, 1) for each in (worst, average, worst - rival)))
            for name, (worst, average) in found.items()
        ),
    )


def adversarial(options):
    """Cross-validated accuracy in percent, at radius 0.1. An attack is 50 steps from 3 starts."""
    import foolbox

    def survivors(seed, uncertainty, moves):
        training, (X, y) = digits.load(options.data / "mnist_5k.parquet", seed)
        model = adversarial_digits.train(*training, uncertainty, moves, seed)
        clean = model.predict(X) == y
        ours = model.predict_attacked(X, y, adversarial_digits.ATTACK) == y
        peer, theirs = foolbox.PyTorchModel(model.network_, (0, 1), "cpu"), clean.copy()
        for _ in range(3):
            rows = torch.as_tensor(X[theirs]), torch.as_tensor(y[theirs])
            attack = foolbox.attacks.LinfPGD(rel_stepsize=0.1, steps=50)
            theirs[theirs] = ~attack(peer, *rows, epsilons=0.1)[2].numpy()
        margins.append(theirs.sum() - ours.sum())
        return clean, ours, theirs, y

    def worst_class(right, y):
        return 100 * (np.bincount(y.ravel(), right.ravel()) / np.bincount(y.ravel())).min()

    def row(name, aim):
        *rights, y = np.stack([survivors(seed, *aim) for seed in _seeds(options, 10)], axis=1)
        folds = list(zip(rights[1], y, strict=True))
        whole = zip(rights[1].reshape(-1, 5000), y.reshape(-1, 5000), strict=True)
        return (
            name,
            *(mean_and_error(100 * each.mean(axis=1), 1) for each in rights),
            " and ".join(f"{worst_class(*each):.1f}" for each in whole),
            mean_and_error([worst_class(*each) for each in folds], 1),
        )

    aims = {
        "Plain": (wo.Empirical(), None),
        "Adversarial": (wo.Empirical(), adversarial_digits.ATTACK),
        "Adversarial, with `Classes()`": (wo.Classes(), adversarial_digits.ATTACK),
    }
    header, margins = ["Training", "Clean", "Our attack", "Foolbox's PGD", "Worst class"], []
    print_table([*header, "Worst class of a fold"], (row(*each) for each in aims.items()))
    print(
        f"\nThe rows that only one attack fooled, ours less theirs, by model: {np.array(margins)}"
    )


def _seeds(options, usual):
    return range(options.first_seed, options.first_seed + (options.seeds or usual))


if __name__ == "__main__":
    run(
        __doc__,
        [step_cost, small_batches, coloured, adversarial],
        seeds={"type": int, "help": "a multiple of 5"},
        first_seed={"type": int, "default": 0},
    )
