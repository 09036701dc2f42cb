"""Guards every Triton kernel of this process, from the moment that the program imports Triton."""

import argparse
import importlib.abc
import importlib.util
import os
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from .. import _core
from .._errors import Error
from .._guard import policy as blocks
from . import report

POLICIES = ("refuse", "copy", "warn")
POLICY_HELP = (
    "what to do about a wrong or suspect launch (default: STRIDEGUARD_POLICY, or only report)"
)
WAIVE_HELP = "let one argument's verdicts through; both names may be globs, and it may be repeated"


def waiver(text: str) -> tuple[str, str]:
    kernel, _, argument = text.partition(":")
    if not kernel or not argument:
        raise argparse.ArgumentTypeError(f"write KERNEL:ARGUMENT, not {text!r}")
    return kernel, argument


class _AfterImport(importlib.abc.MetaPathFinder):
    """Importing Triton any sooner would come before the program has set its environment."""

    def __init__(self, name: str, then: Callable[[ModuleType], None]) -> None:
        self._name, self._then = name, then
        self._is_looking = False

    def find_spec(
        self, fullname: str, path: Any, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname != self._name or self._is_looking:
            return None
        self._is_looking = True
        try:
            spec = importlib.util.find_spec(fullname)
        finally:
            self._is_looking = False
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_and_go_on(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == self._name and self in sys.meta_path:
                sys.meta_path.remove(self)
                self._then(module)

        spec.loader.exec_module = execute_and_go_on  # type: ignore[method-assign]
        return spec


def _after_import(name: str, then: Callable[[ModuleType], None]) -> None:
    if name in sys.modules:
        then(sys.modules[name])
    else:
        sys.meta_path.insert(0, _AfterImport(name, then))


def start(policy: str | None, waivers: Sequence[tuple[str, str]]) -> report.Report:
    if not _core.can_read_ir():
        raise Error("this strideguard was built without LLVM 22, and cannot read a kernel's IR")
    if report.active is not None:
        return report.active
    if policy is None and os.environ.get("STRIDEGUARD_POLICY"):
        policy = _core.default_policy()

    def patch_compiled(triton: ModuleType) -> None:
        from .._sources.triton import everywhere

        everywhere.patch_run(triton.JITFunction)
        if policy is not None:
            everywhere.patch_indexing()
        _after_import(
            "triton.runtime.interpreter",
            lambda module: everywhere.patch_run(module.InterpretedFunction),
        )

    blocks.of_program = policy
    report.active = report.Report(waivers)
    _core.start_reporting()
    _after_import("triton", patch_compiled)
    return report.active
