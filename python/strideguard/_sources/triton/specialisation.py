"""Triton's compiler, run on the types of a call and with no need of a GPU."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
import triton
from triton._C.libtriton import ir
from triton.backends.compiler import GPUTarget
from triton.compiler.compiler import ASTSource, make_backend
from triton.runtime.jit import JITFunction, MockTensor, TensorWrapper, mangle_type

from ..._guard.call import members_of, tuple_like
from .values import is_descriptor

_HOPPER = GPUTarget("cuda", 90, 32)


def type_of(value: Any) -> Any:
    """As Triton spells it, but that no integer becomes a constant for being 1."""
    if isinstance(value, tuple):
        return tuple_like(value, [type_of(member) for member in value])
    if isinstance(value, torch.Tensor | TensorWrapper):
        return mangle_type(MockTensor(value.dtype))
    if isinstance(value, torch.SymInt):
        return "i32"
    if isinstance(value, bool | int | float) or is_descriptor(value):
        return mangle_type(value)
    return "constexpr"


def constant_of(value: Any) -> Any:
    """Under torch.compile, this makes the graph depend on the value."""
    if isinstance(value, tuple):
        return tuple_like(value, [constant_of(member) for member in value])
    if isinstance(value, torch.SymBool):
        return bool(value)
    return int(value) if isinstance(value, torch.SymInt) else value


def compilable(kernel: Any) -> JITFunction:
    if isinstance(kernel, JITFunction):
        return kernel
    from . import interpreter

    return interpreter.twin(kernel)


class Specialisation:
    """The types and constants of one call, which are all that the IR depends on."""

    def __init__(self, kernel: Any, named: Mapping[str, Any]) -> None:
        self._is_interpreted = not isinstance(kernel, JITFunction)
        self.signature: dict[str, Any] = {}
        self.constants: dict[tuple[int, ...], Any] = {}
        self.pointers: list[str] = []
        for parameter in compilable(kernel).params:
            name = parameter.name
            value = named.get(name, parameter.default)
            if parameter.is_constexpr:
                self.signature[name] = "constexpr"
                self.constants[(parameter.num,)] = constant_of(value)
                continue
            self.signature[name] = parameter.annotation_type or type_of(value)
            for label, path, member in members_of(name, (parameter.num,), value):
                kind = parameter.annotation_type or type_of(member)
                if kind == "constexpr":
                    self.constants[path] = member
                elif kind.startswith(("*", "tensordesc")):
                    self.pointers.append(label)

    def key(self) -> str:
        return repr((self.signature, self.constants))

    def _backend(self) -> tuple[Any, Any]:
        on_gpu = not self._is_interpreted and torch.cuda.is_available()
        backend = make_backend(
            triton.runtime.driver.active.get_current_target() if on_gpu else _HOPPER
        )
        return backend, backend.parse_options({"enable_fp_fusion": True})  # Unset, it warns.

    def triton_ir(self, kernel: Any) -> tuple[Any, Any]:
        """A module, and the context that it must not outlive."""
        backend, parsed = self._backend()
        context = ir.context()
        ir.load_dialects(context)
        backend.load_dialects(context)
        scope: AbstractContextManager[None] = nullcontext()
        if self._is_interpreted:
            from . import interpreter

            scope = interpreter.compiling()
        with scope:
            module = ASTSource(compilable(kernel), self.signature, self.constants).make_ir(
                backend.target,
                parsed,
                backend.get_codegen_implementation(parsed),
                backend.get_module_map(),
                context,
            )
        return module, context

    def llvm_ir(self, kernel: Any) -> str:
        backend, parsed = self._backend()
        stages: dict[str, Any] = {}
        backend.add_stages(stages, parsed, ASTSource(compilable(kernel), {}).language)
        module, _context = self.triton_ir(kernel)
        metadata = {"target": backend.target, **vars(parsed)}
        for stage in ("ttir", "ttgir", "llir"):
            module = stages[stage](module, metadata)
        return str(module)
