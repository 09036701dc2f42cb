"""The line of the user's that a launch comes from."""

import sys
import traceback
from types import FrameType

_MACHINERY = {"strideguard", "torch", "triton", "cupy", "numba", "contextlib", "runpy"}


def _is_users(frame: FrameType) -> bool:
    # Code that a compiler has generated has no module, or no file.
    package = str(frame.f_globals.get("__name__", "torch")).partition(".")[0]
    return package not in _MACHINERY and not frame.f_code.co_filename.startswith("<eval_with_key>")


def _waiting_for_backward() -> list[FrameType]:
    """The stack of the thread that waits for a backward pass, if there is just one. PyTorch runs a
    GPU's pass on a thread of its own, which may have no frame of the user's."""
    tops = sys._current_frames().values()
    waiting = [each for each in tops if each.f_code.co_name == "_engine_run_backward"]
    return [each for each, _ in traceback.walk_stack(waiting[0])] if len(waiting) == 1 else []


def callers_frame(start: FrameType | None = None) -> FrameType:
    """The innermost frame of the user's, or failing that, the outermost frame."""
    frame = start or sys._getframe(1)
    while not _is_users(frame) and frame.f_back is not None:
        frame = frame.f_back
    if not _is_users(frame):
        frame = next(filter(_is_users, _waiting_for_backward()), frame)
    return frame


def callers_line(start: FrameType | None = None) -> tuple[str, int]:
    frame = callers_frame(start)
    return frame.f_code.co_filename, frame.f_lineno or 0
