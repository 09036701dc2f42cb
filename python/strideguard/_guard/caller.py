"""The line of the user's that a launch comes from."""

import sys
import traceback

_MACHINERY = {"strideguard", "torch", "triton", "cupy", "numba", "contextlib", "runpy"}


def callers_line() -> tuple[str, int]:
    """The innermost line of the user's, or failing that, the outermost line."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        # Code that a compiler has generated has no module, or no file.
        package = str(frame.f_globals.get("__name__", "torch")).partition(".")[0]
        if package not in _MACHINERY and not frame.f_code.co_filename.startswith("<eval_with_key>"):
            break
    return frame.f_code.co_filename, frame.f_lineno or 0
