"""What triton.autotune and triton.heuristics add to a call on its way to the kernel."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import FunctionType
from typing import Any, NamedTuple

from triton.runtime import Autotuner, Heuristics

from ... import _core, _slower


class Layer(NamedTuple):
    """As plain data, which torch.compile can read."""

    configs: list[dict[str, Any]]  # Each distinct set of keywords that an autotuner may add.
    heuristics: dict[str, Callable[[dict[str, Any]], Any]]


class Unwrapped(NamedTuple):
    layers: list[Layer]  # The outermost first.
    kernel: Any  # What triton.jit made.
    zeroed: frozenset[str]  # The tensors that an autotuner itself writes.


def nested(kernel: Any) -> list[Any]:
    """The autotuners and heuristics from the outermost on, and last what triton.jit made."""
    chain = [kernel]
    while type(chain[-1].fn) is not FunctionType:
        chain.append(chain[-1].fn)
    return chain


def unwrap(kernel: Any) -> Unwrapped:
    *wrappers, inner = nested(kernel)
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


def _chosen_config(tuner: Any, named: dict[str, Any]) -> Any:
    """What an autotuner has chosen for such a call, or None if it has yet to choose."""
    if len(tuner.configs) == 1:
        return tuner.configs[0]
    if not hasattr(tuner, "cache") or not hasattr(tuner, "keys"):
        _slower.note("An autotuner keeps its choices in an unknown way", "repairs are slower")
        return None
    dtypes = [
        str(each.dtype)
        for name, each in named.items()
        if hasattr(each, "dtype") and name in tuner.arg_names
    ]
    return tuner.cache.get((*[named[name] for name in tuner.keys if name in named], *dtypes))


def forecasts(
    kernel: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Iterator[tuple[dict[str, Any], bool]]:
    """The keywords with which a call may reach the kernel, and whether it is sure to have them.

    No hook is run, and nothing is launched.
    """
    while type(kernel.fn) is not FunctionType:
        positional = dict(zip(getattr(kernel, "arg_names", ()), args, strict=False))
        if not hasattr(kernel, "configs"):
            for name, heuristic in getattr(kernel, "values", {}).items():
                kwargs = kwargs | {name: heuristic(positional | kwargs)}
        elif config := _chosen_config(kernel, positional | kwargs):
            kwargs = kwargs | config.all_kwargs()
        else:
            tuner = copy.copy(kernel)
            tuner.nargs = positional
            for config in tuner.prune_configs(kwargs):
                for whole, _ in forecasts(kernel.fn, args, kwargs | config.all_kwargs()):
                    yield whole, False
            return
        kernel = kernel.fn
    yield kwargs, True


def has_hooks(kernel: Any) -> bool:
    """Whether a hook of the user's gets the tensors of a launch."""
    hooks = ("user_defined_pre_hook", "user_defined_post_hook", "pre_run_hooks")
    return any(
        any(getattr(each, name, None) for name in hooks)
        or any(config.pre_hook for config in getattr(each, "configs", ()))
        for each in nested(kernel)
    )


def may_act_first(kernel: Any) -> bool:
    """Whether a layer may touch tensors before the kernel runs, or is not one of Triton's own."""
    return any(
        not isinstance(wrapper, Autotuner | Heuristics)
        or any(getattr(wrapper, each, None) for each in ("reset_to_zero", "restore_value"))
        or has_hooks(wrapper)
        for wrapper in nested(kernel)[:-1]
    )


def innermost(kernel: Any) -> Any:
    return nested(kernel)[-1]


def run_below(kernel: Any, /, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
    """In place of the run() of a kernel that has a guard above its layers."""
    if warmup:
        return type(kernel).run(kernel, *args, grid=grid, warmup=warmup, **kwargs)
    return _core.launch_below(kernel, args, kwargs, grid)
