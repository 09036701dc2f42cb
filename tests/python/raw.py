"""Functions that treat a tensor as a kernel does: as memory, unseen by autograd."""

import strideguard as sg
import torch


def transposed(x):
    return x.mT.contiguous().mT


def _within(x, shape, index):
    return x.new_zeros(shape)[index].copy_(x)


LAYOUTS = {
    "transposed": transposed,
    "padded": lambda x: _within(x, (len(x), x.shape[1] + 4), (slice(None), slice(x.shape[1]))),
    "stepped": lambda x: _within(x, (len(x), 2 * x.shape[1]), (slice(None), slice(0, None, 2))),
    "broadcast": lambda x: x[0].expand_as(x),
    "misaligned": lambda x: x.new_zeros(x.numel() + 1)[1:].view_as(x).copy_(x),
}
WRITABLE_LAYOUTS = [each for each in LAYOUTS if each != "broadcast"]


def copying(function, **declarations):
    return sg.guard(function, policy="copy", **declarations)


def memory_of(x):
    """All the elements of its storage, with a version of their own and no lazy bit."""
    return torch.empty(0, dtype=x.dtype, device=x.device).set_(x.untyped_storage())


def _flat_view(x):
    return memory_of(x)[x.storage_offset() :][: x.numel()].view(x.shape)


def flat(x):
    """It is wrong unless the tensor is contiguous."""
    return _flat_view(x).clone()


def ramp(x):
    return torch.arange(1, x.numel() + 1, device=x.device).view(x.shape)


def add_ramp(x):
    _flat_view(x).add_(ramp(x))
    return x
