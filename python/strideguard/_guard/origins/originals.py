"""Finds the caller's tensor that misses a write, when a kernel writes to the function's own copy.

A function that overwrites a contiguous argument works in place, so a strided one misses the write.
But a function may also take its argument for scratch, and give a result. Whether the write is then
wanted is left open if:

- autograd is running the function, since it gives a Function no outputs but its results;
- the function has a use of its own for the copy;
- a caller takes the result, and either is of the function's own package or has made the tensor
  itself, as in `f(x.t())`. Such a caller has chosen the layout, and was tested with it.
"""

import ast
import enum
import functools
import inspect
import sys
import traceback
from types import CodeType, FrameType
from typing import Any, NamedTuple

from ..._arrays.libraries import find_library, is_tensor
from ..._core import View
from ..._errors import InvalidArgument
from .copies import OwnCopy
from .flow import bindings, scope_of
from .passed import VIEW_ATTRIBUTES, VIEW_METHODS, expression_for, passed_for, value_in
from .sites import CallSite, Part, site_of, variables_of

_MAX_ARGUMENTS = 64


class Original(NamedTuple):
    """The fields of detail::Original, after its position."""

    view: View
    name: str
    function: str
    is_wanted: bool
    obstacle: str


class _Write(enum.Enum):
    """What a write to the copy is to the caller."""

    HANDED_BACK = enum.auto()
    OPEN = enum.auto()
    MISSED = enum.auto()


def original_of(
    copy: OwnCopy, argument: Any, frame: FrameType, site: CallSite | None, *, has_layers: bool
) -> Original | None:
    """None if the caller's tensor is contiguous, cannot be found, or gets the result.

    Given a `site`, the copy is one that the function's caller may have made there. With
    `has_layers`, something between the function and the kernel may write the copy.
    """
    maker = frame if site is None else frame.f_back
    if maker is None or maker.f_back is None or _is_held_by(maker.f_back, argument):
        return None
    if site is not None:
        if (made := _made_by_caller(copy, frame, site)) is None:
            return None
        copy, frame = made, maker
    name = copy.parameter
    view = _strided(
        passed_for(name, frame, is_quiet=copy.is_quiet)
        if copy.is_rebound
        else variables_of(frame).get(name)
    )
    if view is None:
        return None
    callers = [each for each, _ in traceback.walk_stack(frame)][1:]
    write = _what_callers_want(view, frame, callers) if copy.gives_result else _Write.MISSED
    if write is _Write.HANDED_BACK:
        return None
    is_open = copy.is_read or any(_is_autograd_step(each.f_code) for each in (frame, *callers))
    obstacle = f"something other than this launch may write the copy of {name} too"
    return Original(
        view,
        name,
        frame.f_code.co_name,
        is_wanted=write is _Write.MISSED and not is_open,
        obstacle=obstacle if copy.has_other_writers or has_layers else "",
    )


def _is_held_by(caller: FrameType, argument: Any) -> bool:
    """True proves that the argument is no copy. It spares most launches the rest of the search."""
    base = argument._base if is_tensor(argument) else None
    for value in variables_of(caller).values():
        if value is argument or (value is base and base is not None):
            return True
        if type(value) is tuple and any(each is argument for each in value[:_MAX_ARGUMENTS]):
            return True
    return False


def _made_by_caller(copy: OwnCopy, frame: FrameType, site: CallSite) -> OwnCopy | None:
    """For a parameter that goes to the kernel as it is. `site` is the call of its function."""
    assert site.call is not None
    argument = expression_for(copy.parameter, frame, site.call)
    if argument is None or (made := site.copies.get(argument)) is None:
        return None
    # The caller may get the copy back under another name.
    is_kept = not isinstance(site.call.parent, ast.Expr | ast.Return)  # type: ignore[attr-defined]
    return made._replace(
        is_read=made.is_read or copy.is_read or (copy.gives_result and is_kept),
        has_other_writers=made.has_other_writers or copy.has_other_writers,
        is_quiet=made.is_quiet and copy.is_quiet,
    )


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


def _what_callers_want(original: View, frame: FrameType, callers: list[FrameType]) -> _Write:
    """For a function that gives a result."""
    package, is_outside = _package_of(frame), False
    for caller in callers:
        if (site := site_of(caller)).part == Part.PASSES_ON:
            continue
        is_outside |= _package_of(caller) != package
        if (call := site.call) is None:
            break
        if isinstance(call.parent, ast.Expr):  # type: ignore[attr-defined]
            return _Write.MISSED  # The result is dropped.
        given = [*call.args, *(each.value for each in call.keywords)]
        views = ((each, _strided(value_in(caller, each))) for each in given)
        argument = next((each for each, x in views if x and x.place == original.place), None)
        if argument is None:
            break
        if _is_stored_over(call, argument):
            return _Write.HANDED_BACK
        if _is_made_here(argument):
            return _Write.OPEN
        if not _is_handed_on(call, argument):
            break
    return _Write.MISSED if is_outside else _Write.OPEN


def _targets_of(node: ast.AST) -> list[ast.expr]:
    """What an assignment, a loop or a `copy_()` stores to."""
    match node:
        case ast.Assign(targets=targets):
            return [x for each in targets for x in getattr(each, "elts", [each])]
        case (
            ast.AnnAssign(target=target) | ast.For(target=target) | ast.comprehension(target=target)
        ):
            return list(getattr(target, "elts", [target]))
        case ast.Call(func=ast.Attribute(value=target, attr="copy_")):
            return [target]
    return []


def _is_stored_over(call: ast.Call, argument: ast.expr) -> bool:
    """Whether the caller stores to the tensor or to its variable, in this statement or a later one,
    as `x = f(x) + 1` and `x.copy_(f(x))` do. For `xs = [f(x) for x in xs]`, the list counts."""
    text = ast.unparse(argument)
    texts, statement = {text, f"{text}[:]", f"{text}[...]"}, call
    while not isinstance(statement, ast.stmt):
        texts |= {ast.unparse(each.iter) for each in getattr(statement, "generators", ())}
        statement = statement.parent  # type: ignore[attr-defined]
    later = (
        each
        for each in ast.walk(scope_of(statement) or statement)
        if isinstance(each, ast.Assign | ast.AnnAssign | ast.Call)
        and each.lineno >= statement.lineno
    )
    return any(
        ast.unparse(target) in texts
        for each in later
        for target in _targets_of(each)
        if each is statement or isinstance(each, ast.Call) or isinstance(target, ast.Subscript)
    )


def _is_made_here(argument: ast.expr) -> bool:
    """Whether the source shows the tensor being made: as a view, a clone or a new tensor."""
    sources = [argument]
    if isinstance(argument, ast.Name):
        nodes = ast.walk(scope_of(argument) or argument)
        stores = (each for each in nodes if argument.id in map(ast.unparse, _targets_of(each)))
        sources = [x for each in stores if (x := vars(each).get("value", vars(each).get("iter")))]

    def makes_tensor(node: ast.AST) -> bool:
        name = getattr(node, "attr", "")
        is_named = name in {*VIEW_METHODS, *VIEW_ATTRIBUTES, "clone"} - {"shape", "size"}
        return is_named or name.endswith("_like") or isinstance(node, ast.Slice)

    return any(makes_tensor(node) for each in sources for node in ast.walk(each))


def _is_handed_on(call: ast.Call, argument: ast.expr) -> bool:
    """Whether the caller passes its own parameter unchanged, and returns the call's result."""
    function = scope_of(call)
    if not isinstance(function, ast.FunctionDef | ast.Lambda) or not isinstance(argument, ast.Name):
        return False
    parameters = {each.arg for each in ast.walk(function.args) if isinstance(each, ast.arg)}
    is_returned = isinstance(call.parent, ast.Return | ast.Lambda)  # type: ignore[attr-defined]
    return is_returned and argument.id in parameters and bindings(function)[argument.id] == 1
