"""Which tensors of a call a Triton kernel is proved not to write."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

import torch
import triton
from triton._C.libtriton import ir, passes
from triton.backends.compiler import GPUTarget
from triton.compiler.compiler import ASTSource, make_backend
from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime.jit import JITFunction, MockTensor, TensorWrapper, mangle_type

from .._call import tuple_like
from .dataflow import pointers_written
from .layers import Unwrapped, additions
from .values import is_descriptor

_MOST_KEPT = 1024
_HOPPER = GPUTarget("cuda", 90, 32)


def _type(value: Any) -> Any:
    """As Triton spells it, but that no integer becomes a constant for being 1."""
    if isinstance(value, tuple):
        return tuple_like(value, [_type(member) for member in value])
    if isinstance(value, torch.Tensor | TensorWrapper):
        return mangle_type(MockTensor(value.dtype))
    if isinstance(value, torch.SymInt):
        return "i32"
    if isinstance(value, bool | int | float) or is_descriptor(value):
        return mangle_type(value)
    return "constexpr"


def _walk(
    name: str, path: tuple[int, ...], value: Any
) -> Iterator[tuple[str, tuple[int, ...], Any]]:
    if isinstance(value, tuple):
        labels = getattr(value, "_fields", range(len(value)))
        for index, member in enumerate(value):
            yield from _walk(f"{name}.{labels[index]}", (*path, index), member)
    else:
        yield name, path, value


def _constant(value: Any) -> Any:
    """Under torch.compile, this makes the graph depend on the value."""
    if isinstance(value, tuple):
        return tuple_like(value, [_constant(member) for member in value])
    if isinstance(value, torch.SymBool):
        return bool(value)
    return int(value) if isinstance(value, torch.SymInt) else value


class _Specialisation:
    """The types and constants of one call, which are all that the IR depends on."""

    def __init__(self, kernel: JITFunction, named: Mapping[str, Any]) -> None:
        self.signature: dict[str, Any] = {}
        self.constants: dict[tuple[int, ...], Any] = {}
        self.pointers: list[str] = []
        for parameter in kernel.params:
            name = parameter.name
            value = named.get(name, parameter.default)
            if parameter.is_constexpr:
                self.signature[name] = "constexpr"
                self.constants[(parameter.num,)] = _constant(value)
                continue
            self.signature[name] = parameter.annotation_type or _type(value)
            for label, path, member in _walk(name, (parameter.num,), value):
                kind = parameter.annotation_type or _type(member)
                if kind == "constexpr":
                    self.constants[path] = member
                elif kind.startswith(("*", "tensordesc")):
                    self.pointers.append(label)

    def key(self) -> str:
        return repr((self.signature, self.constants))

    def read_only(self, kernel: JITFunction, target: GPUTarget) -> frozenset[str]:
        backend = make_backend(target)
        options = backend.parse_options({"enable_fp_fusion": True})  # Unset, it warns.
        context = ir.context()
        ir.load_dialects(context)
        backend.load_dialects(context)
        module = ASTSource(kernel, self.signature, self.constants).make_ir(
            target,
            options,
            backend.get_codegen_implementation(options),
            backend.get_module_map(),
            context,
        )
        pipeline = ir.pass_manager(context)
        passes.common.add_inliner(pipeline)
        passes.common.add_canonicalizer(pipeline)
        passes.common.add_symbol_dce(pipeline)
        pipeline.run(module, "strideguard")
        written = pointers_written(module)
        return frozenset(name for name, may in zip(self.pointers, written, strict=True) if not may)


class Writes:
    """It generates the IR for each config of an autotuner, but compiles none."""

    def __init__(self, unwrapped: Unwrapped) -> None:
        self._layers, self._kernel, self._zeroed = unwrapped
        # Configs that no heuristic sees cannot make one call differ from another.
        self._varying = list(self._layers)
        while self._varying and not self._varying[-1].heuristics:
            self._varying.pop()
        self._known: dict[str, frozenset[str]] = {}

    def read_only(self, named: Mapping[str, Any]) -> frozenset[str]:
        """`named` has the arguments that the caller gave. What cannot be read proves nothing."""
        try:
            return self._read_only(named) - self._zeroed
        except Exception:
            logging.getLogger("strideguard").debug(
                "every tensor of %s counts as written", self._kernel.fn.__name__, exc_info=True
            )
            return frozenset()

    def _read_only(self, named: Mapping[str, Any]) -> frozenset[str]:
        is_compiled = isinstance(self._kernel, JITFunction)
        if is_compiled:
            declared = self._kernel
        else:
            from . import interpreter

            declared = interpreter.twin(self._kernel)
        added = additions(self._varying, named)
        key = _Specialisation(declared, named).key() + repr(list(map(_constants_of, added)))
        if (known := self._known.get(key)) is not None:
            return known
        if len(self._known) >= _MOST_KEPT:
            self._known.clear()
        self._known[key] = frozenset()  # So that a failure is not met again at each launch.

        on_gpu = is_compiled and torch.cuda.is_available()
        target = triton.runtime.driver.active.get_current_target() if on_gpu else _HOPPER
        each = (
            _Specialisation(declared, {**named, **more}) for more in additions(self._layers, named)
        )
        scope: AbstractContextManager[None] = (
            nullcontext() if is_compiled else interpreter.compiling()
        )
        proofs = []
        with scope:
            for specialisation in {one.key(): one for one in each}.values():
                with suppress(CompileTimeAssertionFailure):  # An autotuner passes over it too.
                    proofs.append(specialisation.read_only(declared, target))
        known = self._known[key] = frozenset.intersection(*proofs)
        return known


def _constants_of(added: Mapping[str, Any]) -> list[Any]:
    return [
        _type(each) if isinstance(each, torch.Tensor) else _constant(each)
        for each in added.values()
    ]
