"""The packages that own kernels. The outermost call into one is where its functions are tried."""

import functools
import gc
import math
import os
import sys
from types import CodeType, ModuleType
from typing import Any

MACHINERY = {"strideguard", "torch", "triton", "cupy", "numba", "numba_cuda"}
_KERNEL_CLASSES = {"KernelInterface", "RawKernel", "RawModule", "CUDADispatcher", "Guard"}

packages: set[str] = set()
# The Triton kernels that have an infinity in their source, by name.
spelling_infinity: set[str] = set()


def package_of(module: object) -> str:
    return str(module).partition(".")[0]


def add(module: object) -> None:
    if package_of(module) not in MACHINERY:
        packages.add(package_of(module))


def package_with_file(path: str) -> str | None:
    """The package in whose folder a library lies."""
    for name, module in list(sys.modules.items()):
        if "." in name or not isinstance(module, ModuleType):
            continue
        folders = vars(module).get("__path__") or ()
        is_inside = isinstance(folders, list) and any(
            path.startswith(f"{x}{os.sep}") for x in folders
        )
        if is_inside or vars(module).get("__file__") == path:
            return name
    return None


def _is_infinity(value: Any) -> bool:
    value = vars(value).get("value") if type(value).__name__ == "constexpr" else value
    if isinstance(value, str):
        return value.lower().lstrip("+-") in ("inf", "infinity")
    return isinstance(value, float) and math.isinf(value)


def _spells_infinity(code: CodeType, names: dict[str, Any]) -> bool:
    used = (*code.co_consts, *code.co_names, *map(names.get, code.co_names))
    return any(map(_is_infinity, used)) or bool(spelling_infinity & {*code.co_names})


def _note_kernel(function: Any) -> None:
    add(function.__module__)
    if _spells_infinity(function.__code__, function.__globals__):
        spelling_infinity.add(function.__name__)


def follow_triton(kind: Any) -> None:
    """For the class of compiled kernels, or that of interpreted ones."""
    original = kind.__init__

    @functools.wraps(original)
    def initialise(kernel: Any, fn: Any, *args: Any, **kwargs: Any) -> None:
        original(kernel, fn, *args, **kwargs)
        _note_kernel(fn)

    kind.__init__ = initialise
    for each in gc.get_objects():
        if issubclass(type(each), kind) and vars(each).get("fn") is not None:
            _note_kernel(each.fn)


def _is_kernel(kind: type) -> bool:
    return any(
        each.__name__ in _KERNEL_CLASSES and package_of(each.__module__) in MACHINERY
        for each in kind.__mro__
    )


def is_owner(names: dict[str, Any]) -> bool:
    """For a module's globals. One that imports a kernel owns it too, and so does one that imports
    a lone module of kernels."""
    package = package_of(names.get("__name__"))
    if package in packages or package in MACHINERY or package in sys.stdlib_module_names:
        return package in packages

    def has_kernel(scope: dict[str, Any]) -> bool:
        return any(_is_kernel(type(each)) for each in list(scope.values()))

    modules = (vars(each) for each in list(names.values()) if type(each) is ModuleType)
    lone = (each for each in modules if each.get("__name__") in packages and "__path__" not in each)
    if has_kernel(names) or any(map(has_kernel, lone)):
        packages.add(package)
    return package in packages
