"""Finds the object that a caller has passed for a parameter, once the callee has rebound that.

The argument's expression is evaluated again in the caller's frame. That is done only where it has
no side effect and must give the same memory: for variables, the members of tuples, and views such
as `cache[:, :n]` or `w.t()`. An attribute or the member of a list may have been replaced since the
call, so it counts only if the callee is *quiet*, which means that its source changes none, and if
the call's other arguments are too.
"""

import ast
import functools
import inspect
import itertools
import operator
import sys
from collections.abc import Callable
from types import CodeType, FrameType, MethodType, ModuleType
from typing import Any

from ..._arrays.libraries import find_library
from . import copies
from .sites import call_in, variables_of

VIEW_ATTRIBUTES = {"T", "mT", "data", "shape"}
VIEW_METHODS = {
    *("t", "transpose", "permute", "movedim", "swapaxes", "narrow", "select", "diagonal"),
    *("view", "squeeze", "unsqueeze", "unflatten", "detach", "split", "chunk", "unbind", "size"),
}
_ARITHMETIC: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
}


class _Unknown(Exception):
    """An expression cannot be evaluated again."""


def _is_index(value: Any) -> bool:
    """Whether it picks a view of an array, and no copy."""
    if isinstance(value, tuple):
        return all(map(_is_index, value))
    if isinstance(value, slice):
        return _is_index((value.start, value.stop, value.step))
    return value is None or value is ... or type(value) is int


def _is_plain_attribute(owner: Any, name: str) -> bool:
    """Whether reading it runs none of the program's code, as a property would."""
    if inspect.isfunction(type(owner).__getattribute__):
        return False
    found = inspect.getattr_static(owner, name, _Unknown)
    if found is _Unknown:  # A module of PyTorch's keeps its parameters, buffers and children apart.
        return isinstance(owner, getattr(sys.modules.get("torch.nn"), "Module", ()))
    is_method = inspect.isfunction(found) or isinstance(found, staticmethod | classmethod)
    is_field = inspect.ismemberdescriptor(found) or type(found).__name__ == "_tuplegetter"
    return is_method or is_field or not hasattr(type(found), "__get__")


@functools.lru_cache(1024)
def _variadics_of(code: CodeType) -> frozenset[str | None]:
    """The function's own `*args` and `**kwargs`, which no callee has."""
    return frozenset(inspect.getargs(code)[1:])


@functools.lru_cache(1024)
def _is_shared(node: ast.Name) -> bool:
    """Whether some function of the file may rebind a variable of this name for another."""
    tree: ast.AST = node
    while hasattr(tree, "parent"):
        tree = tree.parent
    statements = (each for each in ast.walk(tree) if isinstance(each, ast.Global | ast.Nonlocal))
    return any(node.id in each.names for each in statements)


class _Evaluator:
    def __init__(self, frame: FrameType, *, is_quiet: bool) -> None:
        self._variables, self._frame, self._is_quiet = variables_of(frame), frame, is_quiet

    def __call__(self, node: ast.expr | None) -> Any:
        match node:
            case ast.Name():
                return self._variable(node)
            case None:
                return None
            case ast.Constant(value=value):
                return value
            case ast.Attribute(value=owner, attr=name):
                return self._attribute(self(owner), name)
            case ast.Tuple(elts=parts) | ast.List(elts=parts):
                return tuple(map(self, parts))
            case ast.Slice(lower=lower, upper=upper, step=step):
                return slice(self(lower), self(upper), self(step))
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -self._integer(operand)
            case ast.BinOp(left=left, op=kind, right=right):
                return _ARITHMETIC[type(kind)](self._integer(left), self._integer(right))
            case ast.Subscript(value=owner, slice=index):
                return self._item(self(owner), self(index))
            case ast.Call(func=ast.Attribute(value=owner, attr=name)) if name in VIEW_METHODS:
                array, args = self(owner), tuple(map(self, node.args))
                named = {str(each.arg): self(each.value) for each in node.keywords}
                if find_library(array) is not None and _is_index((*args, *named.values())):
                    return getattr(array, name)(*args, **named)
        raise _Unknown

    def _integer(self, node: ast.expr) -> int:
        if type(value := self(node)) is not int:
            raise _Unknown
        return value

    def _variable(self, node: ast.Name) -> Any:
        name, code = node.id, self._frame.f_code
        is_own = name in code.co_varnames and name not in code.co_cellvars
        if not is_own and _is_shared(node) and name not in _variadics_of(code):
            raise _Unknown
        return (self._variables if name in self._variables else self._frame.f_globals)[name]

    def _attribute(self, owner: Any, name: str) -> Any:
        if type(owner) is ModuleType and self._is_quiet:
            return vars(owner)[name]
        is_view = name in VIEW_ATTRIBUTES and find_library(owner) is not None
        is_fixed = self._is_quiet or isinstance(owner, tuple)
        if not is_view and not (is_fixed and _is_plain_attribute(owner, name)):
            raise _Unknown
        return getattr(owner, name)

    def _item(self, owner: Any, index: Any) -> Any:
        is_container = isinstance(owner, tuple) or (self._is_quiet and type(owner) in (list, dict))
        is_plain = type(index) is str or _is_index(index)
        if not is_plain or not (is_container or find_library(owner) is not None):
            raise _Unknown
        return owner[index]

    def index_of(self, name: str, call: ast.Call, callee: FrameType) -> int:
        """The parameter's place among the call's arguments, or a negative number. The call must
        lead straight to the callee, since a native wrapper could pass it any others."""
        code, is_quiet = callee.f_code, self._is_quiet
        positional = code.co_varnames[: code.co_argcount]
        match call.func:
            case ast.Attribute(value=ast.Call(), attr=code.co_name) if positional[:1] == ("self",):
                added = 1  # It is `super().run(x)` or `Layer().run(x)`.
            case function:
                self._is_quiet = True  # What is found is held to the callee's code.
                added = _arguments_added(self(function), code)
                self._is_quiet = is_quiet
        return positional.index(name) - added if name in positional else -1

    def argument(self, call: ast.Call, name: str, index: int) -> Any:
        """What the call passes by that name or at that index, unless that is negative."""
        for keyword in call.keywords:
            if keyword.arg == name:
                return self(keyword.value)
        for each in call.args if index >= 0 else ():
            is_spread = isinstance(each, ast.Starred)
            members = self._item(self(each.value), slice(None)) if is_spread else [each]  # type: ignore[attr-defined]
            if index < len(members):
                return members[index] if is_spread else self(each)
            index -= len(members)
        spread = next(each.value for each in call.keywords if each.arg is None)
        is_own = ast.unparse(spread) in _variadics_of(self._frame.f_code)
        return self(spread)[name] if is_own else self._item(self(spread), name)


def _arguments_added(function: Any, code: CodeType) -> int:
    """How many arguments a callable puts before its caller's, if it goes straight to this code."""
    if inspect.isfunction(function) and function.__code__ is code:
        return 0
    if isinstance(function, MethodType):
        return 1 + _arguments_added(function.__func__, code)
    if type(function) is functools.partial:
        return len(function.args) + _arguments_added(function.func, code)
    if inspect.isfunction(call := inspect.getattr_static(type(function), "__call__", None)):
        return 1 + _arguments_added(call, code)
    raise _Unknown


def value_in(frame: FrameType, expression: ast.expr) -> Any:
    """What an expression gives now, which need not be what it gave. None if it cannot be told."""
    try:
        return _Evaluator(frame, is_quiet=True)(expression)
    except Exception:
        return None


@functools.lru_cache(1024)
def _effects_of_arguments(call: ast.Call) -> tuple[bool, bool]:
    """Whether they rebind no variable, and whether they are quiet. A later one could change what
    an earlier one names, as in `f(queue[0], queue.pop(0))`."""
    nodes = [x for each in (*call.args, *call.keywords) for x in ast.walk(each)]
    rebinds = any(isinstance(each, ast.NamedExpr) for each in nodes)
    return not rebinds, all(map(copies.is_quiet, nodes))


def passed_for(name: str, frame: FrameType, *, is_quiet: bool) -> Any:
    """None if it cannot be told. `frame` is the callee's."""
    caller = frame.f_back
    if caller is None or (call := call_in(caller)) is None:
        return None
    keeps_variables, are_arguments_quiet = _effects_of_arguments(call)
    if not keeps_variables:
        return None
    evaluate = _Evaluator(caller, is_quiet=is_quiet and are_arguments_quiet)
    try:
        return evaluate.argument(call, name, evaluate.index_of(name, call, frame))
    except Exception:
        return None


def expression_for(name: str, frame: FrameType, call: ast.Call) -> ast.expr | None:
    """The argument of the caller's call that a parameter is bound to, if that is known."""
    assert frame.f_back is not None
    try:
        index = _Evaluator(frame.f_back, is_quiet=True).index_of(name, call, frame)
    except Exception:
        return None
    plain = [*itertools.takewhile(lambda each: not isinstance(each, ast.Starred), call.args)]
    by_name = (each.value for each in call.keywords if each.arg == name)
    return plain[index] if 0 <= index < len(plain) else next(by_name, None)
