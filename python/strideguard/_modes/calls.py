"""One call at which a function is tried, from its entry to its return."""

import collections
import enum
import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

import torch

from .._arrays.layouts import kind_of_layout
from .._arrays.libraries import find_library, is_tensor, is_torch_capturing, library_of
from .._arrays.libraries.dlpack import Dlpack
from .._errors import InvalidArgument
from .._guard.caller import callers_line
from .._guard.containers import mapped, values_in
from .._trials.isolation import unobserved
from .._trials.job import Job, NotTried, arrays_in
from .._trials.search import first_line
from .._trials.tensors import has_memory
from .._trials.twins import layout_of, twin
from .._watch import state
from .._watch.importing import uncompiled
from . import nonfinite, provoke, strides, unwritten
from .launch import Launch
from .targets import Target

# After so many calls that launch nothing, a function's arguments are no longer copied beforehand.
_QUIET_CALLS = 3
# A string may choose a path through the function, or may be a name that is new at every call.
_MAX_WORDS = 8

_words: dict[Any, set[Any]] = collections.defaultdict(set)
_tried: set[Any] = set()
_quiet: collections.Counter[Any] = collections.Counter()


class _Open(threading.local):
    def __init__(self) -> None:
        self.calls: list[Call] = []  # The outermost first.


current = _Open()


def is_array(value: Any) -> bool:
    """Whether it is an array that can be given another layout."""
    if is_tensor(value) and not has_memory(value):
        return False
    library = find_library(value)
    if library is None or isinstance(library, Dlpack) or not hasattr(value, "__setitem__"):
        return False
    try:
        library.view(value)
    except InvalidArgument:
        return False
    return True


class Call:
    """`identity` is the same for all calls of one function. `find` gives that function, and is only
    called if there are trials to make."""

    def __init__(
        self,
        identity: Any,
        package: str | None,
        args: list[tuple[str, Any]],
        kwargs: dict[str, Any],
        find: Callable[[], Target | None],
    ) -> None:
        self.package, self._args, self._kwargs, self._find = package, args, kwargs, find
        self._identity, self.arrays = identity, arrays_in([*args, *kwargs.items()], is_array)
        self.is_whole = False  # It is an operator's, so nothing inside it is tried.
        self.is_pytorchs = False
        self.is_outermost = True  # Its package has no call further out.
        self.is_provoked = state.modes.provokes
        self.why_not = ""  # Why it cannot be called again.
        self.last: Launch | None = None  # Of its own package.
        self.has_backward = False  # A Function of its package has been applied.
        self.is_blind = False  # It has made a launch that the judge has not seen whole.
        self.is_flagged_for_values = False
        self.opened: list[int] = []

    def _keys(self) -> dict[Any, bool]:
        """The key of each search that is due, with whether it is of the real layouts."""
        values = values_in([[each for _, each in self._args], self._kwargs])
        words = tuple(each for each in values if isinstance(each, str | enum.Enum))
        if len(known := _words[self._identity]) < _MAX_WORDS:
            known.add(words)
        flags = (*(each for each in values if isinstance(each, bool)), words in known and words)
        kinds = tuple(
            (
                name,
                tuple(size > 1 for size in each.shape),
                str(each.dtype),
                str(getattr(each, "device", "")),
                getattr(each, "requires_grad", False),
            )
            for name, each in self.arrays.items()
        )
        keys: dict[Any, bool] = {(self._identity, kinds, flags): False} if self.is_provoked else {}
        if state.modes.verifies and not self.is_pytorchs:
            orders = tuple(kind_of_layout(library_of(x).view(x)) for x in self.arrays.values())
            keys |= {(self._identity, kinds, flags, orders): True} if any(orders) else {}
        return {key: is_real for key, is_real in keys.items() if key not in _tried}

    @uncompiled
    def enter(self, caller: FrameType | None = None) -> None:
        self._line = callers_line(caller)
        self._caller: FrameType | None = caller or sys._getframe(1)
        wants_gradients = any(getattr(x, "requires_grad", False) for x in self.arrays.values())
        may_have_them = torch.is_grad_enabled() and not self.is_pytorchs
        self._has_gradients = (
            wants_gradients and (self.has_backward or torch.is_grad_enabled())
        ) or may_have_them
        is_live = not is_torch_capturing()
        self._due = self._keys() if is_live else {}
        self._has_finite_inputs = False
        if state.modes.verifies and is_live and not self.is_pytorchs:
            self._has_finite_inputs = nonfinite.are_finite_or_new([self._args, self._kwargs])
        self._copies: dict[int, Any] | None = None
        if not self.why_not and any(_quiet[key] < _QUIET_CALLS for key in self._due):
            self._copy_arrays()
        current.calls.append(self)

    def _copy_arrays(self) -> None:
        try:
            with torch.no_grad(), unobserved():
                self._copies = {id(each): twin(each) for each in self.arrays.values()}
        except (RuntimeError, InvalidArgument, MemoryError) as error:
            self.why_not = f"its arguments cannot be copied ({first_line(error)})"
            return
        for each in self.arrays.values():
            if getattr(each, "requires_grad", False) and not torch.is_inference_mode_enabled():
                self._copies[id(each)].requires_grad_()
        self._layouts = {name: own for name, x in self.arrays.items() if (own := layout_of(x))}
        swap = self._copies.get
        self._copied = mapped([self._args, self._kwargs], lambda each: swap(id(each), each))

    def _job(self, target: Target, caller: FrameType | None, *, is_real: bool) -> Job:
        assert self._copies is not None
        swap = self._copies.get
        args, kwargs = self._copied
        if not self.is_pytorchs:
            found = strides.changes_for(self._args, self._kwargs, caller, self._copies)
            changes = mapped(found, lambda each: swap(id(each), each))
            args = [(name, changes.get(name, each)) for name, each in args]
            kwargs = {name: changes.get(name, each) for name, each in kwargs.items()}
        return Job(
            target.function,
            self.package or "",
            args=args,
            kwargs=kwargs,
            arrays={name: self._copies[id(each)] for name, each in self.arrays.items()},
            layouts=self._layouts if is_real else None,
            has_gradients=self._has_gradients
            and not is_real
            and not torch.is_inference_mode_enabled(),
            is_pytorchs=self.is_pytorchs,
            scratch=[
                x for x in self.arrays if any(w.covers(target.name, x) for w in state.waivers)
            ],
            autocast=[
                (device, torch.get_autocast_dtype(device))
                for device in ("cpu", "cuda")
                if torch.is_autocast_enabled(device)
            ],
        )

    @uncompiled
    def leave(self, result: Any, *, has_raised: bool) -> None:
        current.calls.remove(self)
        caller, self._caller = self._caller, None
        if has_raised:
            return
        if state.modes.verifies and self.last is not None:
            self._check_values(result, self.last)
        if self.last is None and not self.has_backward and not self.is_pytorchs:
            _quiet.update(self._due.keys())
        elif self._due:
            _tried.update(self._due)
            self._make_trials(caller)

    def _check_values(self, result: Any, last: Launch) -> None:
        is_finite = self._has_finite_inputs and not self.is_flagged_for_values
        if is_finite and self.is_whole and not last.is_seen_whole:
            nonfinite.check_results(last, result)
        if self.is_outermost:
            arguments = [self._args, self._kwargs]
            unwritten.after_call(arguments, result, self.opened, last, had_finite_inputs=is_finite)

    def _make_trials(self, caller: FrameType | None) -> None:
        if (target := self._find()) is None:
            return
        if self._copies is None and not self.why_not:
            self._copy_arrays()
        for is_real in self._due.values():
            try:
                if self.why_not:
                    raise NotTried(self.why_not)
                job = self._job(target, caller, is_real=is_real)
                provoke.try_job(job, target, self._line, may_fault=self.is_blind)
            except Exception as error:  # It is no error of the program's.
                reason = str(error) if isinstance(error, NotTried) else f"of {first_line(error)}"
                if not self.is_pytorchs or "nothing but NaN" not in reason:
                    state.write_event("untried", name=target.name, reason=reason)
