"""The origin of what a heuristic adds to a launch, such as `lambda args: args["x"].stride(0)`."""

import ast
from typing import Any

import executing

from .expressions import Evaluator, keywords_of
from .values import Stride, Value


def asks_for_strides(heuristic: Any) -> bool:
    return "stride" in getattr(getattr(heuristic, "__code__", None), "co_names", ())


def value_of(heuristic: Any, named: dict[str, Value]) -> Value:
    """The result for arguments with these values.

    A heuristic runs again on the copies of a repair, so all that matters is whether it is a stride.
    """
    code = heuristic.__code__
    tree = executing.Source.for_filename(code.co_filename).tree
    functions = [
        node
        for node in (ast.walk(tree) if tree else ())
        if isinstance(node, ast.Lambda | ast.FunctionDef) and node.lineno == code.co_firstlineno
    ]
    if len(functions) != 1 or code.co_argcount != 1:
        return Value(is_unknown=True)
    body = functions[0].body
    result = body if isinstance(body, ast.expr) else getattr(body[-1], "value", None)
    if result is None or len(code.co_varnames) > 1:
        return Value(is_unknown=True)
    evaluator = Evaluator(lambda _: Value(is_unknown=True), lambda _: True)
    evaluator.variables[code.co_varnames[0]] = keywords_of(named)
    value = evaluator.evaluate(result)
    return value if isinstance(value, Stride) else Value(is_unknown=not value.is_computed)
