"""Where tensors live, and leaving a user's module and random numbers as they were."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from worstoff.data.containers import on_host as on_host
from worstoff.errors import InputError


def choose_device(name: Any) -> torch.device:
    """ "auto" is a CUDA GPU if there is one."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise InputError(
            f"device={name!r} cannot be used here ({str(error).splitlines()[0]}). Use 'cpu'."
        ) from error


def widest_float(device: torch.device) -> torch.dtype:
    return torch.float32 if device.type == "mps" else torch.float64


def require_on_device(condition: Tensor, message: str) -> None:
    """On a GPU, or in a compiled graph, the check runs there and the host does not wait for it."""
    if torch.compiler.is_compiling() or not condition.is_cpu:
        torch._assert_async(condition, message)
    elif not condition:
        raise InputError(message)


@contextmanager
def evaluating(model: Any) -> Iterator[None]:
    """Evaluation mode. Each part then gets its own mode back, since some may have been frozen."""
    model = getattr(model, "__self__", model)
    parts = list(model.modules()) if isinstance(model, nn.Module) else []
    modes, had_cudnn = [part.training for part in parts], torch.backends.cudnn.enabled
    try:
        if parts:
            model.eval()
        # cuDNN's recurrent layers have no gradient in this mode.
        if any(isinstance(part, nn.RNNBase) for part in parts):
            torch.backends.cudnn.enabled = False
        yield
    finally:
        if torch.backends.cudnn.enabled != had_cudnn:
            torch.backends.cudnn.enabled = had_cudnn
        for part, was_training in zip(parts, modes, strict=True):
            part.training = was_training


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Random numbers from this seed, after which the user's own go on where they were."""
    is_cpu = device.type == "cpu"
    with torch.random.fork_rng([] if is_cpu else [device], device_type=device.type):
        (torch.default_generator.manual_seed if is_cpu else torch.manual_seed)(seed)
        yield
