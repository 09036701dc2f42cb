"""The function that a call is of: how to call it again, and how to name it."""

import gc
import inspect
import sys
from types import FrameType, FunctionType
from typing import Any, NamedTuple

from .._functions.parameters import name_of
from .._guard.origins.sites import variables_of
from .._sources.extensions import functions as extensions
from .._trials.references import Reference, in_module
from .._watch.state import Line
from . import owners


class Target(NamedTuple):
    function: Any
    name: str
    defined_at: Line
    module: str  # What to import, and then the attributes that lead to the function.
    path: str
    reference: Reference | None  # For a worker.


def _function_running(frame: FrameType) -> FunctionType | None:
    """A frame knows only its code, which the wrappers that one decorator makes all share."""
    code, variables = frame.f_code, variables_of(frame)

    def has_the_cells(function: FunctionType) -> bool:
        cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
        return all(
            name not in variables or cell.cell_contents is variables[name] for name, cell in cells
        )

    named = frame.f_globals.get(code.co_name)
    if isinstance(named, FunctionType) and named.__code__ is code and has_the_cells(named):
        return named
    functions = (each for each in gc.get_referrers(code) if isinstance(each, FunctionType))
    return next((each for each in functions if each.__code__ is code and has_the_cells(each)), None)


def _with_decorators(function: Any, frame: FrameType | None) -> Any:
    """The outermost wrapper that this call has come through. It may mend the layouts."""
    while frame is not None:
        holds_it = any(each is function for each in variables_of(frame).values())
        wrapper = _function_running(frame) if holds_it and frame.f_code.co_freevars else None
        if getattr(wrapper, "__wrapped__", None) is function:
            function = wrapper
        elif owners.package_of(frame.f_globals.get("__name__")) != "strideguard":
            break
        frame = frame.f_back
    return function


def _place_of(function: Any) -> Line:
    code = getattr(inspect.unwrap(function), "__code__", None)
    return (code.co_filename, code.co_firstlineno) if code else ("", 0)


def _by_name(function: Any, home: Any, suffix: str = "") -> tuple[str, str, Reference | None]:
    """A function that a module has under another name, as a guarded one may be, is looked for."""
    module, path = str(home.__module__), getattr(home, "__qualname__", "")
    found: Any = sys.modules.get(module)
    for part in path.split("."):
        found = getattr(found, part, None)
    if found is not function and inspect.unwrap(found if callable(found) else len) is not function:
        scopes = (
            (name, vars(each)) for name, each in list(sys.modules.items()) if inspect.ismodule(each)
        )
        names = (
            (name, key)
            for name, scope in scopes
            for key, each in list(scope.items())
            if each is function
        )
        module, path = next(names, (module, f"<locals>.{path}"))
    return module, path + suffix, in_module(module, path + suffix)


def of_frame(frame: FrameType) -> Target | None:
    if (inner := _function_running(frame)) is None:
        return None
    function = _with_decorators(inner, frame.f_back)
    return Target(function, name_of(function), _place_of(function), *_by_name(function, function))


def of_autograd_function(kind: Any) -> Target:
    return Target(
        kind.apply, name_of(kind), _place_of(kind.forward), *_by_name(kind, kind, ".apply")
    )


def of_extension_function(inner: Any, frame: FrameType) -> Target:
    module, file, path = extensions.homes[id(inner)]
    function = _with_decorators(inner, frame)
    if function is not inner:
        return Target(function, path, (file, 0), *_by_name(function, function))
    return Target(function, path, (file, 0), module, path, Reference(((module, file),), path))


def python_operator(name: str) -> Any:
    return sys.modules["torch._library.custom_ops"].OPDEFS.get(name)


def package_of_operator(name: str) -> str | None:
    if (defined := python_operator(name)) is not None:
        return owners.package_of(defined._init_fn.__module__)
    file = extensions.libraries_of_operators.get(name)
    return file and owners.package_with_file(file)


def of_operator(operator: Any, name: str) -> Target:
    """A worker loads the operator's library, and then its package, which may define it."""
    path = "ops." + str(operator).replace("::", ".")
    file, defined = extensions.libraries_of_operators.get(name), python_operator(name)
    modules = [
        each
        for each, module in list(sys.modules.items())
        if file and inspect.ismodule(module) and vars(module).get("__file__") == file
    ]
    loads: list[tuple[str | None, str | None]] = [(next(iter(modules), None), file)] * bool(file)
    home = defined._init_fn.__module__ if defined else package_of_operator(name)
    if (reference := in_module(home, path) if home else None) is not None:
        loads = [*reference.loads, *loads]
    place = _place_of(defined._init_fn) if defined else (file or "", 0)
    whole = Reference((*loads, ("torch", None)), path) if loads else None
    return Target(operator, name, place, "torch", path, whole)


def of_pytorchs(function: Any, name: str) -> Target:
    path = name.removeprefix("torch.")
    return Target(function, name, ("", 0), "torch", path, Reference((("torch", None),), path))
