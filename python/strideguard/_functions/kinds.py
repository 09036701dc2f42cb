"""Guards each kind of function: a plain one, an autograd.Function and a custom operator."""

import functools
import inspect
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .. import _core, _pytorch
from .._errors import InvalidArgument
from .._guard.containers import swapped, values_in
from .._guard.contract import Contract
from .._guard.policy import Settings
from .._guard.resolve import is_glob
from .parameters import name_of, names_of, parameter_named, parameters_of
from .source import FunctionSource


class Options(NamedTuple):
    """What sg.guard was given."""

    contract: Contract
    settings: Settings
    waivers: Sequence[str]

    def about(self, names: Sequence[str]) -> "Options":
        """Only what concerns these parameters."""
        declared = {key: each for key, each in self.contract.declarations.items() if key in names}
        waivers = [
            each for each in self.waivers if each.partition(".")[0] in names or is_glob(each)
        ]
        return Options(Contract(**declared), self.settings, waivers)


def _call_backward(call: Any, args: Sequence[Any], kwargs: Any) -> Any:
    if not args or not hasattr(args[0], "_strideguard_state"):
        return call(args, kwargs)
    from .contexts import with_state

    return with_state(call, args, kwargs)


def _wrapper_for(function: Any, source: FunctionSource) -> Callable[..., Any]:
    names = itertools.takewhile(lambda each: not each.is_variadic, source.formals)
    about = (source.key, [each.name for each in names], source.left_out, source.takes_gradients)
    if _pytorch.is_imported():
        from . import compiled  # noqa: F401  A compiler cannot import it as it traces.
    is_compiling = _pytorch.quickest_is_compiling()

    # Dynamo looks at all that a function closes over, so the native call is an attribute.
    def guarded(*args: Any, **kwargs: Any) -> Any:
        if is_compiling():
            from . import compiled

            return compiled.call(about, function, args, kwargs)
        return guarded._call(args, kwargs)  # type: ignore[attr-defined]

    # Dynamo keeps its graphs with the code, and only a few for each.
    guarded.__code__ = guarded.__code__.replace(co_name=source.name)
    functools.update_wrapper(guarded, function, updated=["__dict__"] * inspect.isfunction(function))
    call = functools.partial(source.native.call, source, function)
    if source.takes_gradients:
        call = functools.partial(_call_backward, call)
    vars(guarded).update(_strideguard=source, _call=call)
    return guarded


def guard_plain(
    function: Any, options: Options, name: str = "", *, takes_gradients: bool = False
) -> Any:
    if isinstance(function, staticmethod | classmethod):
        return type(function)(guard_plain(function.__func__, options, name))
    is_lazy = inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction
    if any(test(function) for test in is_lazy):
        raise TypeError("the copies would be written back before the function's body runs")
    name = name or name_of(function)
    parameters = parameters_of(function)
    takes_gradients |= name.endswith(".backward") and parameters[0].name == "ctx"
    source = FunctionSource(name, parameters, *options, takes_gradients=takes_gradients)
    return _wrapper_for(function, source)


def _guard_setup(setup: Any, forward: Any, options: Options, name: str) -> Any:
    """setup_context() has to save the copies that the backward pass is written for."""

    def with_copies(*inputs: Any, _step: Any) -> Any:
        return _step(inputs)

    positional = [each for each in parameters_of(forward) if each.kind <= each.VAR_POSITIONAL]
    parameters = [*positional, parameter_named("_step", inspect.Parameter.KEYWORD_ONLY)]
    own = options.about([each.name for each in positional])
    guarded = _wrapper_for(with_copies, FunctionSource(name, parameters, *own))

    @functools.wraps(setup)
    def setup_context(ctx: Any, inputs: Any, output: Any, **others: Any) -> None:
        def step(copies: Any) -> Any:
            given = swapped(output, list(zip(values_in(inputs), values_in(copies), strict=False)))
            if others:
                setup(ctx=ctx, inputs=copies, output=given, **others)
            else:
                setup(ctx, copies, given)
            return ctx

        guarded(*inputs, _step=step)

    return setup_context


def guard_autograd_function(original: Any, options: Options) -> Any:
    base = _pytorch.found.torch.autograd.Function
    derivative = "vjp" if original.vjp is not base.vjp else "backward"
    steps = {each: getattr(original, each) for each in ("forward", derivative)}
    known = [name for each in steps.values() for name in names_of(each)]
    for name in {*options.contract.declarations, *options.waivers} - {*known}:
        if not is_glob(name) and name.partition(".")[0] not in known:
            hint = _core.did_you_mean(name, known)
            raise InvalidArgument(f"{name_of(original)} has no parameter {name!r}{hint}")
    members: dict[str, Any] = {
        step: guard_plain(
            function,
            options.about(names_of(function)),
            f"{name_of(original)}.{step}",
            takes_gradients=step == derivative,
        )
        for step, function in steps.items()
    }
    if original.setup_context is not base.setup_context:
        name = f"{name_of(original)}.setup_context"
        members["setup_context"] = _guard_setup(
            original.setup_context, original.forward, options, name
        )
    members = {step: staticmethod(each) for step, each in members.items()}
    about = {each: getattr(original, each) for each in ("__module__", "__qualname__", "__doc__")}
    return type(original)(original.__name__, (original,), members | about)


def _guard_fake(fake: Any, source: FunctionSource) -> Any:
    """A compiler has to expect the results that the copies will give."""

    @functools.wraps(fake)
    def on_copies(*args: Any, **kwargs: Any) -> Any:
        function, named = source.bound(fake, args, kwargs)
        plan = source.plan(args, named, source.settings()[0] or _core.default_policy())
        return source.call_with_copies(function, args, named, plan)

    return on_copies


def guard_custom_op(operator: Any, options: Options) -> Any:
    """Changes the operator itself, so that torch.ops and compiled graphs reach the guard too. What
    is registered with it later is guarded as well."""
    name, function = operator._qualname, operator._init_fn
    source = FunctionSource(name, parameters_of(function), *options)

    class Kernels(dict[Any, Any]):
        def __setitem__(self, device: Any, kernel: Any) -> None:
            super().__setitem__(device, _wrapper_for(kernel, source))

    def with_guard(key: str, value: Any) -> Any:
        if key == "_abstract_fn":
            return _guard_fake(value, source)
        if key == "_setup_context_fn":
            return _guard_setup(value, function, options, f"{name}.setup_context")
        if key == "_backward_fn":
            own = options.about(())
            return guard_plain(value, own, f"{name}.backward", takes_gradients=True)
        return value

    class Guarded(type(operator)):  # type: ignore[misc]
        def __setattr__(self, key: str, value: Any) -> None:
            super().__setattr__(key, value if value is None else with_guard(key, value))

    kernels = Kernels()
    for device, kernel in operator._backend_fns.items():
        kernels[device] = kernel
    operator.__class__, operator._backend_fns, operator._strideguard = Guarded, kernels, source
    for key in ("_abstract_fn", "_setup_context_fn", "_backward_fn"):
        setattr(operator, key, getattr(operator, key))
    return operator


def _is_triton_source(function: Any) -> bool:
    """@triton.jit would compile what the guard wraps, and leave the guard out."""
    if not inspect.isfunction(function):
        return False
    names = function.__code__.co_names
    modules = (getattr(function.__globals__.get(each), "__name__", "") for each in names)
    return "triton.language" in modules and bool({"load", "store", "program_id"} & {*names})


def guard_function(function: Any, options: Options) -> Any:
    source = getattr(function, "_strideguard", None)
    if isinstance(source, FunctionSource):
        raise TypeError("the function is guarded already; give one sg.guard every declaration")
    if _pytorch.is_imported():
        torch = _pytorch.found.torch
        if isinstance(function, type) and issubclass(function, torch.autograd.Function):
            return guard_autograd_function(function, options)
        if isinstance(function, torch.library.CustomOpDef):
            return guard_custom_op(function, options)
        if isinstance(function, torch.nn.Module):
            raise TypeError("sg.guard takes a module's forward(), and not the module")
    if _is_triton_source(function):
        raise TypeError("sg.guard goes above @triton.jit, @triton.autotune and @triton.heuristics")
    if isinstance(function, type):
        raise TypeError(
            f"sg.guard takes an autograd.Function, and not the class {name_of(function)}"
        )
    return guard_plain(function, options)
