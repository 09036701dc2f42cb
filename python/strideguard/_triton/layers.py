"""What triton.autotune and triton.heuristics add to a call on its way to the kernel."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple


class Layer(NamedTuple):
    """As plain data, which torch.compile can read."""

    configs: list[dict[str, Any]]  # Each distinct set of keywords that an autotuner may add.
    heuristics: dict[str, Callable[[dict[str, Any]], Any]]


class Unwrapped(NamedTuple):
    layers: list[Layer]  # The outermost first.
    kernel: Any  # What triton.jit made.
    zeroed: frozenset[str]  # The tensors that an autotuner itself writes.


def unwrap(kernel: Any) -> Unwrapped:
    layers = []
    zeroed: set[str] = set()
    while not inspect.isfunction(kernel.fn):
        configs: list[dict[str, Any]] = []
        for config in getattr(kernel, "configs", ()):
            if config.all_kwargs() not in configs:
                configs.append(config.all_kwargs())
        layers.append(Layer(configs or [{}], getattr(kernel, "values", {})))
        zeroed.update(getattr(kernel, "reset_to_zero", ()))
        kernel = kernel.fn
    return Unwrapped(layers, kernel, frozenset(zeroed))


def additions(layers: Sequence[Layer], named: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The keywords that the layers add to these arguments, for each choice of configs."""
    added: list[dict[str, Any]] = [{}]
    for layer in layers:
        added = [{**so_far, **config} for so_far in added for config in layer.configs]
        for so_far in added:
            for name, heuristic in layer.heuristics.items():
                so_far[name] = heuristic({**named, **so_far})
    return added


def has_hooks(kernel: Any) -> bool:
    """Whether an autotuner may touch tensors before the kernel runs."""
    while not inspect.isfunction(kernel.fn):
        own = ("reset_to_zero", "restore_value", "user_defined_pre_hook")
        configs = getattr(kernel, "configs", ())
        if any(getattr(kernel, each, None) for each in own) or any(
            each.pre_hook for each in configs
        ):
            return True
        kernel = kernel.fn
    return False


def innermost(kernel: Any) -> Any:
    """What triton.jit made."""
    while not inspect.isfunction(kernel.fn):
        kernel = kernel.fn
    return kernel
