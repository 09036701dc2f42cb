"""Lets Triton's compiler read a kernel that was made for its interpreter."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

import triton.language as tl
from triton.compiler.code_generator import CodeGenerator
from triton.runtime.interpreter import InterpretedFunction
from triton.runtime.jit import JITFunction

_call_jit_function = CodeGenerator.call_JitFunction
_twins: "WeakKeyDictionary[InterpretedFunction, JITFunction]" = WeakKeyDictionary()


def _original(module: ModuleType, name: str) -> Any:
    """What the language has under a name, when the interpreter has not swapped it for its own.

    A call from one interpreted function to another swaps builtins, and does not always swap them
    back. It wraps most of them, and the others are still to be had from a sister module.
    """
    for owner in (module, tl, tl.core):
        found = getattr(owner, name, None)
        while "member" in (getattr(found, "__kwdefaults__", None) or ()):
            found = found.__kwdefaults__["member"]  # type: ignore[union-attr]
        if str(getattr(found, "__module__", None)).startswith("triton.language"):
            return found
    return getattr(module, name)


def _language(module: ModuleType) -> dict[str, Any]:
    return {name: _original(module, name) for name, each in vars(module).items() if callable(each)}


def twin(function: InterpretedFunction) -> JITFunction:
    if function not in _twins:
        _twins[function] = JITFunction(function.fn, **function.kwargs)
    return _twins[function]


def _compile_call(function: InterpretedFunction, *args: Any, **kwargs: Any) -> Any:
    selves = (frame.f_locals.get("self") for frame, _ in traceback.walk_stack(sys._getframe()))
    generator = next(each for each in selves if isinstance(each, CodeGenerator))
    return generator.call_JitFunction(function, list(args), kwargs)


def _call_twin(generator: CodeGenerator, function: Any, *args: Any, **kwargs: Any) -> Any:
    """Builtins such as tl.reduce come here with the function that they were given."""
    compiled = twin(function) if isinstance(function, InterpretedFunction) else function
    return _call_jit_function(generator, compiled, *args, **kwargs)


@contextmanager
def compiling() -> Iterator[None]:
    """Meanwhile every interpreted function, such as tl.sum, acts as a compiled one.

    No other thread may interpret a kernel, which Triton does not allow anyway.
    """
    as_compiled: dict[str, Any] = {
        "__call__": _compile_call,
        "__getattr__": lambda function, name: getattr(twin(function), name),
        "__triton_builtin__": True,  # Or a kernel could not name it.
    }
    changes = [
        (InterpretedFunction, as_compiled),
        (CodeGenerator, {"call_JitFunction": _call_twin}),
        *((module, _language(module)) for module in (tl, tl.core, tl.math)),
    ]
    with ExitStack() as undo:
        for owner, attributes in changes:
            for name, value in attributes.items():
                if name in vars(owner):
                    undo.callback(setattr, owner, name, vars(owner)[name])
                else:
                    undo.callback(delattr, owner, name)
                setattr(owner, name, value)
        yield
