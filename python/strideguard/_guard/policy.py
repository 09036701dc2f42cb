"""Which policy holds where."""

import operator
import sys
import threading
from collections.abc import Iterator
from contextlib import ContextDecorator
from types import FrameType
from typing import NamedTuple

from .. import _core
from .._errors import InvalidArgument, require_name


class Settings(NamedTuple):
    """None leaves a setting to what lies further out."""

    policy: str | None = None
    max_copy_bytes: int | None = None

    def require_valid(self) -> None:
        if self.policy is not None:
            require_name("policy", self.policy)
            _core.require_policy(self.policy)
        if (limit := self.max_copy_bytes) is not None:
            if not hasattr(limit, "__index__"):
                raise TypeError(f"max_copy_bytes is an int, not {type(limit).__name__}")
            if not 0 <= operator.index(limit) < 2**63:
                raise InvalidArgument(f"max_copy_bytes cannot be {limit}")


def merged(*innermost_first: Settings) -> Settings:
    name, limit = None, None
    for settings in innermost_first:
        name = settings.policy if name is None else name
        limit = settings.max_copy_bytes if limit is None else limit
    return Settings(name, limit)


class _Traced(threading.local):
    """The blocks that torch.compile has entered. It can follow nothing more than an attribute."""

    def __init__(self) -> None:
        self.blocks: tuple[Settings, ...] = ()


traced = _Traced()
_blocks_by_thread: dict[int, tuple[Settings, ...]] = {}


def is_compiling() -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and bool(torch.compiler.is_dynamo_compiling())


class policy(ContextDecorator):
    """What this thread's guarded launches do about a finding: "refuse", "copy", "warn" or "off".

    It holds in the backward passes that the thread starts, too.
    """

    def __init__(self, name: str, *, max_copy_bytes: int | None = None) -> None:
        self._settings = Settings(name, max_copy_bytes)
        if not is_compiling():
            self._settings.require_valid()

    def __enter__(self) -> None:
        if is_compiling():
            traced.blocks = (self._settings, *traced.blocks)
        else:
            thread = threading.get_ident()
            _blocks_by_thread[thread] = (self._settings, *_blocks_by_thread.get(thread, ()))

    def __exit__(self, *exception: object) -> None:
        if traced.blocks:
            traced.blocks = traced.blocks[1:]
        elif outer := _blocks_by_thread.pop(threading.get_ident())[1:]:
            _blocks_by_thread[threading.get_ident()] = outer


def frames_from(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def _modules(frame: FrameType) -> list[object]:
    return [each.f_globals.get("__name__") for each in frames_from(frame)]


def _is_started_by_python(thread: int, frame: FrameType) -> bool:
    return thread == threading.main_thread().ident or _modules(frame)[-1] == "threading"


def _blocks_behind_backward() -> tuple[Settings, ...]:
    """PyTorch runs a GPU's backward pass on a thread of its own, while the caller waits.

    It does not say whose pass that is, so the threads that wait must agree.
    """
    if not _blocks_by_thread or _is_started_by_python(threading.get_ident(), sys._getframe()):
        return ()
    waiting = {
        merged(*_blocks_by_thread.get(thread, ()))
        for thread, frame in sys._current_frames().items()
        if _is_started_by_python(thread, frame) and "torch.autograd" in _modules(frame)
    }
    return (Settings("refuse"),) if len(waiting) > 1 else tuple(waiting)


def current() -> Settings:
    own = _blocks_by_thread.get(threading.get_ident(), ())
    return merged(*traced.blocks, *own, *_blocks_behind_backward())
