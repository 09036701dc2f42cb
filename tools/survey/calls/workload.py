"""What a library's file is written with: one call of a function, and makers of its inputs."""

import inspect
from collections.abc import Callable, Collection
from typing import Any

import torch


class Workload:
    """A function of tensors, and their values on the host. Its parameters give them names.

    `distinct` names the inputs that mean nothing if their values repeat, such as the indices of a
    scatter, whose writes would race. They are never broadcast.
    """

    def __init__(
        self, function: Callable[..., Any], *inputs: torch.Tensor, distinct: Collection[str] = ()
    ) -> None:
        self.function = function
        self.inputs = dict(zip(inspect.signature(function).parameters, inputs, strict=True))
        self.distinct = distinct


def with_backward(forward: Workload, gradient: torch.Tensor) -> Workload:
    """The call and then its backward pass, whose incoming gradient is one more input."""

    def both(*tensors: torch.Tensor) -> Any:
        inputs = [x.detach().requires_grad_(x.is_floating_point()) for x in tensors[:-1]]
        result = forward.function(*inputs)
        leaves = [x for x in inputs if x.requires_grad]
        return result, torch.autograd.grad(result, leaves, tensors[-1], allow_unused=True)

    workload = Workload(forward.function, *forward.inputs.values(), distinct=forward.distinct)
    workload.function = both
    workload.inputs["gradient"] = gradient
    return workload


def normal(*shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return torch.randn(shape).to(dtype)


def half(*shape: int) -> torch.Tensor:
    return normal(*shape, dtype=torch.float16)


def positive(*shape: int) -> torch.Tensor:
    return torch.rand(shape) + 0.5


def below(end: int, *shape: int, dtype: torch.dtype = torch.int64) -> torch.Tensor:
    return torch.randint(end, shape, dtype=dtype)


def distinct_below(end: int, *shape: int, dtype: torch.dtype = torch.int64) -> torch.Tensor:
    """Integers that do not repeat along the last axis."""
    return torch.rand(*shape[:-1], end).argsort()[..., : shape[-1]].contiguous().to(dtype)


def mask(*shape: int, share: float = 0.5) -> torch.Tensor:
    return torch.rand(shape) < share
