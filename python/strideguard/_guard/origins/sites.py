"""Call sites: the places in a program's source that lead to a launch."""

import ast
import enum
import functools
import inspect
import itertools
import sys
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import executing

from .copies import OwnCopy, copies_passed
from .flow import Launch, read_launch, scope_of

_serials = itertools.count(1)
# The modules that hand a call on to a kernel, an autograd.Function, an operator or a module.
_PASSING_ON = (
    "triton.runtime",
    "torch.autograd.function",
    "torch._ops",
    "torch._library",
    "torch.nn.modules.module",
)


class Part(enum.IntEnum):
    """What a frame has to do with a launch."""

    PASSES_ON = 0  # It hands its caller's arguments on as they are.
    WRAPS = 1  # It belongs to a wrapper around a kernel, which may add arguments.
    LAUNCHES = 2  # It calls `kernel[grid](...)`.
    CALLS = 3  # It makes another call, which is the launch unless a wrapper has made it.


@dataclass(eq=False)
class CallSite:
    part: Part
    call: ast.Call | None = None  # None if the source is not at hand.
    serial: int = field(default_factory=lambda: next(_serials))

    @functools.cached_property
    def launch(self) -> Launch | None:
        return None if self.call is None else read_launch(self.call, {})

    @functools.cached_property
    def copies(self) -> dict[ast.expr, OwnCopy]:
        return copies_passed(self.launch, self.call) if self.launch and self.call else {}


def variables_of(frame: FrameType) -> dict[str, Any]:
    """The frame's own variables.

    Before Python 3.13 the frame keeps a copy of them, which would keep its tensors alive.
    """
    code, kept = frame.f_code, frame.f_locals
    variables = dict(kept)
    is_in_use = sys.gettrace() is not None or "locals" in code.co_names or "vars" in code.co_names
    if isinstance(kept, dict) and code.co_flags & inspect.CO_OPTIMIZED and not is_in_use:
        kept.clear()
    return variables


def _only_passes_on(call: ast.Call) -> bool:
    """Whether it is `f(*args, **kwargs)`, in a function that has just those parameters."""
    function = scope_of(call)
    if not isinstance(function, ast.FunctionDef | ast.Lambda):
        return False
    own = function.args
    names = [each.arg for each in (own.vararg, own.kwarg) if each is not None]
    passed = [
        *(each.value if isinstance(each, ast.Starred) else None for each in call.args),
        *(each.value for each in call.keywords if each.arg is None),
    ]
    uses = [each for each in ast.walk(function) if isinstance(each, ast.Name) and each.id in names]
    return not (own.posonlyargs or own.args) and bool(passed) and set(uses) == set(passed)


def _site_of_call(call: ast.AST | None) -> CallSite:
    if not isinstance(call, ast.Call):
        return CallSite(Part.CALLS)
    if _only_passes_on(call):
        return CallSite(Part.PASSES_ON)
    return CallSite(Part.LAUNCHES if isinstance(call.func, ast.Subscript) else Part.CALLS, call)


def site_of(frame: FrameType) -> CallSite:
    """The call that a frame is making."""
    module = str(frame.f_globals.get("__name__"))
    if module.partition(".")[0] == "strideguard" or module.startswith(_PASSING_ON):
        return CallSite(Part.PASSES_ON)
    if module.startswith("torch._higher_order_ops"):  # It runs a graph, whose source is elsewhere.
        return CallSite(Part.LAUNCHES)
    code = frame.f_code
    if "self" in (*code.co_varnames, *code.co_freevars):
        kinds = type(variables_of(frame).get("self")).__mro__
        if any(each.__name__ == "KernelInterface" for each in kinds):
            return CallSite(Part.WRAPS)
    return _site_of_call(call_in(frame))


def call_in(frame: FrameType) -> ast.Call | None:
    """The call that a frame is making, whatever its part. None if the source is not at hand."""
    node = executing.Source.executing(frame).node
    return node if isinstance(node, ast.Call) else None


def site_at(filename: str, line: int, callee: str = "") -> CallSite:
    """The call that begins on a line, for a compiler that has no frame to show. Among several, a
    call of the function named `callee` comes first, then a launch, and then the outermost."""
    tree = executing.Source.for_filename(filename).tree
    calls = [
        node
        for node in (ast.walk(tree) if tree else ())
        if isinstance(node, ast.Call) and node.lineno == line
    ]
    launches = [each for each in calls if isinstance(each.func, ast.Subscript)]
    named = [each for each in calls if callee and callee in ast.unparse(each.func).split(".")]
    outermost = [each for each in calls if isinstance(getattr(each, "parent", None), ast.stmt)]
    found = named or launches or outermost
    return _site_of_call(found[0] if len(found) == 1 else None)
