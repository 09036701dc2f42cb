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


def _nested(kernel: Any) -> list[Any]:
    """The autotuners and heuristics from the outermost on, and last what triton.jit made."""
    nested = [kernel]
    while not inspect.isfunction(nested[-1].fn):
        nested.append(nested[-1].fn)
    return nested


def unwrap(kernel: Any) -> Unwrapped:
    *wrappers, inner = _nested(kernel)
    layers = []
    zeroed: set[str] = set()
    for wrapper in wrappers:
        configs: list[dict[str, Any]] = []
        for config in getattr(wrapper, "configs", ()):
            if config.all_kwargs() not in configs:
                configs.append(config.all_kwargs())
        layers.append(Layer(configs or [{}], getattr(wrapper, "values", {})))
        zeroed.update(getattr(wrapper, "reset_to_zero", ()))
    return Unwrapped(layers, inner, frozenset(zeroed))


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
    own = ("reset_to_zero", "restore_value", "user_defined_pre_hook")
    return any(
        any(getattr(wrapper, each, None) for each in own)
        or any(each.pre_hook for each in getattr(wrapper, "configs", ()))
        for wrapper in _nested(kernel)[:-1]
    )


def innermost(kernel: Any) -> Any:
    return _nested(kernel)[-1]
