"""Keeps the trials of a watched program from leaving any trace in it."""

import dataclasses
import io
import logging
import threading
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

from .. import _core
from .._guard.stats import stats
from . import allocations
from .objects import SavedObjects
from .tensors import SavedTensors


@dataclass
class Notes:
    """What is seen of one run."""

    flagged: str = ""  # The first finding on one of its launches.
    stopped: str = ""  # The finding on a launch that was not made, since it would leave its view.
    has_drawn: bool = False  # It has taken random numbers from PyTorch.


class _Current(threading.local):
    isolation: "Isolation | None" = None


current = _Current()


def _zero(tensor: torch.Tensor) -> None:
    if _core.is_in_trial():
        tensor.untyped_storage().fill_(0)


def _is_outside_trials(_: logging.LogRecord) -> bool:
    return not _core.is_in_trial()


def _random_state() -> list[bytes]:
    gpus = torch.cuda.default_generators if torch.cuda.is_initialized() else ()
    return [each.get_state().numpy().tobytes() for each in (torch.default_generator, *gpus)]


def _restore_stats(before: dict[str, Any]) -> None:
    if stats() == before:
        return
    _core.reset_copy_stats()
    for kernel, each in before.items():
        for is_captured, counts in enumerate((each, each.captured)):
            _core.count_copies(
                kernel, bool(is_captured), counts.copies, counts.bytes, counts.launches
            )


@contextmanager
def unobserved() -> Iterator[None]:
    """Sets aside the program's dispatch modes and its hooks for saved tensors. A checkpoint, or a
    counter of FLOPs, would take our work for the program's."""
    autograd, hooks = torch._C._autograd, []
    while (top := autograd._top_saved_tensors_default_hooks(True)) is not None:
        hooks.append(top)
        autograd._pop_saved_tensors_default_hooks()
    try:
        with _disable_current_modes():
            yield
    finally:
        for pack, unpack in reversed(hooks):
            autograd._push_saved_tensors_default_hooks(pack, unpack)


class Isolation:
    def __init__(self, roots: Iterable[Any], package: str) -> None:
        self._objects, self.tensors = SavedObjects(roots, package), SavedTensors()
        self.notes = Notes()

    @contextmanager
    def one_run(self) -> Iterator[None]:
        """It waits for the GPU, so that a fault is that of this run."""
        self.notes, before = Notes(), _random_state()
        try:
            with self.tensors:
                yield
            if torch.cuda.is_initialized():
                torch.cuda.synchronize()
        finally:
            self.notes = dataclasses.replace(self.notes, has_drawn=_random_state() != before)
            self._objects.restore()
            self.tensors.restore()


@contextmanager
def isolated(roots: Iterable[Any], package: str) -> Iterator[Isolation]:
    """Inside, launches are not reported, new memory has zeros, and nothing is printed. A backward
    pass runs on this thread."""
    logger, gpus = logging.getLogger("strideguard"), range(torch.cuda.device_count())
    with ExitStack() as stack:
        stack.callback(_core.set_in_trial, _core.set_in_trial(True))
        stack.enter_context(unobserved())
        stack.callback(_restore_stats, stats())
        logger.addFilter(_is_outside_trials)
        stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore")
        stack.enter_context(redirect_stdout(io.StringIO()))
        stack.enter_context(redirect_stderr(io.StringIO()))
        stack.enter_context(torch.random.fork_rng(gpus if torch.cuda.is_initialized() else ()))
        stack.enter_context(torch.autograd.set_multithreading_enabled(False))
        stack.enter_context(allocations.filling(_zero))
        stack.callback(setattr, current, "isolation", current.isolation)
        current.isolation = isolation = Isolation(roots, package)
        yield isolation
