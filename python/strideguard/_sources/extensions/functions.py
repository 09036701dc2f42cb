"""Wraps the functions of an extension, so that its launches can be matched with their tensors."""

import functools
import importlib
import re
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from types import BuiltinFunctionType, ModuleType
from typing import Any

from ... import _core
from ..._functions.parameters import documented_names
from .elf import ElfFile

# The dispatch keys under which an operator may have a kernel for the GPU, the nearest first.
_KEYS = ("CUDA", "CompositeExplicitAutograd", "CompositeImplicitAutograd")
# The releases of PyTorch whose structs watch/operators.cpp was checked against.
_OLDEST_MIRRORED, _NEWEST_MIRRORED = (2, 11), (2, 16)

_wrapped: set[str] = set()
# For each wrapped function, by its id(): its module, that module's file, and its path there.
homes: dict[int, tuple[str, str, str]] = {}
libraries_of_operators: dict[str, str] = {}  # By name, without the overload.
_registrations: list[Any] = []  # A registration ends when its object is freed.


def _can_read_tensors() -> bool:
    if not hasattr(sys.modules.get("torch"), "library"):
        return False
    importlib.import_module("strideguard._arrays.libraries.torch")
    return True


def _is_pybind11s(value: Any) -> bool:
    """pybind11 gives each function an object of its own as `self`."""
    if not isinstance(value, BuiltinFunctionType):
        return False
    return type(value.__self__).__name__.startswith(("PyCapsule", "pybind11_"))


def _functions_in(owner: Any, module: str, visited: set[int]) -> Iterator[tuple[str, Any]]:
    """With those of its classes and submodules, each after the attributes that lead to it."""
    visited.add(id(owner))
    for name, value in list(vars(owner).items()):
        if type(value).__name__ in ("instancemethod", "staticmethod"):
            value = value.__func__
        if _is_pybind11s(value):
            yield name, value
        elif isinstance(value, ModuleType | type) and id(value) not in visited:
            home = value.__name__ if isinstance(value, ModuleType) else value.__module__
            if f"{home}.".startswith(f"{module}."):
                yield from ((f"{name}.{a}", b) for a, b in _functions_in(value, module, visited))


def wrap_module(module: ModuleType) -> None:
    if _can_read_tensors():
        for path, function in _functions_in(module, module.__name__, set()):
            homes[id(function)] = (module.__name__, str(module.__file__), path)
            _core.wrap_in_place(function, documented_names(function))


def _registering_file(name: str, key: str) -> bytes | None:
    """The source file that has registered an operator's kernel for a dispatch key."""
    dump = sys.modules["torch"]._C._dispatch_dump(name)
    found = re.search(rf"^{key}(?:\[alias\])?: registered at (.*):\d+ ::", dump, re.MULTILINE)
    return found[1].encode() + b"\0" if found else None


def _has_shortcut(schema: Any, key: str, version: str) -> bool:
    """Whether the operator's calls may go round Python, as watch/operators.cpp describes.

    That code cannot look into a container. Nor can it tell the tensors that have no memory of their
    own, as under vmap, and only an implicit composite is given those.
    """
    release = tuple(map(int, re.findall(r"\d+", version)[:2]))
    types = {str(each.type) for each in schema.arguments} - {"Tensor", "Optional[Tensor]"}
    return (
        _OLDEST_MIRRORED <= release <= _NEWEST_MIRRORED
        and key != "CompositeImplicitAutograd"
        and not any(re.search(r"\b(Tensor|Any\w*)\b", each) for each in types)
    )


def _wrap_operator(name: str, key: str) -> None:
    import torch

    namespace, _, rest = name.partition("::")
    base, _, overload = rest.partition(".")
    schema = torch._C._get_schema(f"{namespace}::{base}", overload)
    kernel = torch._C._dispatch_get_computed_kernel_for_dispatch_key(
        name, torch._C.DispatchKey.CUDA
    )
    names = [each.name for each in schema.arguments]
    function = _core.ExtensionFunction(kernel.call_boxed, ["keyset", *names], name)
    _registrations.append(library := torch.library.Library(namespace, "IMPL"))
    register = functools.partial(
        library.impl, rest, function, key, with_keyset=True, allow_override=True
    )
    with warnings.catch_warnings():  # PyTorch warns of any kernel that takes another's place.
        warnings.simplefilter("ignore")
        if _has_shortcut(schema, key, torch.__version__):
            _core.register_with_shortcut(kernel, names, register)
        else:
            register()


def wrap_operators(libraries: Mapping[str, ElfFile]) -> None:
    """A kernel is a library's if the name of the file that registered it is among its strings."""
    if not _can_read_tensors():
        return
    torch = sys.modules["torch"]
    for name in torch._C._dispatch_get_all_op_names():
        if name.startswith(("aten::", "prims::")) or name in _wrapped:
            continue
        keys = (
            each for each in _KEYS if torch._C._dispatch_has_kernel_for_dispatch_key(name, each)
        )
        key = next(keys, None)
        file = key and _registering_file(name, key)
        paths = (path for path, each in libraries.items() if file and each.has_any_text([file]))
        if key and (path := next(paths, None)):
            _wrapped.add(name)
            libraries_of_operators[name.partition(".")[0]] = path
            # An operator has no schema yet if Python is to define it. Its launches are still seen.
            with suppress(RuntimeError):
                _wrap_operator(name, key)
