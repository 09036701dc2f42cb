"""--provoke-torch, which also tries the functions of PyTorch that the program calls."""

import functools
import inspect
from typing import Any

import torch
from torch.overrides import TorchFunctionMode, resolve_name

from .. import _core
from .._arrays.libraries import is_tensor
from .._guard.containers import values_in
from . import targets
from .boundaries import named
from .calls import Call

# These are about memory by design, or act on autograd's graph.
_EXEMPT = {
    *("__get__", "__set__", "__delete__", "__deepcopy__", "__setstate__", "backward", "grad"),
    *("as_strided", "as_strided_", "as_strided_copy", "as_strided_scatter", "set_", "resize_"),
    *("resize_as_", "share_memory_", "record_stream", "requires_grad_", "retain_grad", "detach_"),
}


@functools.cache
def _about(function: Any) -> tuple[str, list[str]] | None:
    name = resolve_name(function)
    if not name or not name.startswith("torch.") or name.rpartition(".")[2] in _EXEMPT:
        return None
    if inspect.isfunction(function):
        parameters = inspect.signature(function).parameters.values()
        return name, [each.name for each in parameters if each.kind < each.VAR_POSITIONAL]
    return name, ["self" if ".Tensor." in name else "input"]


class _Provoking(TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if (
            torch.compiler.is_compiling()
            or _core.is_in_trial()
            or _is_ours()
            or not (about := _about(func))
        ):
            return func(*args, **kwargs)
        name, names = about
        call = Call(
            name, "torch", named(names, args), kwargs, lambda: targets.of_pytorchs(func, name)
        )
        call.is_pytorchs = True
        call.is_blind = any(getattr(each, "is_cuda", False) for each in call.arrays.values())
        call.is_provoked = bool(call.arrays)
        call.enter()
        is_about_values = False
        try:
            result = func(*args, **kwargs)
            # A number or a flag, such as a stride, may well tell of the layout.
            is_about_values = result is None or any(map(is_tensor, values_in(result)))
        finally:
            call.leave(None, has_raised=not is_about_values)
        return result


def _is_ours() -> bool:
    frame = inspect.currentframe()
    caller = frame and frame.f_back and frame.f_back.f_back
    while caller is not None and str(caller.f_globals.get("__name__")).startswith("torch"):
        caller = caller.f_back
    return caller is not None and str(caller.f_globals.get("__name__")).startswith("strideguard._")


def start() -> None:
    _Provoking().__enter__()
