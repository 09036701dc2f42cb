"""The compiled kernels that a launch or a warm-up returns, whose own `[grid]` is guarded too.

Libraries keep such a handle, and launch it themselves from then on. A guarded handle sends each
launch through its kernel, since a repair may need other code than the handle's.
"""

import copy
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import Any

from triton.compiler import CompiledKernel

_OPTIONS = ("num_warps", "num_ctas", "num_stages", "maxnreg")


def with_types(kernel: Any, signature: Mapping[str, Any]) -> Any:
    """A copy of a kernel whose parameters are annotated with the types that it was compiled for.

    A handle takes an address as an integer, a tensor of any dtype, and a small number as 64 bits.
    The kernel itself would compile other code for each of those.
    """
    typed = copy.copy(kernel)
    vars(typed).pop("run", None)
    typed.params, typed.pre_run_hooks = [copy.copy(each) for each in kernel.params], []
    typed.device_caches = defaultdict(typed.create_binder)
    for each in typed.params:
        kind = signature[each.name]
        # A repair's stride may need more than 32 bits.
        if isinstance(kind, str) and not kind.startswith(("constexpr", "tensordesc", "i32")):
            each.annotation_type = kind
    return typed


def options_of(compiled: Any) -> dict[str, Any]:
    """The keywords of a launch that would compile the same code."""
    chosen = {name: getattr(compiled.metadata, name, None) for name in _OPTIONS}
    return {name: value for name, value in chosen.items() if value is not None}


class GuardedHandle(CompiledKernel):  # type: ignore[misc]
    """It shares all its other attributes with the compiled kernel."""

    __slots__ = ("_compiled", "_options", "_source", "_typed")

    def __init__(self, compiled: CompiledKernel, source: Any, kwargs: Mapping[str, Any]) -> None:
        self.__dict__ = compiled.__dict__  # type: ignore[misc]  # The base class has one.
        self._compiled, self._source = compiled, source
        self._typed: tuple[Any, Any] | None = None  # A kernel and its source.
        self._options = {
            name: value
            for name, value in {**options_of(compiled), **kwargs}.items()
            if value is not None and name not in compiled.src.signature
        }

    def __del__(self) -> None:
        """The module is for the compiled kernel to unload."""

    def __getitem__(self, grid: Any) -> Callable[..., None]:
        self._init_handles()
        if self._typed is None:
            typed = with_types(self.src.fn, self.src.signature)
            self._typed = typed, self._source.of_innermost(typed)
        kernel, source = self._typed

        def launch(*args: Any, stream: int | None = None) -> None:
            import torch

            constants = self.src.constants
            # A compiled kernel ignores its constants, so a caller may put None in their place.
            padded = (*args, *[None] * (len(self.src.signature) - len(args)))
            whole = tuple(
                constants.get((i,)) if each is None else each for i, each in enumerate(padded)
            )
            with torch.cuda.stream(torch.cuda.ExternalStream(stream)) if stream else nullcontext():
                source.launch(kernel, kernel.run, whole, self._options, grid, None, True, None)

        return launch


def guarded(result: Any, source: Any, kwargs: Mapping[str, Any]) -> Any:
    """What a launch or a warm-up gave, with a guarded handle for each compiled kernel."""
    if type(result) is list:
        return [guarded(each, source, kwargs) for each in result]
    if type(result) is not CompiledKernel:
        return result
    return GuardedHandle(result, source, kwargs)


def unguarded(handle: Any) -> Any:
    return handle._compiled if isinstance(handle, GuardedHandle) else handle
