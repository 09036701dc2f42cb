"""Finds in a launching function's source the copies that it makes and never hands back.

    def scale_(x):
        x = x.contiguous()
        kernel[grid](x)

Here the kernel gets the caller's tensor if that is contiguous, and a copy if it is not. The
function has no other use for the caller's tensor, so it cannot write the copy back. The same goes
for a function that hands such a copy to another, which launches the kernel.
"""

import ast
import enum
from collections.abc import Iterator
from typing import NamedTuple

from . import calls
from .flow import Launch, bindings, scope_of
from .values import Value

# Functions and methods that read only the metadata of the tensors that they are given.
_READ_METADATA = {"len", "isinstance", "view_as", "reshape_as", "type_as", "expand_as"}


class OwnCopy(NamedTuple):
    """An argument of a launch that is a parameter of the function, or else a copy of that."""

    parameter: str
    is_made_here: bool  # If not, it is the parameter itself, and the caller may have made a copy.
    is_rebound: bool  # The function's own variable no longer holds the caller's tensor.
    gives_result: bool  # The function returns something other than the caller's tensor.
    is_read: bool  # The function computes something from the copy, or stores it.
    has_other_writers: bool  # Another launch or an in-place method gets it too.
    is_quiet: bool  # The function changes no list, dict or attribute that its caller could name.


class _Use(enum.Enum):
    NONE = enum.auto()  # It gives the tensor another name, reads its metadata, or is the launch.
    RETURNS = enum.auto()
    WRITES = enum.auto()
    OTHER = enum.auto()


def own_copy(launch: Launch, call: ast.Call, value: Value) -> OwnCopy | None:
    """None unless the value is such a copy, and the function cannot be writing it back."""
    source, function = value.elements_source(), scope_of(call)
    name = next((name for name, each in launch.parameters.items() if each is source), None)
    if name is None or not isinstance(function, ast.FunctionDef):
        return None
    uses = set(_uses(launch, call, function, source, name))
    if not value.may_be_copy:
        uses = {(True, use) for _, use in uses}
    if uses & {(False, _Use.OTHER), (False, _Use.WRITES)}:
        return None

    def is_result(node: ast.expr | None) -> bool:
        values = launch.loads.get(node, ()) if isinstance(node, ast.Name) else ()
        is_original = value.may_be_copy and bool(values) and all(each is source for each in values)
        return node is not None and ast.unparse(node) != "None" and not is_original

    returns = (each for each in _nodes_of(function) if isinstance(each, ast.Return))
    return OwnCopy(
        name,
        is_made_here=value.may_be_copy,
        is_rebound=bindings(function)[name] > 1,
        gives_result=any(is_result(each.value) for each in returns),
        is_read=(True, _Use.OTHER) in uses,
        has_other_writers=(True, _Use.WRITES) in uses,
        is_quiet=all(each is call or is_quiet(each) for each in _nodes_of(function)),
    )


def _nodes_of(function: ast.FunctionDef) -> Iterator[ast.AST]:
    """Those of its body, and not of its decorators."""
    return (each for statement in function.body for each in ast.walk(statement))


def is_quiet(node: ast.AST) -> bool:
    """Whether it changes no list, dict or attribute, apart from what its children do."""
    match node:
        case ast.Attribute(ctx=context) | ast.Subscript(ctx=context):
            return isinstance(context, ast.Load)
        case ast.Call(func=function):
            return calls.changes_no_container(function)
    return not isinstance(node, ast.AugAssign | ast.Yield | ast.YieldFrom)


def copies_passed(launch: Launch, call: ast.Call) -> dict[ast.expr, OwnCopy]:
    """The arguments of any call that are copies which the calling function has made."""
    given = [*zip(call.args, launch.args, strict=True)]
    given += [(each.value, launch.keywords[each.arg]) for each in call.keywords if each.arg]
    found = ((node, own_copy(launch, call, value)) for node, value in given if value.may_be_copy)
    return {node: copy for node, copy in found if copy is not None}


def _uses(
    launch: Launch, call: ast.Call, function: ast.FunctionDef, source: Value, parameter: str
) -> Iterator[tuple[bool, _Use]]:
    """Each use of the parameter's elements, and whether it may be of the copy."""
    names = {parameter}
    for node, values in launch.loads.items():
        for value in values:
            if value.elements_source() is source:
                names.add(node.id)
                yield _use_of(node, call, is_copy=value.may_be_copy)
    # A nested function is not followed, so a name there may stand for either tensor.
    for each in _nodes_of(function):
        is_read = isinstance(each, ast.Name) and isinstance(each.ctx, ast.Load)
        if is_read and each.id in names and each not in launch.loads:  # type: ignore[attr-defined]
            use = _use_of(each, call, is_copy=False)[1]
            yield False, use if use is _Use.NONE else _Use.OTHER


def _last_name(node: ast.AST) -> str:
    return str(getattr(node, "attr", None) or getattr(node, "id", ""))


def _is_unpacked(node: ast.AST) -> bool:
    """Whether each member of a sequence is given a name, or is returned."""
    match getattr(node, "parent", None):
        case ast.Assign(targets=[ast.Tuple() | ast.List()]) | ast.Return():
            return True
        case ast.comprehension() as loop:
            return calls.is_unrolled(loop.parent)  # type: ignore[attr-defined]
    return False


def _is_check_before(call: ast.Call, launch: ast.Call) -> bool:
    """Whether it is a call such as `_check(x)` or `assert torch.is_floating_point(x)`."""
    is_function = isinstance(call.func, ast.Name) or ast.unparse(call.func).startswith("torch.is_")
    tests = ast.Expr | ast.Assert | ast.If | ast.UnaryOp
    return is_function and call.lineno < launch.lineno and isinstance(call.parent, tests)  # type: ignore[attr-defined]


def _use_of(node: ast.AST, launch: ast.Call, *, is_copy: bool) -> tuple[bool, _Use]:
    """What becomes of the tensor that an expression gives."""
    parent = node.parent  # type: ignore[attr-defined]
    if isinstance(parent, ast.keyword):
        parent = parent.parent  # type: ignore[attr-defined]
    use = _Use.OTHER
    match parent:
        case ast.Attribute(attr=name) if name in calls.METADATA:
            use = _Use.NONE
        case ast.Attribute(attr="data") | ast.IfExp():
            return _use_of(parent, launch, is_copy=is_copy)
        case ast.Attribute(attr=name, parent=ast.Call() as method):  # type: ignore[misc]
            if name in calls.KEEP_ELEMENTS or name.endswith("_"):
                found = _use_of(method, launch, is_copy=is_copy or name in calls.MAY_COPY)
                is_change = name.endswith("_") and found[1] is not _Use.OTHER
                return (is_copy, _Use.WRITES) if is_change else found
            use = _Use.NONE if name.startswith("new_") else use
        case ast.Call(func=function) if _last_name(function) in calls.MAY_COPY:
            return _use_of(parent, launch, is_copy=True)
        case ast.Call(func=function):
            name = _last_name(function)
            is_metadata = name in _READ_METADATA or name.endswith("_like")
            if parent is launch or is_metadata:
                use = _Use.NONE
            elif _is_check_before(parent, launch):
                use = _Use.WRITES if is_copy else _Use.NONE  # It could also fill the tensor.
            elif isinstance(function, ast.Subscript):
                use = _Use.WRITES
        case ast.Tuple(parent=owner) if owner is launch:  # type: ignore[misc]
            use = _Use.NONE
        case ast.Tuple() | ast.List() | ast.ListComp() | ast.GeneratorExp() if _is_unpacked(parent):
            return _use_of(parent, launch, is_copy=is_copy)
        case ast.Assign(targets=targets):
            parts = (x for each in targets for x in ast.walk(each))
            is_stored = any(isinstance(x, ast.Attribute | ast.Subscript) for x in parts)
            use = use if is_stored else _Use.NONE
        case ast.Compare(ops=[ast.Is() | ast.IsNot()]) | ast.Expr():
            use = _Use.NONE
        case ast.comprehension() if _is_unpacked(node) and not isinstance(node, ast.Name):
            use = _Use.NONE
        case ast.Return():
            use = _Use.RETURNS
    return is_copy, use
