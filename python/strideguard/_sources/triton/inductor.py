"""Catches the user's Triton kernels that torch.compile has taken into its graphs.

Inductor copies such a kernel's source into a module of its own, and launches it through a
CachingAutotuner. It folds sizes and strides into numbers, so no argument has a known origin. The
kernels that Inductor writes itself are left alone.
"""

import functools
import gc
from collections.abc import Callable
from types import MethodType, ModuleType
from typing import Any

from ... import _core
from ..._watch import state
from .. import watched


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
        from .precompiled import NO_SITE, PrecompiledSource

        original, meta = _original_of(tuner), tuner.triton_meta
        types = {each.name: meta["signature"].get(each.name) for each in original.params}
        self.tuner, self.kernel, self.site = tuner, with_types(original, types), NO_SITE
        self.source = PrecompiledSource(self.kernel)
        self.names = [each.name for each in original.params if not each.is_constexpr]
        self.constants = {
            name: value for name, value in meta["constants"].items() if name not in self.names
        }

    def keywords(self, config: Any) -> dict[str, Any]:
        options = {"num_warps": config.num_warps, "num_stages": config.num_stages}
        return {**options, **self.constants, **config.kwargs}

    def describe(self, args: tuple[Any, ...]) -> watched.Described:
        tuner = self.tuner
        config = tuner.launchers[0].config if tuner.launchers else tuner.configs[0]
        if tuner.inductor_meta["grid_type"] == "FixedGrid":
            args, grid = args[:-3], args[-3:]
        else:
            args, grid = tuner._interpret_args_grid(args, config)
        kwargs = dict(zip(self.names, args, strict=True)) | self.keywords(config)
        start_with = functools.partial(self.kernel.run, grid=grid, warmup=False)
        return watched.Described(
            self.source, self.kernel, (), kwargs, grid, None, self.site, start_with
        )

    def quick_run(self, start: Callable[..., Any]) -> Callable[..., Any] | None:
        """A run() that only reports, and has no work to do on the arguments. It serves once the
        config is settled, if the arguments are the kernel's first ones, followed by the grid."""
        tuner, first = self.tuner, self.kernel.arg_names[: len(self.names)]
        is_fixed = tuner.inductor_meta["grid_type"] == "FixedGrid"
        if state.judges_first or len(tuner.launchers) != 1 or not is_fixed or first != self.names:
            return None
        keywords = self.keywords(tuner.launchers[0].config)

        def judge(*args: Any) -> _core.Tally | None:
            grid = args[-3:]
            return self.source.report_on(self.kernel, args[:-3], keywords, grid, None, self.site)

        return _core.counting_launches(start, judge)


def _watched_run(tuner: Any) -> Callable[..., Any]:
    known: list[_UsersKernel] = []
    start = MethodType(type(tuner).run, tuner)

    def describe(args: tuple[Any, ...]) -> watched.Described:
        known[:] = known or [_UsersKernel(tuner)]
        return known[0].describe(args)

    def run(*args: Any, **kwargs: Any) -> Any:
        as_asked = functools.partial(start, *args, **kwargs)
        result = watched.launch(as_asked, functools.partial(describe, args), tuner.fn.__name__)
        if known and (quick := known[0].quick_run(start)):
            tuner.run = quick
        return result

    return run


def patch(heuristics: ModuleType) -> None:
    tuner_class, of_user = heuristics.CachingAutotuner, heuristics.HeuristicType.USER_AUTOTUNE
    original_bench, original_state = tuner_class.bench, tuner_class.__getstate__

    def watch(tuner: Any) -> None:
        """A user's kernel gets a run() of its own, so that Inductor's own cost nothing more."""
        if getattr(tuner, "heuristic_type", None) is of_user:
            tuner.run = _watched_run(tuner)

    def then_watch(fill_in: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(fill_in)
        def fill_in_and_watch(tuner: Any, /, *args: Any, **kwargs: Any) -> None:
            fill_in(tuner, *args, **kwargs)
            watch(tuner)

        return fill_in_and_watch

    def state_to_pickle(tuner: Any) -> dict[str, Any]:
        return {name: each for name, each in original_state(tuner).items() if name != "run"}

    @functools.wraps(original_bench)
    def bench(tuner: Any, *args: Any, **kwargs: Any) -> Any:
        if tuner.heuristic_type is of_user:
            reason = "Inductor launched it to time a config; each such timing counts once"
            state.row_of(tuner.fn.__name__, None, reason).count_unjudged()
        return original_bench(tuner, *args, **kwargs)

    tuner_class.__init__ = then_watch(tuner_class.__init__)
    tuner_class.__setstate__ = then_watch(tuner_class.__setstate__)
    tuner_class.bench, tuner_class.__getstate__ = bench, state_to_pickle
    for each in gc.get_objects():  # Under pytest.main(), a graph may have been compiled already.
        if issubclass(type(each), tuner_class):
            watch(each)
