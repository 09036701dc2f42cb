"""Which policy holds where. What a policy does to a launch is the launcher's to decide."""

import operator
import sys
import threading
from contextlib import ContextDecorator
from contextvars import ContextVar, Token
from dataclasses import dataclass
from functools import partial
from inspect import iscoroutinefunction, isgeneratorfunction
from typing import Any, NamedTuple

from .. import _core, _slower
from .._errors import InvalidArgument, require_name
from .._pytorch import is_compiling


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
            _core.note_limit()


class _Traced(threading.local):
    """The blocks that torch.compile has entered. It can follow nothing more than an attribute."""

    def __init__(self) -> None:
        self.blocks: tuple[Settings, ...] = ()


@dataclass(eq=False)
class _Block:
    settings: Settings
    token: "Token[tuple[_Block, ...]] | None" = None  # It knows the context that the block is in.


_UNSET = Settings()
# Those of a kernel that has no guard of its own. A trial is of the code as it is, with no policy.
OF_WATCH = Settings()
of_program: str | None = None  # From --policy. It takes the place of STRIDEGUARD_POLICY.
traced = _Traced()
_blocks: ContextVar[tuple[_Block, ...]] = ContextVar("strideguard_blocks", default=())
_waiting_for_backward: dict[int, tuple[str | None, int | None]] = {}  # By thread.


class policy(ContextDecorator):
    """What guarded launches do about a finding: "refuse", "copy", "warn" or "off".

    The block holds in the thread or asyncio task that enters it, and in the tasks and backward
    passes that are started from there.
    """

    def __init__(self, name: str, *, max_copy_bytes: int | None = None) -> None:
        self._settings = Settings(name, max_copy_bytes)
        self._entered: list[_Block] = []
        if not is_compiling():
            self._settings.require_valid()

    def __call__(self, function: Any) -> Any:
        if iscoroutinefunction(function) or isgeneratorfunction(function):
            raise TypeError("the block would end before the function's body runs; put it inside")
        return super().__call__(function)

    def __enter__(self) -> None:
        if is_compiling():
            traced.blocks = (self._settings, *traced.blocks)
            return
        follow_backward_passes()
        block = _Block(self._settings)
        outer = (each for each in _blocks.get() if each.settings is not _UNSET)
        block.token = _blocks.set((block, *outer))
        self._entered.append(block)

    def __exit__(self, *exception: object) -> None:
        if traced.blocks and traced.blocks[0] == self._settings:
            traced.blocks = traced.blocks[1:]
            return
        # Generators can end their blocks in any order, and on any thread.
        blocks = _blocks.get()
        block = next((each for each in blocks if each in self._entered), self._entered[-1])
        self._entered.remove(block)
        token, block.token = block.token, None
        assert token is not None
        try:
            _blocks.reset(token)
        except ValueError:  # Another context entered it, and cannot be changed from here.
            block.settings = _UNSET
        _blocks.set(tuple(each for each in blocks if each is not block))


def _is_foreign_thread() -> bool:
    """Whether something other than Python started it, as PyTorch does for a GPU's backward pass."""
    return type(threading.current_thread()).__name__ == "_DummyThread"


def _wait() -> int | None:
    """Marks this thread as waiting for a backward pass, unless it is inside one already."""
    thread = threading.get_ident()
    if thread in _waiting_for_backward or _is_foreign_thread():
        return None
    _waiting_for_backward[thread] = current()
    return thread


def follow_backward_passes() -> None:
    """PyTorch runs a GPU's backward pass on a thread of its own, which has no context of ours."""
    autograd = sys.modules.get("torch.autograd")
    if autograd is None or hasattr(autograd, "_strideguard_follows"):
        return
    vars(autograd)["_strideguard_follows"] = True
    if run := getattr(autograd, "_engine_run_backward", None):
        resume = _waiting_for_backward.pop
        # Natively, since Dynamo would try to compile a Python frame that has the pass's tensors.
        vars(autograd)["_engine_run_backward"] = partial(_core.call_between, _wait, resume, run)
    else:
        _slower.note(
            "This PyTorch starts its backward passes in an unknown way",
            "an sg.policy() block does not reach those on a GPU",
        )


def current(nearest: Settings = _UNSET) -> tuple[str | None, int | None]:
    """Each setting comes from `nearest`, or else from the innermost block that gives it."""
    if nearest is OF_WATCH and _core.is_in_trial():
        return "off", None
    blocks: list[tuple[str | None, int | None]] = [*traced.blocks]
    for block in _blocks.get():
        blocks.append(block.settings)
    if _waiting_for_backward and _is_foreign_thread():
        # PyTorch does not say whose pass this is, so the threads that wait must agree.
        waiting = set(_waiting_for_backward.values())
        blocks += waiting if len(waiting) <= 1 else [Settings("refuse")]
    name, limit = nearest
    for outer_name, outer_limit in blocks:
        name = outer_name if name is None else name
        limit = outer_limit if limit is None else limit
    return name or (None if _core.is_in_trial() else of_program), limit
