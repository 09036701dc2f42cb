"""Chooses the calls at which functions are tried.

Those are the outermost call into a package that owns kernels, and the calls of custom operators and
of extensions' functions from outside their package. An inner function may well rely on its callers
for a layout, so it is not tried. A call with no array among its arguments does not count, and nor
does a test or a fixture.
"""

import functools
import inspect
import sys
import threading
from collections.abc import Sequence
from types import FrameType
from typing import Any

import torch

from .. import _core
from .._functions.parameters import names_of
from .._guard.origins.sites import variables_of
from .._sources.extensions import functions as extensions
from .._watch import state
from .._watch.importing import only_inlined, uncompiled
from . import owners, targets
from .calls import Call, current

_OPERATING = "torch._ops"
_BETWEEN_GUARD_AND_FUNCTION = ("strideguard._functions.source",)
_TESTING = {"_pytest", "pluggy", "unittest", "hypothesis"}
_NOT_CUSTOM = {"aten", "prims", "prim", "strideguard", "profiler", "inductor", "higher_order"}
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


def named(names: Sequence[str], args: Sequence[Any]) -> list[tuple[str, Any]]:
    return [(names[i] if i < len(names) else f"argument {i}", each) for i, each in enumerate(args)]


def _call_into(package: str | None) -> Call | None:
    """The call that is open for a package. Any operator's call stands for all packages."""
    return next((each for each in current.calls if each.is_whole or each.package == package), None)


def _positional_names(function: Any) -> list[str]:
    names = names_of(function)
    return names[: names.index("args")] if "args" in names else names


def _wrapper_around(frame: FrameType) -> Any:
    """The code of a decorator's wrapper, if one has made the call. It may mend the layouts."""
    caller = frame.f_back
    while caller is not None and caller.f_globals.get("__name__") in _BETWEEN_GUARD_AND_FUNCTION:
        caller = caller.f_back
    code = caller.f_code if caller else None
    return code if code and code.co_freevars and code.co_flags & inspect.CO_VARARGS else None


def _of_function(frame: FrameType, package: str) -> Call | None:
    code, caller = frame.f_code, frame.f_back
    calling = owners.package_of(caller.f_globals.get("__name__")) if caller else ""
    is_function = not code.co_name.startswith("<") or code.co_name == "<lambda>"
    if code.co_flags & _SUSPENDS or not is_function or calling in _TESTING:
        return None
    variables, parts = variables_of(frame), inspect.getargs(code)
    names, keywords = parts.args[: code.co_argcount], parts.args[code.co_argcount :]
    wrapped = [x for x in map(variables.get, code.co_freevars) if inspect.isfunction(x)]
    given = [*(variables[each] for each in names), *variables.get(parts.varargs or "", ())]
    is_wrapper = parts.varargs and not names and len(wrapped) == 1
    args = named(_positional_names(wrapped[0]) if is_wrapper else names, given)
    kwargs = {each: variables[each] for each in keywords} | variables.get(parts.varkw or "", {})
    is_context = bool(args) and isinstance(args[0][1], torch.autograd.function.FunctionCtx)
    if is_context and code.co_name == "forward":  # Its apply() was taken before ours was there.
        return _of_autograd_function(args[0][1]._forward_cls, [x for _, x in args[1:]], kwargs)
    # Code objects are equal if their text and their first line are, whatever their file.
    identity = (
        code,
        frame.f_globals.get("__name__"),
        _wrapper_around(frame),
        *((each.__code__, each.__module__) for each in wrapped),
    )
    call = Call(identity, package, args, kwargs, functools.partial(targets.of_frame, frame))
    is_private = code.co_name.startswith("_") and not code.co_name.endswith("__")
    # A backward pass is provoked through its forward pass, which gives it its context.
    call.is_provoked &= not is_context and not (is_private and calling == package)
    if any(each.startswith(("__compiled_fn", "__resume_at")) for each in code.co_names):
        call.why_not = "it runs as torch.compile has compiled it, for one layout"
    return call if call.arrays else None


@uncompiled
def _of_autograd_function(kind: Any, given: Sequence[Any], kwargs: dict[str, Any]) -> Call | None:
    package = owners.package_of(kind.__module__)
    if package in owners.MACHINERY:
        return None
    if (outer := _call_into(package)) is not None:
        outer.has_backward |= package in owners.packages and torch.is_grad_enabled()
        return None
    names = _positional_names(kind.forward)
    has_context = kind.setup_context is torch.autograd.Function.setup_context
    args = named(names[1:] if has_context else names, given)
    call = Call(kind, package, args, kwargs, lambda: targets.of_autograd_function(kind))
    wants_gradients = any(getattr(each, "requires_grad", False) for each in call.arrays.values())
    call.has_backward = package in owners.packages and wants_gradients
    return call


@functools.cache
def _about_operator(operator: Any) -> tuple[str, str | None, list[str]]:
    name = getattr(operator, "_qualified_op_name", None) or operator._schema.name
    return name, targets.package_of_operator(name), _positional_names(operator)


def _of_operator(frame: FrameType) -> Call | None:
    variables = variables_of(frame) if frame.f_code.co_name == "__call__" else {}
    operator = variables.get("self")
    if not isinstance(operator, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
        return None
    namespace = str(operator).partition(".")[0]
    if (
        namespace in _NOT_CUSTOM
        or "c10d" in namespace
        or any(each.is_whole for each in current.calls)
    ):
        return None
    name, package, names = _about_operator(operator)
    args = named(names, variables["args"])
    call = Call(
        name, package, args, variables["kwargs"], lambda: targets.of_operator(operator, name)
    )
    has_own = package is None and any(each.package in owners.packages for each in current.calls)
    return _as_whole(
        call,
        is_inner=has_own or _call_into(package) is not None,
        is_native=name in extensions.libraries_of_operators,
    )


def _as_whole(call: Call, *, is_inner: bool, is_native: bool) -> Call | None:
    """--verify also repeats an extension's inner calls, since it may have no code to judge."""
    call.is_whole, call.is_outermost = True, not is_inner
    call.is_provoked &= not is_inner
    return call if not is_inner or (state.modes.verifies and is_native) else None


@uncompiled
def _is_watched(names: dict[str, Any]) -> bool:
    return names.get("__name__") == _OPERATING or owners.is_owner(names)


@uncompiled
def _enter(frame: FrameType) -> bool:
    if _core.is_in_trial() or torch.compiler.is_compiling():
        return False
    module = frame.f_globals.get("__name__")
    if module == _OPERATING:
        call = _of_operator(frame)
    else:
        package = owners.package_of(module)
        call = None if _call_into(package) else _of_function(frame, package)
    if call is not None:
        call.enter(frame.f_back)
    return call is not None


@uncompiled
def _leave(result: Any, has_raised: bool) -> None:
    current.calls[-1].leave(result, has_raised=has_raised)


def call_extension(
    function: _core.ExtensionFunction, args: Any, kwargs: dict[str, Any], frame: FrameType
) -> Any:
    """A function of pybind11's has no frame for the profile to see. An operator has had one."""
    public, call = function.public_form, None
    if id(public) in extensions.homes and not any(each.is_whole for each in current.calls):
        package = owners.package_of(extensions.homes[id(public)][0])
        given = named(function.names, args)
        call = Call(
            id(public), package, given, kwargs, lambda: targets.of_extension_function(public, frame)
        )
        call = _as_whole(call, is_inner=_call_into(package) is not None, is_native=True)
    return _make(call, function.call_under_policy, args, kwargs)


@only_inlined
def _make(call: Call | None, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if call is None:
        return function(*args, **kwargs)
    call.enter()
    try:
        result = function(*args, **kwargs)
    except BaseException:
        call.leave(None, has_raised=True)
        raise
    call.leave(result, has_raised=False)
    return result


def _follow_autograd_functions() -> None:
    """Their apply() may be native, and so have no frame."""
    original = vars(torch.autograd.Function)["apply"]

    @only_inlined
    def apply(kind: Any, *args: Any, **kwargs: Any) -> Any:
        is_seen = not (torch.compiler.is_compiling() or _core.is_in_trial())
        call = _of_autograd_function(kind, args, kwargs) if is_seen else None
        return _make(call, original.__get__(None, kind), *args, **kwargs)

    torch.autograd.Function.apply = classmethod(apply)


@functools.cache
def _profile() -> _core.CallProfile:
    return _core.CallProfile(owners.packages, _is_watched, _enter, _leave)


def start() -> None:
    _follow_autograd_functions()
    threading.setprofile(_profile())
    _profile().install()
    # A backward pass then runs on the thread that asks for it, where its calls are seen.
    torch.autograd.set_multithreading_enabled(False)


def is_displaced() -> bool:
    """Whether a profiler of the program's has taken the place of ours, on this thread."""
    return sys.getprofile() is not _profile()
