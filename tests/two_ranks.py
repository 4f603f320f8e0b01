"""What each rank runs for test_distributed.py. The oracle is the same code in one process."""

import copy
import signal
import sys
import time
from datetime import timedelta
from pathlib import Path

import numpy as np
import torch
from torch import distributed
from torch.distributed import checkpoint
from torch.nn.parallel import DistributedDataParallel

import worstoff as wo
from worstoff.torch import GroupBalancedSampler, RobustLoss

N_ROWS, N_STEPS, PATIENCE = 24, 4, 60
CRITERIA = {
    "mean": (wo.Empirical(), {}),
    "tail": (wo.CVaR(0.2), {}),
    "tail with memory": (wo.CVaR(0.2), {"memory": 30}),
    "chi-square": (wo.ChiSquareBall(0.5), {}),
    "smoothed KL": (wo.KLBall(0.3), {"temperature": 0.1}),
    "MMD": (wo.MMDBall(0.1), {}),
    "groups": (wo.Groups(), {"step_size": 0.5}),
    "each batch's worst group": (wo.Groups(), {"step_size": None}),
    "groups by label": (wo.Groups(by_label=True), {"step_size": 0.5}),
    "classes": (wo.Classes(), {"step_size": 0.5, "adjustment": 1, "group_sizes": [90, 10]}),
    "capped groups": (wo.Groups() & wo.CVaR(0.5), {"step_size": 0.5}),
    "overlapping groups": (wo.Groups(overlapping=True), {"step_size": None}),
}
# The first rank's number of rows at each step, and how the groups are given.
LAYOUTS = {
    "even": ([12] * N_STEPS, "codes"),
    "unequal or empty": ([1, 0, 17, N_ROWS], "collated"),
    "sorted by group": ([12, 5, 0, 20], "names"),
    "sorted by label": ([12, 5, 0, 20], "table"),
    "weighted": ([3, 12, 0, 20], "codes"),
}


def batch_of(layout, step, rows):
    rng = np.random.default_rng(step)
    x, y = rng.normal(size=(N_ROWS, 3)), rng.integers(2, size=N_ROWS)
    codes, weights = rng.integers(2 + step, size=N_ROWS), rng.random(N_ROWS)
    weights[:3] = 0
    order = {"sorted by group": codes, "sorted by label": y}.get(layout, np.zeros(N_ROWS))
    x, y, codes = (each[order.argsort(kind="stable")][rows] for each in (x, y, codes))
    names = [["b", None, "01", "1", "a"][code] for code in codes]
    groups = {
        "codes": torch.tensor(codes),
        "collated": [torch.tensor(codes % 2), torch.tensor(codes // 2)],
        "names": names,
        "table": {"name": names, "is_odd": codes % 2 == 1},
    }[LAYOUTS[layout][1]]
    weights = torch.tensor(weights[rows]) if layout == "weighted" else None
    context = {"X": torch.tensor(x), "y": torch.tensor(y), "sample_weight": weights}
    return context | {"sensitive_features": groups}


def train(name, layout, rank=None, resumes_from=None, evaluates=False, **options):
    """Each step's value and gradient, and the last state. Without a rank, on the whole batch."""
    uncertainty, usual = CRITERIA[name]
    criterion = RobustLoss(uncertainty, **usual | options)
    torch.manual_seed(0)
    layer = network = torch.nn.Linear(3, 2).double()
    if rank is not None:
        network = DistributedDataParallel(layer, process_group=options.get("process_group"))
    optimizer, values, gradients = torch.optim.SGD(network.parameters(), 0.5), [], []
    for step, cut in enumerate(LAYOUTS[layout][0]):
        rows = {None: slice(None), 0: slice(cut), 1: slice(cut, None)}[rank]
        batch = batch_of(layout, step, rows)
        optimizer.zero_grad()
        outputs = network(batch["X"])
        losses = torch.nn.functional.cross_entropy(outputs, batch["y"], reduction="none")
        (value := criterion(losses, **batch)).backward()
        optimizer.step()
        values.append(value.item())
        gradients.append(layer.weight.grad.clone())
        if resumes_from:
            checkpoint.save(criterion.state_dict(), checkpoint_id=resumes_from / str(step))
            criterion = RobustLoss(uncertainty, **usual)
            checkpoint.load(state := criterion.state_dict(), checkpoint_id=resumes_from / str(step))
            criterion.load_state_dict(state)
        if evaluates:
            strangers = {"sensitive_features": ["new", "newer"], "y": [0, 1]}
            with torch.no_grad():
                criterion(torch.ones(2), **strangers)
            criterion.eval()(torch.ones(2, requires_grad=True), **strangers)
            criterion.train()
    return {"values": values, "gradients": gradients, "state": dict(criterion.state_dict())}


def failure_of(function, *arguments, **options):
    try:
        function(*arguments, **options)
    except (wo.InputError, RuntimeError) as error:
        return f"{type(error).__name__}: {error}"
    return "It did not fail."


def mistakes(rank):
    """Only the second rank makes them."""
    usual = {"losses": torch.ones(2), "sensitive_features": [0, 1]}
    calls = {
        "a mean": {"losses": torch.tensor(1.0)},
        "too few groups": {"sensitive_features": [0]},
        "no groups": {"sensitive_features": None},
        "weights on one rank": {"sample_weight": [1, 2]},
    }
    criterion = RobustLoss(wo.Groups())
    found = {
        name: failure_of(criterion, **usual | (call if rank else {}))
        for name, call in calls.items()
    }
    return found | {
        "no rows at all": failure_of(criterion, torch.ones(0)),
        "other rows to sample": failure_of(list, GroupBalancedSampler([0, 1, rank])),
    }


def overflow(rank):
    criterion = RobustLoss(wo.Groups())
    criterion(torch.tensor([1.0 + rank]), sensitive_features=[rank])
    before = copy.deepcopy(criterion.state_dict())
    value = criterion(torch.tensor([np.inf if rank else 1.0]), sensitive_features=[rank])
    return value.item(), before, criterion.state_dict()


def fitted_scores(seed):
    X = np.random.default_rng(seed).normal(size=(40 + 20 * seed, 2))
    model = wo.torch.RobustNetClassifier(hidden_layers=[4], max_epochs=2)
    return model.fit(X, X[:, 0] > 0).decision_function(X).tolist()


def two_epochs(seed):
    torch.manual_seed(seed)
    sampler = GroupBalancedSampler(np.arange(39) < 20)
    return len(sampler), list(sampler), list(sampler)


def main(rank, folder):
    distributed.init_process_group(
        "gloo", (folder / "store").as_uri(), timedelta(seconds=PATIENCE), world_size=2, rank=rank
    )
    found = {(name, each): train(name, each, rank) for name in CRITERIA for each in LAYOUTS}
    for name in "groups by label", "capped groups", "tail with memory":
        found[name, "resumed"] = train(name, "sorted by group", rank, resumes_from=folder / name)
        found[name, "evaluated"] = train(name, "sorted by group", rank, evaluates=rank == 0)

    alone = [distributed.new_group([each]) for each in range(2)]
    losses = torch.tensor([1.0, 2.0]) + 10 * rank
    found |= {
        "own group": RobustLoss(wo.Simplex(), process_group=alone[rank])(losses).item(),
        "not distributed": RobustLoss(wo.Simplex(), distributed=False)(losses).item(),
        "evaluation": RobustLoss(wo.Simplex()).eval()(losses).item(),
        "another's group": failure_of(RobustLoss, wo.Simplex(), process_group=alone[1 - rank]),
        "mistakes": mistakes(rank),
        "overflow": overflow(rank),
        "estimator": fitted_scores(rank),
        "epochs": two_epochs(seed=rank),
    }
    # Ranks that are numbered otherwise within their group than in the world.
    backwards = distributed.new_group([1, 0], sort_ranks=False)
    found["backwards"] = train("tail with memory", "weighted", 1 - rank, process_group=backwards)

    distributed.barrier()
    if rank == 0:
        start = time.monotonic()
        found["bereft"] = failure_of(RobustLoss(wo.Groups()), losses, sensitive_features=[0, 1])
        found["waited"] = time.monotonic() - start
    torch.save(found, folder / f"{rank}.pt")
    if rank == 1:
        signal.raise_signal(signal.SIGKILL)
    distributed.destroy_process_group()


if __name__ == "__main__":
    main(int(sys.argv[1]), Path(sys.argv[2]))
