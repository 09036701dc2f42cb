"""What the guards of Triton and CuPy kernels have in common."""

import itertools
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from .. import _core
from .._arrays.libraries import Library
from .._arrays.libraries.scratch import Scratch
from .._core import View
from .._errors import Finding, Refusal
from .._watch import report as _report
from . import policy as _policy
from .call import Call, Describe, Formal
from .contract import Contract
from .resolve import Resolver

Start: TypeAlias = Callable[[tuple[Any, ...], dict[str, Any]], Any]
Amend: TypeAlias = Callable[[_core.Contract], _core.Contract]

_identities = itertools.count(1)
_MACHINERY = {"strideguard", "torch", "triton", "cupy", "contextlib", "runpy"}
_MAX_CONTRACTS = 1024


def callers_line() -> tuple[str, int]:
    """The innermost line of the user's, or failing that, the outermost line."""
    for frame in _policy.frames_from(sys._getframe()):
        # Code that a compiler has generated has no module, or no file.
        package = str(frame.f_globals.get("__name__", "torch")).partition(".")[0]
        if package not in _MACHINERY and not frame.f_code.co_filename.startswith("<eval_with_key>"):
            break
    return frame.f_code.co_filename, frame.f_lineno or 0


class _WritesMore(Exception):
    """With the repaired arguments, the kernel may write a tensor that it only read before."""


class _Site(Scratch):
    """One launch that is not plainly valid, as the launcher sees it."""

    def __init__(
        self, library: Library, device: int, leaves: Sequence[str], start: Callable[..., Any]
    ) -> None:
        super().__init__(library, device)
        self.stream = library.stream(device)
        self.result: Any = None
        self._leaves = leaves
        self._start = start

    def is_capturing(self) -> bool:
        return self.library.is_capturing(self.device)

    def copy(self, destination: View, source: View) -> None:
        self.library.copy(destination, source)

    def run(self, changes: dict[int, View | int]) -> None:
        self.result = self._start(
            {
                self._leaves[position]: self.array(new) if isinstance(new, View) else new
                for position, new in changes.items()
            }
        )


class Guard(ABC):
    """A kernel whose launches are checked."""

    def __init__(
        self,
        name: str,
        formals: Sequence[Formal],
        contract: Contract,
        settings: _policy.Settings,
        *,
        library: Library,
        describe: Describe,
        none_is_safe: bool,
        any_layout: bool = False,
    ) -> None:
        self._name = name
        self._formals = formals
        self._settings = settings
        self._library = library
        self._describe = describe
        self._identity = next(_identities)
        self._resolver = Resolver(
            name, formals, contract, none_is_safe=none_is_safe, any_layout=any_layout
        )
        self._contracts: dict[object, _core.Contract] = {}
        names, defaults = (tuple(each[field] for each in formals) for field in (0, 1))
        self._screen = _core.Screen(names, defaults, describe)

    def __repr__(self) -> str:
        return f"<guarded kernel {self._name}>"

    def __deepcopy__(self, memo: object) -> "Guard":
        """As for a function, so that a module that holds one can be copied."""
        return self

    @abstractmethod
    def _read_only(self, call: Call) -> frozenset[str]:
        """The tensors of this call that the kernel's own code proves it does not write."""

    @abstractmethod
    def _rebuild(self, old: Any, new: Any) -> Any:
        """A value like `old`, for a new array, number or tuple."""

    @abstractmethod
    def _device(self) -> int | Callable[[], int] | None:
        """Where it runs: always there, wherever a function says, or where its tensors are."""

    def _judges_roles(self) -> bool:
        """Whether a launch is checked again, in time, once it is known what the kernel writes."""
        return False

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
        call = Call(self._name, self._formals, args, kwargs, self._describe)
        self._resolver.make_room(call)
        return call

    def _contract(self, call: Call, read_only: frozenset[str]) -> _core.Contract:
        key = (call.form(), read_only)
        contract = self._contracts.get(key)
        if contract is None:
            if len(self._contracts) >= _MAX_CONTRACTS:
                self._contracts.clear()
            contract = self._contracts[key] = self._resolver.resolve(call, read_only)
        return contract

    def _proved_read_only(self, call: Call) -> frozenset[str]:
        """It spares the look at the kernel's code if the user has given every role."""
        tensors = frozenset(call.tensors())
        every_role = [
            [each.role for each in self._contract(call, read_only).parameters]
            for read_only in (frozenset(), tensors)
        ]
        return frozenset() if every_role[0] == every_role[1] else self._read_only(call)

    def _findings(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Finding]:
        call = self._bind(args, kwargs)
        return _core.check(self._contract(call, self._proved_read_only(call)), call.facts())

    def _launch_unusual(self, call: Call, grid: Any, block: Any, start: Start) -> Any:
        """For a call that the screen did not pass: the first of its form, or one with a fault."""
        # A call that is valid if every open tensor is written is valid whichever of them are.
        if not any(each.is_variadic for each in self._formals):
            owners = [
                index if node.members is None else -1
                for index, node in enumerate(call.nodes)
                for _ in node.leaves()
            ]
            args, kwargs = call.with_changes({}, self._rebuild)
            contract = self._contract(call, frozenset())
            if_only_read = (
                self._contract(call, frozenset(call.tensors())) if self._judges_roles() else None
            )
            if self._screen.learn(args, kwargs, contract, if_only_read, owners, self._device()):
                passed = self._screen.passed(args, kwargs, grid, block)
                if passed is not None:
                    return start(passed, kwargs)
        return self._launch(call, grid, block, start)

    def _launch(
        self, call: Call, grid: Any, block: Any, start: Start, amend: Amend = lambda same: same
    ) -> Any:
        def attempt(read_only: frozenset[str]) -> Any:
            contract = amend(self._contract(call, read_only))
            return self._launch_under(contract, call, read_only, grid, block, start)

        try:
            return attempt(self._proved_read_only(call))
        except _WritesMore:
            return attempt(frozenset())

    def _launch_under(
        self,
        contract: _core.Contract,
        call: Call,
        read_only: frozenset[str],
        grid: Any,
        block: Any,
        start: Start,
    ) -> Any:
        def start_with(changes: dict[str, Any]) -> Any:
            args, kwargs = call.with_changes(changes, self._rebuild)
            # A new stride can reach a constexpr, and so choose other code.
            if changes and read_only and not read_only <= self._read_only(self._bind(args, kwargs)):
                raise _WritesMore
            return start(args, kwargs)

        facts = call.facts()
        device = self._device()
        if not isinstance(device, int):
            device = _core.likely_device(facts) if device is None else device()
        site = _Site(self._library, device, [leaf.name for leaf in call.leaves()], start_with)
        settings = _policy.merged(self._settings, _policy.current())
        filename, line = callers_line()
        try:
            _core.launch(
                contract,
                facts,
                site,
                identity=self._identity,
                grid=grid,
                block=block,
                policy=settings.policy,
                max_copy_bytes=settings.max_copy_bytes,
                where=(os.fsencode(filename), line),
            )
        except Refusal as refusal:
            if refusal.kernel is None:  # A hook of the kernel's may have launched another.
                refusal.kernel, refusal.filename, refusal.lineno = self._name, filename, line
                _report.count_refusal(self._name)
            raise
        return site.result
