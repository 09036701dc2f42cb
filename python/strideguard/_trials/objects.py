"""Puts back the Python objects that a trial has changed, such as a counter or a cache."""

import collections
import functools
import random
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any

import torch

from .._arrays.libraries import find_library

_MAX_OBJECTS = 100_000
# What these packages keep is a cache of compiled code, or belongs to other threads or to the tests.
_LEFT_ALONE = {
    *("strideguard", "torch", "triton", "cupy", "numba", "numpy", "_pytest", "pluggy", "unittest"),
    *sys.stdlib_module_names - {"argparse", "collections", "types"},
}
_KEPT_BY_TORCH = (torch.nn.Module, torch.optim.Optimizer, torch.optim.lr_scheduler.LRScheduler)
_MISSING = object()


def _is_same(old: Iterable[Any], new: Iterable[Any]) -> bool:
    before, after = list(old), list(new)
    return len(before) == len(after) and all(a is b for a, b in zip(before, after, strict=True))


def _restore_dict(live: dict[Any, Any], saved: dict[Any, Any]) -> None:
    if len(live) == len(saved) and _is_same(live.values(), saved.values()):
        return
    for key in live.keys() - saved.keys():
        if not isinstance(live[key], ModuleType):  # Python imports a module only once.
            del live[key]
    live.update({key: each for key, each in saved.items() if live.get(key, _MISSING) is not each})


def _restore_class(kind: type, saved: dict[str, Any]) -> None:
    for key, each in saved.items():
        if vars(kind).get(key, _MISSING) is not each:
            setattr(kind, key, each)


def _restore_sequence(live: Any, saved: list[Any]) -> None:
    if not _is_same(live, saved):
        live.clear()
        (live.update if isinstance(live, set) else live.extend)(saved)


def _generator_state(value: Any) -> Callable[[], None] | None:
    """What puts a generator of random numbers back as it is now."""
    for read, write in (("get_state", "set_state"), ("getstate", "setstate")):
        kinds = [each.__name__ for each in type(value).__mro__]
        if {"Generator", "Random", "RandomState"} & {*kinds} and hasattr(type(value), read):
            return functools.partial(getattr(value, write), getattr(value, read)())
    if hasattr(type(value), "bit_generator"):
        state = value.bit_generator.state
        return lambda: setattr(value.bit_generator, "state", state)
    return None


class SavedObjects:
    """The objects that some roots lead to, through containers, attributes and closures. It enters
    the modules and the classes of one package, and no others."""

    def __init__(self, roots: Iterable[Any], package: str) -> None:
        self._package = package
        self._undo: list[Callable[[], None]] = []
        modules = (each for name, each in list(sys.modules.items()) if self._is_own(name))
        generators = [random._inst]
        if "numpy.random" in sys.modules:
            generators.append(sys.modules["numpy.random"].mtrand._rand)
        waiting = collections.deque([*generators, *roots, *modules])
        seen: dict[int, Any] = {}
        while waiting and len(seen) < _MAX_OBJECTS:
            value = waiting.popleft()
            if not isinstance(value, int | float | str | None) and id(value) not in seen:
                seen[id(value)] = value
                with suppress(Exception):  # An object may do anything when it is looked at.
                    waiting.extend(self._save(value))

    def _is_own(self, module: object) -> bool:
        return str(module).partition(".")[0] == self._package and self._package not in _LEFT_ALONE

    def _save(self, value: Any) -> Iterable[Any]:
        """Returns the objects that it leads to."""
        kind = type(value)
        if issubclass(kind, dict):
            saved = dict(dict.items(value))
            self._undo.append(lambda: _restore_dict(value, saved))
            return [each for key, each in saved.items() if key != "__builtins__"]
        if issubclass(kind, list | set | collections.deque):
            members = list(value)
            self._undo.append(lambda: _restore_sequence(value, members))
            return members
        if issubclass(kind, tuple):
            return value  # type: ignore[no-any-return]
        if kind is CellType:
            held = value.cell_contents
            self._undo.append(lambda: setattr(value, "cell_contents", held))
            return [held]
        if kind is MethodType:
            return [value.__self__, value.__func__]
        if kind is FunctionType:
            is_own = self._is_own(value.__module__)
            return [vars(value), value.__defaults__, value.__closure__] if is_own else []
        if issubclass(kind, type):
            attributes = dict(vars(value)) if self._is_own(value.__module__) else {}
            self._undo.append(lambda: _restore_class(value, attributes))
            return attributes.values()
        if issubclass(kind, ModuleType):
            return [vars(value)] if self._is_own(value.__name__) else []
        if undo := _generator_state(value):
            self._undo.append(undo)
            return []
        is_left_alone = kind.__module__.partition(".")[0] in _LEFT_ALONE or find_library(value)
        is_kernel = any(each.__name__ == "KernelInterface" for each in kind.__mro__)
        return (
            []
            if (is_left_alone and not issubclass(kind, _KEPT_BY_TORCH)) or is_kernel
            else [vars(value)]
        )

    def restore(self) -> None:
        for undo in self._undo:
            undo()
