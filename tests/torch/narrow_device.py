"""A simulated accelerator with the limits of Apple's MPS.

It has no float64, not even as the target of a copy from it, and no `_assert_async`. Its tensors
wrap those of the CPU, and like any device's they do not mix with them.
"""

from functools import partial

import torch
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

DEVICE = "narrowgpu:0"
aten = torch.ops.aten
COPIES = {aten._to_copy, aten.copy_, aten._copy_from}
TAKE_HOST_INDICES = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}


class Narrow(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, inner):
        layout = inner.shape, inner.stride(), inner.storage_offset()
        tensor = cls._make_wrapper_subclass(cls, *layout, dtype=inner.dtype, device=DEVICE)
        tensor.inner = inner
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operation, _, args=(), kwargs=None):
        found = run(operation, *args, **kwargs or {})
        if torch.Tag.inplace_view in operation.tags:  # The wrapper's shape must change too.
            return return_and_correct_aliasing(operation, args, kwargs or {}, found)
        return found

    def numpy(self, force):
        return self.detach().cpu().numpy()

    def tolist(self):
        return self.inner.tolist()

    def __deepcopy__(self, memo):
        twin = self.detach().clone()
        is_parameter = isinstance(self, torch.nn.Parameter)
        return torch.nn.Parameter(twin, self.requires_grad) if is_parameter else twin


class HostGenerator(torch.Generator):
    def __new__(cls, device="cpu"):
        return torch._C.Generator()


def run(operation, *args, **kwargs):
    name, given = operation.overloadpacket, tree_leaves((args, kwargs))
    if name == aten._assert_async:
        raise NotImplementedError("This device has no _assert_async.")
    hosts = [each for each in given if type(each) is torch.Tensor and each.ndim]
    if hosts and name not in COPIES | TAKE_HOST_INDICES:
        raise RuntimeError(f"{operation} got tensors on two devices.")
    if name == aten._copy_from:
        return run(aten.copy_.default, args[1], args[0])
    stays = kwargs.get("device", torch.device(DEVICE)).type != "cpu"
    args, kwargs = tree_map_only(Narrow, lambda each: each.inner, (args, kwargs))
    args, kwargs = tree_map_only(torch.device, lambda _: torch.device("cpu"), (args, kwargs))
    found = operation(*args, **kwargs)
    if any(getattr(each, "dtype", None) == torch.float64 for each in tree_leaves(found)):
        raise TypeError(f"{operation} asked this device for float64.")
    same = {id(getattr(each, "inner", each)): each for each in given}
    wrap = Narrow if stays else torch.Tensor.clone
    return tree_map_only(
        torch.Tensor, lambda new: same[id(new)] if id(new) in same else wrap(new), found
    )


def install():
    """It changes torch for the rest of the process, and works while what it returns is kept."""
    _setup_privateuseone_for_python_backend("narrowgpu")
    torch.narrowgpu.get_rng_state = lambda _: torch.get_rng_state()
    torch.narrowgpu.set_rng_state = lambda state, _: torch.set_rng_state(state)
    torch.Generator = HostGenerator
    basics, others = torch.library.Library("aten", "IMPL"), torch.library.Library("_", "IMPL")
    for each in aten.empty.memory_format, aten.empty_strided.default, aten._copy_from.default:
        basics.impl(each, partial(run, each), "PrivateUse1")
    others.fallback(run, "PrivateUse1")
    return basics, others
