"""Finds the object that a caller has passed for a parameter, once the callee has rebound that.

The argument's expression is evaluated again in the caller's frame. That is done only where it has
no side effect and must give the same memory: for variables, plain attributes, members, and views
such as `cache[:, :n]` or `w.t()`.
"""

import ast
import inspect
import itertools
import operator
import sys
from collections.abc import Callable
from types import FrameType, MethodType, ModuleType
from typing import Any

from ..._arrays.libraries import find_library
from .sites import call_in, variables_of

_VIEW_ATTRIBUTES = {"T", "mT", "data", "grad", "shape"}
_VIEW_METHODS = {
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


def _attribute(owner: Any, name: str) -> Any:
    """It runs no property, since that could give another tensor each time."""
    if type(owner) is ModuleType and name in vars(owner):
        return vars(owner)[name]
    found = inspect.getattr_static(owner, name, _Unknown)
    if found is _Unknown:
        # A module of PyTorch's keeps its parameters, buffers and children apart.
        is_plain = isinstance(owner, getattr(sys.modules.get("torch.nn"), "Module", ()))
    elif name in _VIEW_ATTRIBUTES and find_library(owner) is not None:
        is_plain = True
    else:
        is_method = inspect.isfunction(found) or isinstance(found, staticmethod | classmethod)
        is_field = inspect.ismemberdescriptor(found) or isinstance(owner, tuple)
        is_plain = is_method or is_field or not hasattr(type(found), "__get__")
    if not is_plain:
        raise _Unknown
    return getattr(owner, name)


class _Evaluator:
    def __init__(self, frame: FrameType) -> None:
        self._variables, self._globals = variables_of(frame), frame.f_globals

    def __call__(self, node: ast.expr | None) -> Any:
        match node:
            case ast.Name(id=name):
                return (self._variables if name in self._variables else self._globals)[name]
            case None:
                return None
            case ast.Constant(value=value):
                return value
            case ast.Attribute(value=owner, attr=name):
                return _attribute(self(owner), name)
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
            case ast.Call(func=ast.Attribute(value=owner, attr=name)) if name in _VIEW_METHODS:
                array, args = self(owner), tuple(map(self, node.args))
                named = {str(each.arg): self(each.value) for each in node.keywords}
                if find_library(array) is not None and _is_index((*args, *named.values())):
                    return getattr(array, name)(*args, **named)
        raise _Unknown

    def _integer(self, node: ast.expr) -> int:
        if type(value := self(node)) is not int:
            raise _Unknown
        return value

    def _item(self, owner: Any, index: Any) -> Any:
        is_container = type(owner) in (list, dict) or isinstance(owner, tuple)
        if not is_container and (find_library(owner) is None or not _is_index(index)):
            raise _Unknown
        return owner[index]

    def index_of(self, name: str, call: ast.Call, callee: FrameType) -> int:
        """The parameter's place among the call's arguments, or a negative number. The call must
        lead straight to the callee, since a partial or a native wrapper could add any others."""
        function, code = self(call.func), callee.f_code
        count = int(isinstance(function, MethodType))
        function = function.__func__ if count else function
        if not inspect.isfunction(function) or function.__code__ is not code:
            raise _Unknown
        positional = code.co_varnames[: code.co_argcount]
        return positional.index(name) - count if name in positional else -1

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
        return self._item(self(spread), name)


def value_in(frame: FrameType, expression: ast.expr) -> Any:
    """None if it cannot be told."""
    try:
        return _Evaluator(frame)(expression)
    except Exception:  # A view may be rejected too, if a variable has changed since the call.
        return None


def passed_for(name: str, frame: FrameType) -> Any:
    """None if it cannot be told. `frame` is the callee's."""
    caller = frame.f_back
    if caller is None or (call := call_in(caller)) is None:
        return None
    evaluate = _Evaluator(caller)
    try:
        return evaluate.argument(call, name, evaluate.index_of(name, call, frame))
    except Exception:
        return None


def expression_for(name: str, frame: FrameType, call: ast.Call) -> ast.expr | None:
    """The argument of the caller's call that a parameter is bound to, if that is known."""
    assert frame.f_back is not None
    try:
        index = _Evaluator(frame.f_back).index_of(name, call, frame)
    except Exception:
        return None
    plain = [*itertools.takewhile(lambda each: not isinstance(each, ast.Starred), call.args)]
    by_name = (each.value for each in call.keywords if each.arg == name)
    return plain[index] if 0 <= index < len(plain) else next(by_name, None)
