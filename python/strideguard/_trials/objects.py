"""Puts back the Python objects that a trial has changed, such as a counter or a cache."""

import collections
import functools
import random
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from types import BuiltinMethodType, CellType, FunctionType, MethodType, ModuleType
from typing import Any

import torch

from .._arrays.libraries import find_library
from .._guard.containers import slots_of

_MAX_OBJECTS = 100_000
_MAX_ARRAY_BYTES = 64 << 20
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


def _restore_slots(live: Any, saved: dict[str, Any]) -> None:
    for name, each in saved.items():
        if getattr(live, name, _MISSING) is each:
            continue
        if each is _MISSING:
            object.__delattr__(live, name)
        else:
            object.__setattr__(live, name, each)


def _restore_array(live: Any, saved: Any) -> None:
    if live.shape == saved.shape and live.tobytes() != saved.tobytes():
        live[...] = saved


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
    the modules and the classes of just one package."""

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
        if issubclass(kind, list | set | collections.deque | bytearray):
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
        if kind is BuiltinMethodType:  # Such as the append() of a list.
            return [value.__self__]
        if kind is functools.partial:
            return [value.func, value.args, value.keywords]
        if kind is FunctionType:
            return self._save_function(value)
        if issubclass(kind, type):
            attributes = dict(vars(value)) if self._is_own(value.__module__) else {}
            self._undo.append(lambda: _restore_class(value, attributes))
            return attributes.values()
        if issubclass(kind, ModuleType):
            return [vars(value)] if self._is_own(value.__name__) else []
        if undo := _generator_state(value):
            self._undo.append(undo)
            return []
        if find_library(value):
            return self._save_array(value)
        is_left_alone = kind.__module__.partition(".")[0] in _LEFT_ALONE
        is_kernel = any(each.__name__ == "KernelInterface" for each in kind.__mro__)
        if (is_left_alone and not issubclass(kind, _KEPT_BY_TORCH)) or is_kernel:
            return []
        slots = {name: getattr(value, name, _MISSING) for name in slots_of(kind)}
        self._undo.append(lambda: _restore_slots(value, slots))
        return [getattr(value, "__dict__", None), *slots.values()]

    def _save_function(self, function: FunctionType) -> Iterable[Any]:
        """One of another package's, such as a hook, leads to the globals that its code names."""
        if str(function.__module__).partition(".")[0] in _LEFT_ALONE:
            return []
        scope = function.__globals__
        named = {each: scope[each] for each in function.__code__.co_names if each in scope}
        self._undo.append(lambda: scope.update(named))
        return [vars(function), function.__defaults__, function.__closure__, *named.values()]

    def _save_array(self, array: Any) -> Iterable[Any]:
        """PyTorch's tensors are saved only when they are about to be written."""
        if type(array).__name__ == "ndarray" and array.nbytes <= _MAX_ARRAY_BYTES:
            saved = array.copy()
            self._undo.append(lambda: _restore_array(array, saved))
        return []

    def restore(self) -> None:
        for undo in self._undo:
            undo()
