"""Adversarial training: every pixel may move by a tenth of its range.

Run it as `python examples/adversarial_digits.py [mnist.parquet]`. It writes attack.png.
"""

import sys

import digits
import torch

import worstoff as wo

ATTACK = wo.Adversarial(0.1, "inf")


def train(X, y, uncertainty, perturbation, seed=0, epochs=20):
    torch.manual_seed(seed)
    model = wo.torch.RobustNetClassifier(
        digits.convolutional(X[0], 10),
        uncertainty,
        perturbation=perturbation,
        bounds=(0, 1),
        attack_steps=3,
        augment=digits.jitter,
        learning_rate=0.003,
        batch_size=50,
        max_epochs=epochs,
        early_stopping=False,
        random_state=seed,
    )
    return model.fit(X, y)


if __name__ == "__main__":
    training, testing = digits.load(*sys.argv[1:2])
    plain, robust = (
        wo.torch.robust_accuracy(train(*training, *aim), *testing, radii=[0.05, 0.1, 0.15, 0.2])
        for aim in [(wo.Empirical(), None), (wo.Classes(), ATTACK)]
    )
    print("Plain training:", plain, "\nFor the worst class under attack:", robust, sep="\n")
    robust.plot(baseline=plain).savefig("attack.png", dpi=120)
