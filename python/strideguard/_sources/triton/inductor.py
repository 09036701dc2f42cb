"""Catches the user's Triton kernels that torch.compile has taken into its graphs.

Inductor copies such a kernel's source into a module of its own, and launches it through a
CachingAutotuner. It folds sizes and strides into numbers, so no argument has a known origin. The
kernels that Inductor writes itself are left alone.
"""

import functools
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from ..._watch import state
from .. import watched

_known: "WeakKeyDictionary[Any, _UsersKernel]" = WeakKeyDictionary()


def _original_of(tuner: Any) -> Any:
    """The kernel as the user wrote it, whose lines a finding can name, or else Inductor's copy."""
    from torch._higher_order_ops.triton_kernel_wrap import kernel_side_table

    from .layers import innermost

    words = tuner.fn.src.split()
    kernels = map(innermost, list(kernel_side_table.id_to_kernel.values()))
    alike = {id(each): each for each in kernels if each.src.split() == words}
    if len(alike) == 1:
        return alike.popitem()[1]
    # A kernel that was compiled in another process has lost its function.
    return tuner.fn if tuner.fn.fn is not None else tuner._reload_kernel().fn


class _UsersKernel:
    def __init__(self, tuner: Any) -> None:
        from .handles import with_types
        from .precompiled import PrecompiledSource

        original, meta = _original_of(tuner), tuner.triton_meta
        types = {each.name: meta["signature"].get(each.name) for each in original.params}
        self.kernel = with_types(original, types)
        self.source = PrecompiledSource(self.kernel)
        self.names = [each.name for each in original.params if not each.is_constexpr]
        self.constants = {
            name: value for name, value in meta["constants"].items() if name not in self.names
        }


def _describe(tuner: Any, args: tuple[Any, ...]) -> watched.Described:
    from .precompiled import NO_SITE

    known = _known.get(tuner) or _known.setdefault(tuner, _UsersKernel(tuner))
    config = tuner.launchers[0].config if tuner.launchers else tuner.configs[0]
    if tuner.inductor_meta["grid_type"] == "FixedGrid":
        args, grid = args[:-3], args[-3:]
    else:
        args, grid = tuner._interpret_args_grid(args, config)
    kwargs = dict(zip(known.names, args, strict=True)) | known.constants | config.kwargs
    kwargs = {"num_warps": config.num_warps, "num_stages": config.num_stages} | kwargs
    start_with = functools.partial(known.kernel.run, grid=grid, warmup=False)
    return watched.Described(
        known.source, known.kernel, (), kwargs, grid, None, NO_SITE, start_with
    )


def patch(heuristics: ModuleType) -> None:
    tuner_class, of_user = heuristics.CachingAutotuner, heuristics.HeuristicType.USER_AUTOTUNE
    original_run, original_bench = tuner_class.run, tuner_class.bench

    @functools.wraps(original_run)
    def run(tuner: Any, *args: Any, **kwargs: Any) -> Any:
        if tuner.heuristic_type is not of_user:
            return original_run(tuner, *args, **kwargs)
        start = functools.partial(original_run, tuner, *args, **kwargs)
        return watched.launch(start, functools.partial(_describe, tuner, args), tuner.fn.__name__)

    @functools.wraps(original_bench)
    def bench(tuner: Any, *args: Any, **kwargs: Any) -> Any:
        if tuner.heuristic_type is of_user:
            reason = "Inductor launched it to time a config; each such timing counts once"
            state.row_of(tuner.fn.__name__, None, reason).count_unjudged()
        return original_bench(tuner, *args, **kwargs)

    tuner_class.run, tuner_class.bench = run, bench
