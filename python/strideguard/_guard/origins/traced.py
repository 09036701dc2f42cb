"""The call site of a launch or a call that a compiler is tracing."""

import functools
import os
import traceback

import torch

from ... import _errors
from .sites import CallSite, Part, site_at

# The folders of this package and of PyTorch.
_MACHINERY = tuple(os.path.dirname(str(each.__file__)) + os.sep for each in (_errors, torch))


@functools.cache
def _call_site(place: tuple[str, int] | None, callee: str) -> CallSite:
    return CallSite(Part.CALLS) if place is None else site_at(*place, callee)


def _launching_line() -> tuple[str, int] | None:
    """The file and the line of the launch that is being traced.

    Dynamo keeps a stack of its own for the code that it reads. Other tracers really run the code.
    """
    traced = torch._guards.TracingContext.extract_stack() if _is_dynamo_reading() else []
    for frame in reversed(traced or traceback.extract_stack()):
        place = (frame.filename, frame.lineno or 0)
        if not place[0].startswith(_MACHINERY) and _call_site(place, "").part != Part.PASSES_ON:
            return place
    return None


def _is_dynamo_reading() -> bool:
    """Whether Dynamo has called this package itself, and not through code of the user's."""
    for frame in reversed(traceback.extract_stack()):
        if not frame.filename.startswith(_MACHINERY[0]):
            return frame.filename.startswith(os.path.join(_MACHINERY[1], "_dynamo"))
    return False


def traced_site(callee: str = "") -> CallSite:
    return _call_site(_launching_line(), callee)
