"""Acts on a library once the program has imported it.

Importing it any sooner would come before the program has set its environment.
"""

import functools
import importlib.abc
import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


class _AfterImport(importlib.abc.MetaPathFinder):
    def __init__(self) -> None:
        self.waiting: dict[str, list[Callable[[ModuleType], None]]] = {}
        self._looking_for: set[str] = set()

    def find_spec(
        self, fullname: str, path: Any, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname not in self.waiting or fullname in self._looking_for:
            return None
        self._looking_for.add(fullname)
        try:
            spec = importlib.util.find_spec(fullname)
        finally:
            self._looking_for.remove(fullname)
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_and_go_on(module: ModuleType) -> None:
            execute(module)
            for then in self.waiting.pop(module.__name__, ()):
                then(module)

        spec.loader.exec_module = execute_and_go_on  # type: ignore[method-assign]
        return spec


@functools.cache
def _finder() -> _AfterImport:
    sys.meta_path.insert(0, finder := _AfterImport())
    return finder


def after_import(name: str, then: Callable[[ModuleType], None]) -> None:
    if sys.modules.get(name) is not None and name not in _finder().waiting:
        then(sys.modules[name])
    else:
        _finder().waiting.setdefault(name, []).append(then)


def _skip(function: Function, action_below: str) -> Function:
    def skip(_: ModuleType) -> None:
        from torch._C._dynamo import eval_frame

        actions = eval_frame._FrameAction
        strategy = eval_frame._FrameExecStrategy(actions.SKIP, getattr(actions, action_below))
        eval_frame.set_code_exec_strategy(function.__code__, strategy)

    after_import("torch", skip)
    return function


def uncompiled(function: Function) -> Function:
    """Keeps torch.compile from compiling a function or what it calls, when that runs between
    two graphs."""
    return _skip(function, "SKIP")


def only_inlined(function: Function) -> Function:
    """Lets torch.compile trace a function as part of its caller, and never by itself."""
    return _skip(function, "DEFAULT")
