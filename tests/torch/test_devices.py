"""A process of its own runs each job on the CPU and on a simulated device that lacks float64."""

import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import torch

import worstoff as wo
from worstoff.models.refitting import outputs_of

RNG = np.random.default_rng(0)
X, GROUPS, WEIGHTS = RNG.normal(size=(80, 3)), np.arange(80) % 2, RNG.uniform(1, 2, 80)
Y = (X[:, 0] > 0).astype(float)
MOVES = wo.Adversarial(0.1, "inf")
SMALL = {"hidden_layers": [4], "max_epochs": 2, "dropout": 0}
SETS = [wo.Groups(by_label=True), wo.CVaR(0.3), wo.Groups() & wo.CVaR(0.6), wo.MMDBall(0.1)]


def gradient(uncertainty, n_rows, device):
    criterion, codes = wo.torch.RobustLoss(uncertainty), torch.tensor(GROUPS[:n_rows]).to(device)
    context = {"y": Y[:n_rows].astype(int), "X": X[:n_rows], "sample_weight": WEIGHTS[:n_rows]}
    losses = torch.tensor(X[:n_rows, 0]).float().to(device).requires_grad_()
    for _ in range(3):
        criterion(losses, sensitive_features=codes, **context).backward()
    return losses.grad.tolist()


def probabilities(name, device):
    model = getattr(wo.torch, name)(**SMALL, device=device)
    model.fit(X, Y, WEIGHTS, sensitive_features=GROUPS)
    return outputs_of(model, X, GROUPS).probabilities


def after_a_warm_start_under_attack(device):
    options = {"perturbation": MOVES, "bounds": (np.full(3, -3.0), 3), "attack_steps": 1}
    model = wo.torch.RobustNetClassifier(**SMALL, **options, warm_start=True, device=device)
    return model.fit(X, Y).fit(X, Y).predict_attacked(X, Y, steps=2)


def attacks(device):
    torch.manual_seed(0)
    network, x = torch.nn.Linear(3, 2).to(device), torch.tensor(X).float().to(device)
    curve = wo.torch.robust_accuracy(network, X, Y, radii=[0.1], steps=2)
    moved = wo.torch.attack(network, x, Y, wo.Wasserstein(0.1), steps=2)
    return [curve.overall[-1].estimate, *moved.flatten().tolist()]


def wrong_code(device):
    with pytest.raises(wo.InputError, match="codes from 0") as raised:
        wo.torch.RobustLoss(wo.Classes())(torch.ones(1).to(device), y=torch.tensor([-1]).to(device))
    return len(str(raised.value))


JOBS = {
    **{f"{each}, {n} rows": partial(gradient, each, n) for each in SETS for n in (4, 40)},
    **{name: partial(probabilities, name) for name in wo.torch.__all__ if "Classifier" in name},
    **{job.__name__: job for job in (after_a_warm_start_under_attack, attacks, wrong_code)},
}


def test_a_device_without_float64_gives_the_cpus_results():
    done = subprocess.run([sys.executable, __file__], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines() == list(JOBS)


if __name__ == "__main__":
    from narrow_device import DEVICE, install

    libraries = install()
    for name, job in JOBS.items():
        np.testing.assert_allclose(job(DEVICE), job("cpu"), atol=1e-4, err_msg=name)
        print(name)
