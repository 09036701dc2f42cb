"""Lets Triton's compiler read a kernel that was made for its interpreter."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from weakref import WeakKeyDictionary

import triton.language as tl
from triton.compiler.code_generator import CodeGenerator
from triton.runtime.interpreter import InterpretedFunction
from triton.runtime.jit import JITFunction

# A call from one interpreted function to another swaps the language's builtins for the
# interpreter's, and does not always swap them back.
_LANGUAGE = [
    (module, {name: each for name, each in vars(module).items() if callable(each)})
    for module in (tl, tl.core, tl.math)
]
_call_jit_function = CodeGenerator.call_JitFunction
_twins: "WeakKeyDictionary[InterpretedFunction, JITFunction]" = WeakKeyDictionary()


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
    ]
    with ExitStack() as undo:
        for owner, attributes in (*changes, *_LANGUAGE):
            for name, value in attributes.items():
                if name in vars(owner):
                    undo.callback(setattr, owner, name, vars(owner)[name])
                else:
                    undo.callback(delattr, owner, name)
                setattr(owner, name, value)
        yield
