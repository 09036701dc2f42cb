"""Finds the caller's tensor that misses a write, when a kernel writes to the function's own copy.

A function that overwrites a contiguous argument works in place, so a strided one misses the write.
But a function may also take its argument for scratch and return it. The write is not missed if:

- autograd is running the function, since it gives a Function no outputs but its results;
- the caller stores the result over the tensor, as in `x = f(x)`;
- the caller is of the function's own package, takes the result, and does not merely hand on a
  tensor from outside. Such a caller has chosen the layout, and was tested with it.
"""

import ast
import functools
import inspect
import sys
import traceback
from types import CodeType, FrameType
from typing import Any

from ..._arrays.libraries import find_library, is_tensor
from ..._core import View
from ..._errors import InvalidArgument
from .copies import OwnCopy
from .flow import bindings, scope_of
from .passed import expression_for, passed_for, value_in
from .sites import CallSite, Part, site_of, variables_of


def made_by_caller(copy: OwnCopy, frame: FrameType, site: CallSite) -> OwnCopy | None:
    """For a parameter that goes to the kernel as it is. `site` is the call of its function."""
    assert site.call is not None
    argument = expression_for(copy.parameter, frame, site.call)
    if argument is None or (made := site.copies.get(argument)) is None:
        return None
    statement = site.call.parent  # type: ignore[attr-defined]
    if copy.is_returned and not isinstance(statement, ast.Expr | ast.Return):
        return None  # The caller has some use for the copy under another name.
    return made._replace(
        is_returned=made.is_returned or (copy.is_returned and isinstance(statement, ast.Return)),
        has_other_writers=made.has_other_writers or copy.has_other_writers,
    )


def original_of(copy: OwnCopy, frame: FrameType) -> View | None:
    """None if the caller's tensor is contiguous, cannot be found, or does not miss the write."""
    name = copy.parameter
    view = _strided(passed_for(name, frame) if copy.is_rebound else variables_of(frame).get(name))
    if view is None:
        return None
    callers = [each for each, _ in traceback.walk_stack(frame)][1:]
    if any(_is_autograd_step(each.f_code) for each in (frame, *callers)):
        return None
    may_give_result = copy.is_returned or copy.has_other_writers
    return view if not may_give_result or _is_missed(view, frame, callers) else None


def _strided(array: Any) -> View | None:
    if (is_tensor(array) and array.is_contiguous()) or (library := find_library(array)) is None:
        return None
    try:
        view = library.view(array)
    except InvalidArgument:
        return None
    return None if view.is_contiguous else view


@functools.lru_cache(1024)
def _is_autograd_step(code: CodeType) -> bool:
    """Whether it is the forward or backward pass of some autograd.Function."""
    module = sys.modules.get("torch.autograd.function")
    kinds = [module.Function] if module else []
    for kind in kinds:
        kinds += kind.__subclasses__()
    steps = (inspect.unwrap(each) for kind in kinds for each in (kind.forward, kind.backward))
    return any(getattr(each, "__code__", None) == code for each in steps)


def _package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _is_missed(original: View, frame: FrameType, callers: list[FrameType]) -> bool:
    """For a function whose result may be the copy, or may come from it."""
    package, is_outside = _package_of(frame), False
    for caller in callers:
        if (site := site_of(caller)).part == Part.PASSES_ON:
            continue
        is_outside |= _package_of(caller) != package
        if (call := site.call) is None:
            break
        if isinstance(call.parent, ast.Expr):  # type: ignore[attr-defined]
            return True  # The result is dropped.
        given = [*call.args, *(each.value for each in call.keywords)]
        views = ((each, _strided(value_in(caller, each))) for each in given)
        argument = next((each for each, x in views if x and x.place == original.place), None)
        if argument is not None and _is_stored_over(call, argument):
            return False
        if not _is_handed_on(call, argument):
            break
    return is_outside


def _is_stored_over(call: ast.Call, argument: ast.expr) -> bool:
    """Whether the call is `x = f(x)`, `x, y = f(x, y)`, `x[:] = f(x)` or `x.copy_(f(x))`."""
    targets: list[ast.AST] = []
    match call.parent:  # type: ignore[attr-defined]
        case ast.Assign(targets=given):
            targets = [x for each in given for x in getattr(each, "elts", [each])]
        case (
            ast.AnnAssign(target=target) | ast.Call(func=ast.Attribute(value=target, attr="copy_"))
        ):
            targets = [target]
    text = ast.unparse(argument)
    return any(ast.unparse(each) in (text, f"{text}[:]", f"{text}[...]") for each in targets)


def _is_handed_on(call: ast.Call, argument: ast.expr | None) -> bool:
    """Whether the caller passes its own parameter unchanged, and returns the call's result."""
    function = scope_of(call)
    if not isinstance(function, ast.FunctionDef | ast.Lambda) or not isinstance(argument, ast.Name):
        return False
    parameters = {each.arg for each in ast.walk(function.args) if isinstance(each, ast.arg)}
    is_returned = isinstance(call.parent, ast.Return | ast.Lambda)  # type: ignore[attr-defined]
    return is_returned and argument.id in parameters and bindings(function)[argument.id] == 1
