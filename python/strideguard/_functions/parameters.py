"""The name and the parameters of any kind of function."""

import inspect
import re
from typing import Any

from .. import _core

_ANY = [
    inspect.Parameter("args", inspect.Parameter.VAR_POSITIONAL),
    inspect.Parameter("kwargs", inspect.Parameter.VAR_KEYWORD),
]


def documented_names(function: Any) -> list[str]:
    """pybind11 begins a function's documentation with "f(x: Tensor, arg1: int) -> None"."""
    first_line = (function.__doc__ or "").partition("\n")[0]
    return re.findall(r"(?:^\w+\(|, )(\w+): ", first_line)


def parameters_of(function: Any) -> list[inspect.Parameter]:
    if hasattr(function, "overloads") and len(overloads := function.overloads()) == 1:
        function = getattr(function, overloads[0])
    if hasattr(function, "_schema"):
        names = [each.name for each in function._schema.arguments]
    else:
        try:
            # What it wraps may take other arguments, so its own are followed only if they are open.
            own = list(inspect.signature(function, follow_wrapped=False).parameters.values())
            if [each.kind for each in own] != [each.kind for each in _ANY]:
                return own
            inner = inspect.signature(function).parameters.values()
            names = [each.name for each in inner if each.kind < each.VAR_POSITIONAL]
            names += ["*", *(each.name for each in inner if each.kind is each.KEYWORD_ONLY)]
        except (TypeError, ValueError):
            names = documented_names(function)
    split = names.index("*") if "*" in names else len(names)
    rest = [each.replace(name=each.name + "_" * (each.name in names)) for each in _ANY]
    return [
        *(parameter_named(each, inspect.Parameter.POSITIONAL_OR_KEYWORD) for each in names[:split]),
        rest[0],
        *(parameter_named(each, inspect.Parameter.KEYWORD_ONLY) for each in names[split + 1 :]),
        rest[1],
    ]


def parameter_named(name: str, kind: Any) -> inspect.Parameter:
    """An operator's parameter may be called `from`, which Python's cannot."""
    parameter = inspect.Parameter("_", kind)
    parameter._name = name  # type: ignore[attr-defined]
    return parameter


def names_of(function: Any) -> list[str]:
    return [each.name for each in parameters_of(function)]


def name_of(function: Any) -> str:
    name = getattr(function, "__qualname__", None) or getattr(function, "__name__", None)
    if (
        inspect.isbuiltin(function)
        or hasattr(function, "overloads")
        or hasattr(function, "_schema")
    ):
        name = function.__name__.removesuffix(".default")
    return _core.printable(str(name or type(function).__name__).rpartition("<locals>.")[2])
