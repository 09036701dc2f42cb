"""The types and constants of a call, as far as they decide which tensors a kernel writes."""

from collections.abc import Mapping
from typing import Any

import torch
from triton.runtime.jit import MockTensor, TensorWrapper, mangle_type

from ..._guard.call import members_of
from ..._guard.containers import tuple_like
from .compiler import Compilation, compilable
from .values import is_descriptor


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


class Specialisation:
    """The types and constants of one call, which are all that the IR depends on."""

    def __init__(self, kernel: Any, named: Mapping[str, Any]) -> None:
        self._warps = {"num_warps": named["num_warps"]} if "num_warps" in named else {}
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

    def triton_ir(self, kernel: Any) -> tuple[Any, Any]:
        """A module, and the context that it must not outlive."""
        return Compilation(self.signature, self.constants, {}, self._warps).triton_ir(kernel)
