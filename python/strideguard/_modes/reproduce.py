"""The lines of Python that reproduce a finding of --provoke."""

import dataclasses
import keyword
import math
import re
from typing import Any

import torch

from .._arrays.libraries import dtype_name
from .._guard.containers import is_container, items_of, values_in
from .._trials.job import Job, StrideOf
from .targets import Target

_MAX_LISTED = 64


def _making(array: Any) -> str:
    """Integers may be indices or offsets, so they keep their values, or at least their range."""
    tensor = torch.as_tensor(array.get() if hasattr(array, "get") else array).detach()
    dtype, shape = f"torch.{dtype_name(tensor.dtype)}", tuple(tensor.shape)
    options = f", device={tensor.device.type!r}" * (tensor.device.type != "cpu")
    if tensor.is_floating_point() or tensor.is_complex():
        is_positive = not tensor.is_complex() and bool((tensor.float() > 0).all())
        made = f"torch.{'rand' if is_positive else 'randn'}({shape}{options})"
        made += f".to({dtype})" * (tensor.dtype != torch.float32)
    elif tensor.numel() <= _MAX_LISTED:
        made = f"torch.tensor({tensor.tolist()}, dtype={dtype}{options})"
    else:
        low, high = int(tensor.long().min()), int(tensor.long().max())
        made = f"torch.randint({low}, {high + 1}, {shape}{options}).to({dtype})"
    if isinstance(array, torch.Tensor):
        return made + ".requires_grad_()" * bool(array.requires_grad)
    return f"cupy.asarray({made})" if hasattr(array, "get") else f"{made}.numpy()"


class _Writer:
    def __init__(self, job: Job, taken: set[str]) -> None:
        self._taken = taken
        self.variables = {id(each): self._variable(name) for name, each in job.arrays.items()}
        self.lines = [f"{self.variables[id(x)]} = {_making(x)}" for x in job.arrays.values()]

    def _variable(self, name: str) -> str:
        variable = re.sub(r"[^A-Za-z0-9_]+", "_", name).strip("_") or "x"
        while variable in self._taken or keyword.iskeyword(variable) or variable[0].isdigit():
            variable = f"_{variable}"
        self._taken.add(variable)
        return variable

    def expression(self, name: str, value: Any, depth: int = 0) -> str:
        if id(value) in self.variables:
            return self.variables[id(value)]
        if isinstance(value, StrideOf):
            scale = f" * {value.scale}" * (value.scale != 1)
            return f"{self.variables[id(value.array)]}.stride({value.axis}){scale}"
        if type(value) is float and not math.isfinite(value):
            return f"float({str(value)!r})"
        if type(value) in (bool, int, float, str, type(None), torch.dtype, slice):
            return ascii(value)
        if isinstance(value, torch.device):
            return f"torch.device({str(value)!r})"
        if is_container(value) and isinstance(value, tuple | list | dict) and depth < 8:
            items = [(key, self.expression(name, x, depth + 1)) for key, x in items_of(value)]
            if isinstance(value, dict):
                return "{" + ", ".join(f"{self.expression(name, k)}: {x}" for k, x in items) + "}"
            listed = ", ".join(each for _, each in items)
            return (
                f"[{listed}]" if isinstance(value, list) else f"({listed}{',' * (len(items) == 1)})"
            )
        variable = self._variable(name)
        self.lines.append(f"{variable} = ...  # Your {ascii(type(value).__name__)[1:-1]}.")
        if not dataclasses.is_dataclass(value) or depth >= 8:
            return variable
        fields = [
            f", {key}={self.expression(key, each, depth + 1)}"
            for key, each in items_of(value)
            if any(id(leaf) in self.variables for leaf in values_in(each))
        ]
        self.lines.insert(0, "import dataclasses")
        return f"dataclasses.replace({variable}{''.join(fields)})"


def lines_for(job: Job, target: Target, layout: str) -> list[str]:
    path = target.path.rpartition("<locals>.")[2]
    first = path.partition(".")[0]
    imports = ["import torch, strideguard as sg"]
    imports += ["import cupy"] * any(hasattr(each, "get") for each in job.arrays.values())
    if target.module == "torch":
        path = f"torch.{path}"
        loads = target.reference.loads[:-1] if target.reference else ()
        imports += [
            f"import {name}" if name else f"torch.ops.load_library({file!r})"
            for name, file in loads
        ]
    elif target.module != "__main__" and "<locals>" not in target.path:
        imports.append(f"from {target.module} import {first}")
    writer = _Writer(job, {"torch", "sg", "cupy", "dataclasses", first})
    given = [writer.expression(name, each) for name, each in job.args]
    for name, each in job.kwargs.items():
        value = writer.expression(name, each)
        is_plain = name.isidentifier() and not keyword.iskeyword(name)
        given.append(f"{name}={value}" if is_plain else f"**{{{name!a}: {value}}}")
    variables = ", ".join(writer.variables.values())
    return [
        *dict.fromkeys([*imports, *writer.lines]),
        f"call = lambda {variables}: {path}({', '.join(given)})",
        f"sg.testing.assert_layout_invariant(call, {variables}, layouts=[{layout!r}])",
    ]
