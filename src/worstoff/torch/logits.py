"""A classifier's outputs, whether it gives a logit for each class or one for the second of two."""

import torch
from torch import Tensor
from torch.nn import functional

from worstoff.arrays import Floats
from worstoff.errors import InputError
from worstoff.torch.devices import require_on_device


def as_logits(outputs: Tensor, y: Tensor | None = None) -> Tensor:
    """A column for each class, in at least single precision. `y` is checked against them."""
    if not isinstance(outputs, Tensor) or outputs.ndim > 2:
        got = f"shape {tuple(outputs.shape)}" if isinstance(outputs, Tensor) else type(outputs)
        raise InputError(f"The model must give a tensor of logits for each row, but gave {got}.")
    logits = outputs.to(torch.promote_types(outputs.dtype, torch.float32))
    logits = logits.reshape(-1, 1) if logits.ndim < 2 else logits
    logits = functional.pad(logits, (1, 0)) if logits.shape[1] == 1 else logits
    if y is not None:
        require_on_device(
            ((y >= 0) & (y < logits.shape[1])).all(),
            f"y must hold class codes from 0 to {logits.shape[1] - 1}, like the model's outputs.",
        )
    return logits


def log_losses(outputs: Tensor, y: Tensor) -> Tensor:
    y = y.reshape(-1).long()
    return functional.cross_entropy(as_logits(outputs, y), y, reduction="none")


def as_scores(logits: Floats) -> Floats:
    """Two classes need only their log odds."""
    return logits[:, 1] - logits[:, 0] if logits.shape[1] == 2 else logits
