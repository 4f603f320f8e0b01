"""A spurious correlation: in training, a digit's colour nearly always gives its label away.

Run it as `python examples/coloured_digits.py [mnist.parquet]`. The loop is an ordinary one. The
robust run differs only in its sampler and its criterion.
"""

import sys

import digits
import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import worstoff as wo


def train(X, y, colour, criterion, sampler, epochs):
    network = digits.convolutional(X[0], 2)
    rows = TensorDataset(*map(torch.as_tensor, (X, y, colour)))
    batches = DataLoader(rows, batch_size=64, shuffle=sampler is None, sampler=sampler)
    optimizer = torch.optim.AdamW(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, epochs * len(batches))
    for _ in range(epochs):
        for images, labels, colours in batches:
            logits = network(digits.jitter(images))
            losses = nn.functional.cross_entropy(logits, labels, reduction="none")
            optimizer.zero_grad()
            criterion(losses, sensitive_features=colours, y=labels).backward()
            optimizer.step()
            schedule.step()
    return network.eval()


def compare(path=None, seed=0, epochs=20):
    """Each method's audit on test images whose colour is random."""
    rng, (training, testing) = np.random.default_rng(seed), digits.load(path, seed)
    X, y, colour = digits.coloured(*training, agreement=0.95, rng=rng)
    X_test, y_test, colour_test = digits.coloured(*testing, agreement=0.5, rng=rng)
    balanced = wo.torch.GroupBalancedSampler(colour, y)
    sizes = np.bincount(2 * colour + y).reshape(2, 2)
    methods = {
        "Plain": (wo.torch.RobustLoss(wo.Empirical()), None),
        "Balanced batches": (wo.torch.RobustLoss(wo.Empirical()), balanced),
        "Group DRO": (
            wo.torch.RobustLoss(wo.Groups(by_label=True), adjustment=1, group_sizes=sizes),
            balanced,
        ),
    }
    audits = {}
    for name, (criterion, sampler) in methods.items():
        torch.manual_seed(seed)
        network = train(X, y, colour, criterion, sampler, epochs)
        decided = network(torch.as_tensor(X_test)).argmax(1).numpy()
        audits[name] = wo.audit(y_test, y_pred=decided, sensitive_features=colour_test)
    return audits


if __name__ == "__main__":
    audits = compare(*sys.argv[1:2])
    for name, result in audits.items():
        worst, average = result.worst_group("cell_error"), result.overall["error"]
        print(
            f"{name}: the error is {average.estimate:.1%} on average, and {worst.estimate:.1%} "
            f"({worst.low:.1%} to {worst.high:.1%}) for the worst colour and label."
        )
