"""Is shown each launch before it is made. src/watch/observer.hpp says what it may answer."""

import sys
import traceback
from collections.abc import Callable
from typing import Any

import torch

from .. import _core
from .._arrays.libraries import is_torch_capturing
from .._core import View
from .._trials import isolation
from .._watch import state
from .._watch.importing import uncompiled
from . import boundaries, memory, nonfinite, unwritten
from .calls import current
from .launch import Launch

_MAX_INDEX_BYTES = 1 << 30
_TIMING = {"do_bench", "do_bench_cudagraph", "_bench", "bench"}


def _is_timed() -> bool:
    """Whether an autotuner is launching, many times over and on outputs that mean nothing."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    return any(
        each.f_code.co_name in _TIMING
        and str(each.f_globals.get("__name__")).startswith(("triton.", "torch."))
        for each in frames
    )


def _in_trial(launch: Launch, trial: isolation.Isolation) -> bool | None:
    """A launch that is known to leave its tensor is not made, since it might fault."""
    for flag in launch.flags:
        text = f"In {launch.kernel}, {flag.argument} is {flag.message}"
        if not flag.message.startswith(("wrong", "suspect")):
            text = f"In {launch.kernel}, {flag.argument} breaks a rule: {flag.message}"
        trial.notes.flagged = trial.notes.flagged or text
        if flag.is_witnessed:
            trial.notes.stopped = text
            return False
    for operand in launch.operands:
        if operand.is_written:
            trial.tensors.before_write(operand.view.address)
    return None


def _wait_for(launch: Launch) -> None:
    for device in {each.view.device for each in launch.operands}:
        memory.wait_for(device)


def _verify(launch: Launch) -> Callable[[], None] | None:
    def unless_it_fails(step: Callable[[], Any]) -> Any:
        """A fault of the GPU's is the program's to meet."""
        try:
            with torch.no_grad():
                _wait_for(launch)
                return step()
        except RuntimeError as error:
            cause = str(error).partition("\n")[0]
            launch.row.note(f"The values of a launch were not verified: {cause}")
            return None

    def before() -> Callable[[], bool]:
        unwritten.settle(only_dropped=True)
        look_again = nonfinite.watch(launch)
        _wait_for(launch)  # The launch may be on another stream than our copies.
        return look_again

    def after() -> None:
        is_flagged, opened = look_again(), unwritten.after_launch(launch)
        for call in current.calls:
            call.is_flagged_for_values |= is_flagged
            call.opened += opened

    look_again = unless_it_fails(before)
    return look_again and (lambda: unless_it_fails(after))


class Observer:
    @property
    def dumps(self) -> bool:
        return state.modes.dumps is not None

    @uncompiled
    def read(self, view: View) -> bytes:
        is_wanted = state.modes.verifies or _core.is_in_trial()
        if not is_wanted or view.shape[0] > _MAX_INDEX_BYTES or is_torch_capturing() or _is_timed():
            return b""
        return memory.bytes_of(view)

    @uncompiled
    def before_launch(self, described: Any, row: _core.Row) -> Any:
        launch = Launch.of(described, row)
        if (trial := isolation.current.isolation) is not None:
            return _in_trial(launch, trial)
        own = [each for each in current.calls if not each.is_pytorchs]
        for call in reversed(own):
            call.last = launch
            if call.is_outermost:
                break
        for call in own:
            call.is_blind |= not launch.is_seen_whole
        if not state.modes.verifies or is_torch_capturing() or _is_timed():
            return None
        return _verify(launch)

    @uncompiled
    def call_extension(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if state.modes.is_worker:
            return function.call_under_policy(args, kwargs)
        return boundaries.call_extension(function, args, kwargs, sys._getframe(1))
