"""Runs a workload on strided inputs, and tells from the values alone which launches went wrong."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple
from unittest import mock

import torch
from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITFunction
from workloads import Workload

Layout = Callable[[torch.Tensor], torch.Tensor]


def _placed(x: torch.Tensor, order: Sequence[int], widen: int = 1) -> torch.Tensor:
    """With its axes in this order, amid other values, so that a kernel that strays cannot fault."""
    strides, step = [0] * x.ndim, 1
    for axis in reversed(order):
        strides[axis] = step
        step *= x.shape[axis] * (widen if axis == order[-1] else 1)
    margin = -(-4 * max(step, 4096) // 256) * 256
    buffer = x.flatten()[torch.randint(x.numel(), (3 * margin,), device=x.device)]
    return buffer.as_strided(x.shape, strides, margin).copy_(x)


def _swapped(x: torch.Tensor, axis: int) -> torch.Tensor:
    order = list(range(x.ndim))
    if x.ndim >= -axis:
        order[axis], order[axis + 1] = order[axis + 1], order[axis]
    return _placed(x, order)


def _broadcast(x: torch.Tensor) -> torch.Tensor:
    dense = _placed(x, range(x.ndim))
    return dense[..., :1].expand(x.shape) if x.ndim else dense


LAYOUTS: dict[str, Layout] = {
    "third of a fused row": lambda x: _placed(x, range(x.ndim), widen=3),
    "last axes swapped": lambda x: _swapped(x, -2),
    "outer axes swapped": lambda x: _swapped(x, -3),
    "broadcast": _broadcast,
}


def dense(x: torch.Tensor) -> torch.Tensor:
    return x.detach().clone(memory_format=torch.contiguous_format)


def keep_two_configs() -> None:
    """The first and the last of each autotuner's, since compiling them all takes an hour."""
    prune = Autotuner.prune_configs

    def first_and_last(self: Any, kwargs: Any) -> list[Any]:
        configs: list[Any] = prune(self, kwargs)
        return configs[:: max(len(configs) - 1, 1)]

    Autotuner.prune_configs = first_and_last


@contextmanager
def zeroing_fresh_tensors() -> Iterator[None]:
    """So that two runs can be compared where neither writes."""
    with ExitStack() as patches:
        for owner, name, replacement in (
            (torch.Tensor, "new_empty", torch.Tensor.new_zeros),
            (torch, "empty", torch.zeros),
            (torch, "empty_like", torch.zeros_like),
        ):
            patches.enter_context(mock.patch.object(owner, name, replacement))
        yield


class _Relaid(torch.autograd.Function):
    """Hands a tensor on in a chosen layout, and as no leaf, so that it may be written."""

    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, layout: Layout) -> torch.Tensor:
        return layout(x).detach()

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        return gradient, None


def forward_and_backward(workload: Workload, layout_of: Callable[[int], Layout]) -> None:
    """The layout of input i is layout_of(i), and that of the incoming gradients layout_of(-1)."""
    torch.manual_seed(0)
    inputs = [
        _Relaid.apply(x.detach().requires_grad_(x.is_floating_point()), layout_of(index))
        for index, x in enumerate(workload.inputs)
    ]
    result = workload.function(*inputs)
    outputs = [
        each for each in (result if isinstance(result, tuple) else [result]) if each is not None
    ]
    torch.manual_seed(1)
    gradients = [dense(torch.randn(each.shape, device="cuda").to(each.dtype)) for each in outputs]
    torch.autograd.backward(
        outputs, [layout_of(-1)(each) if each.ndim else each for each in gradients]
    )
    torch.cuda.synchronize()


class Launch(NamedTuple):
    kernel: str
    tensors: dict[str, torch.Tensor]


@contextmanager
def after_each_launch(observe: Callable[[Launch], None]) -> Iterator[None]:
    run = JITFunction.run

    def observed(self: Any, *args: Any, **kwargs: Any) -> Any:
        result = run(self, *args, **kwargs)
        named = {**dict(zip(self.arg_names, args, strict=False)), **kwargs}
        if not kwargs["warmup"]:
            tensors = {key: each for key, each in named.items() if isinstance(each, torch.Tensor)}
            observe(Launch(self.__name__, tensors))
        return result

    with mock.patch.object(JITFunction, "run", observed):
        yield


class Diverged(Exception):
    """The library took another path for this layout, so that there is nothing to compare with."""


def _differs(got: torch.Tensor, expected: torch.Tensor) -> bool:
    got, expected = got.double().nan_to_num(), expected.double().nan_to_num()
    return bool(((got - expected).abs() > 0.02 * expected.abs().max()).any())


def trial(
    workload: Workload, layout: Layout, which: set[int], tell: Callable[[str, bool], None]
) -> None:
    """Calls tell(kernel, is_wrong) after each launch, and mends its results for the next."""
    expected: list[Launch] = []

    def record(launch: Launch) -> None:
        expected.append(Launch(launch.kernel, {k: dense(x) for k, x in launch.tensors.items()}))

    def compare(launch: Launch) -> None:
        right = expected.pop(0) if expected else None
        if right is None or right.kernel != launch.kernel:
            raise Diverged
        pairs = [(x.data, right.tensors[key].view(x.shape)) for key, x in launch.tensors.items()]
        wrong = [(x, values) for x, values in pairs if _differs(x, values)]
        tell(launch.kernel, bool(wrong))
        for x, values in wrong:
            once = tuple(slice(0, 1 if stride == 0 else None) for stride in x.stride())
            x[once] = values[once]

    with zeroing_fresh_tensors():
        with after_each_launch(record):
            forward_and_backward(
                workload, lambda i: (lambda x: dense(layout(x))) if i in which else dense
            )
        with after_each_launch(compare), mock.patch.object(torch.Tensor, "contiguous", lambda x: x):
            forward_and_backward(workload, lambda i: layout if i in which else dense)
