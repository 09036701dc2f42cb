"""Follows the statements of a launching function, up to the launch.

The method is abstract interpretation over the syntax tree. Both branches of an `if` are followed,
and a variable that they leave different becomes a Choice. A variable that a loop changes keeps only
what all its values have in common. For example, at the launch in

    pitch = x.stride(0)
    x = x.contiguous()
    kernel[grid](x, pitch)

`pitch` is a stride of the first `x`, which is no argument, but has the shape of one.
"""

import ast
import functools
from collections import Counter
from dataclasses import dataclass, field
from typing import TypeAlias

from .expressions import Evaluator, combined
from .values import Value, about_layout, any_member, either, mixed

Scope: TypeAlias = ast.Module | ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda | ast.ClassDef
Variables: TypeAlias = dict[str, Value]


@dataclass
class Launch:
    """A call, as its source shows it."""

    args: list[Value]
    keywords: dict[str, Value]
    # The names by which values can be had from the frame, and from those of its callers, by depth.
    variables: dict[int, Variables]
    chosen_by: frozenset[Value]  # The tensors whose layouts decide whether the call is made.
    parameters: Variables = field(default_factory=dict)  # The values that the function was given.
    # What each use of a variable gives, anywhere in the function.
    loads: dict[ast.Name, list[Value]] = field(default_factory=dict)


def scope_of(node: ast.AST) -> Scope | None:
    """`executing` gives each node a parent."""
    parent = getattr(node, "parent", None)
    return parent if parent is None or isinstance(parent, Scope) else scope_of(parent)


@functools.lru_cache(256)
def bindings(scope: Scope) -> Counter[str]:
    """How often each variable of a scope is bound. Imports and definitions do not count."""
    counts: Counter[str] = Counter()
    for node in ast.walk(scope):
        if isinstance(node, ast.Global | ast.Nonlocal):
            counts.update(node.names * 2)
        elif isinstance(node, ast.arg) and scope_of(node) is scope:
            counts[node.arg] += 1
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            counts[node.id] += scope_of(node) is scope
    return +counts


def _owner_of(name: str, scope: Scope | None) -> Scope | None:
    """The scope whose variable this is."""
    while scope is not None and (isinstance(scope, ast.ClassDef) or name not in bindings(scope)):
        scope = scope_of(scope)
    return scope


def _doubts(value: Value) -> tuple[bool, bool, bool]:
    return value.is_unknown, bool(value.layouts), value.is_computed


class _Flow(Evaluator):
    def __init__(
        self, scope: Scope, target: ast.Call | None, outer: dict[Scope, "_Flow"], given: Variables
    ) -> None:
        super().__init__(self._free_value, lambda name: _owner_of(name, scope) is None)
        self._scope, self._target, self._flows = scope, target, outer
        self._free: Variables = {}
        self._chosen_by: frozenset[Value] = frozenset()
        self._left_loop: list[Variables] = []  # At each `break` and `continue`.
        self.latest: Variables = {}  # The last value that each variable was given.
        self.launch: Launch | None = None
        if isinstance(scope, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            parameters = (each for each in ast.walk(scope.args) if isinstance(each, ast.arg))
            self.variables = {
                each.arg: given.get(each.arg) or Value(is_unknown=True, is_from_caller=True)
                for each in parameters
            }
        self._parameters = dict(self.variables)
        self._run(scope.body if isinstance(scope.body, list) else [ast.Expr(scope.body)])

    def _free_value(self, name: str) -> Value:
        """A variable of an enclosing scope can be followed if it is bound only once."""
        if name not in self._free:
            owner, value = _owner_of(name, self._scope), None
            if owner is not None and owner is not self._scope and bindings(owner)[name] == 1:
                if owner not in self._flows:
                    self._flows[owner] = _Flow(owner, None, self._flows, {})
                value = self._flows[owner].latest.get(name)
            self._free[name] = value or Value(is_unknown=True)
        return self._free[name]

    def on_call(self, node: ast.Call, args: list[Value], keywords: dict[str, Value]) -> None:
        if node is self._target:
            variables = {0: self._free | self.variables}
            self.launch = Launch(
                args, keywords, variables, self._chosen_by, self._parameters, self.loads
            )

    def _run(self, statements: list[ast.stmt]) -> ast.stmt | None:
        """Returns the statement at which every path through these ends, if there is one."""
        for statement in statements:
            end = self._step(statement)
            self.latest |= self.variables
            if end is not None:
                return end
        return None

    def _step(self, node: ast.stmt) -> ast.stmt | None:
        match node:
            case ast.Assign(targets=targets, value=expression):
                value = self.evaluate(expression)
                for target in targets:
                    self.assign(target, value)
            case ast.AnnAssign(target=target, value=ast.expr() as expression):
                self.assign(target, self.evaluate(expression))
            case ast.AugAssign(target=target, op=operator, value=expression):
                old, more = self.evaluate(target), self.evaluate(expression)
                self.assign(target, combined(old, operator, more))
            case ast.If():
                return self._branch(node)
            case ast.For() | ast.AsyncFor() | ast.While():
                self._loop(node)
            case ast.With(items=items, body=body) | ast.AsyncWith(items=items, body=body):
                for item in items:
                    entered = mixed(self.evaluate(item.context_expr), is_unknown=True)
                    if item.optional_vars is not None:
                        self.assign(item.optional_vars, entered)
                self._run(body)
            case ast.Break() | ast.Continue():
                self._left_loop.append(dict(self.variables))
                return node
            case ast.Return() | ast.Raise():
                self._children(node)
                return node
            case ast.Expr() | ast.Assert():
                self._children(node)
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                self.variables[node.name] = Value(is_unknown=True)
            case _:
                self._any_order(node)
        return None

    def _branch(self, node: ast.If) -> ast.stmt | None:
        choose, outside, before = self.chooser(node.test), self._chosen_by, dict(self.variables)
        self._chosen_by = inside = outside | choose(Value(), Value()).layouts
        first_end, first = self._run(node.body), self.variables
        after_first, self._chosen_by, self.variables = self._chosen_by, inside, before
        second_end, second = self._run(node.orelse), self.variables
        # After an early return, the test still decides whether the rest is reached.
        returns = any(not isinstance(end, ast.Raise | None) for end in (first_end, second_end))
        self._chosen_by = outside | ((after_first | self._chosen_by) - inside)
        self._chosen_by |= inside if returns else frozenset()
        if first_end is None:
            both = {name: choose(first[name], second[name]) for name in first.keys() & second}
            self.variables = first if second_end is not None else first | second | both
        return first_end and second_end

    def _loop(self, node: ast.For | ast.AsyncFor | ast.While) -> None:
        """Goes round until no variable gains anything. Each can do so only a few times."""
        outer_exits, widened = self._left_loop, set()
        while True:
            entry, self._left_loop = dict(self.variables), []
            header = self.evaluate(node.test if isinstance(node, ast.While) else node.iter)
            if not isinstance(node, ast.While):
                self.assign(node.target, any_member(header))
            self._run(node.body)
            has_grown = False
            for exit_ in (self.variables, *self._left_loop):
                for name, value in exit_.items():
                    old = entry.setdefault(name, value)
                    if value is old:
                        continue
                    new = mixed(
                        old,
                        value,
                        about_layout(header.layouts if isinstance(node, ast.While) else ()),
                    )
                    has_grown |= _doubts(new) != _doubts(old) or name not in widened
                    widened.add(name)
                    entry[name] = new
            self.variables = entry
            if not has_grown:
                break
        self._left_loop = outer_exits
        self._run(node.orelse)

    def _any_order(self, node: ast.AST) -> None:
        """For `try`, `match` and the like, any of whose blocks may be cut short or left out."""
        for name, part in ast.iter_fields(node):
            if isinstance(part, ast.expr):
                self.evaluate(part)
            elif name in ("name", "rest") and isinstance(part, str):
                self.variables[part] = Value(is_unknown=True)
            elif isinstance(part, ast.AST):
                self._any_order(part)
            elif isinstance(part, list) and part and isinstance(part[0], ast.stmt):
                before = dict(self.variables)
                self._run(part)
                self.variables |= {
                    each: either(before[each], self.variables[each]) for each in before
                }
            elif isinstance(part, list) and not isinstance(node, ast.Import | ast.ImportFrom):
                for each in part:
                    if isinstance(each, ast.AST):
                        self._any_order(each)


def read_launch(call: ast.Call, given: Variables) -> Launch | None:
    """`given` has what is known of the function's parameters. The result is None if the call is in
    a place that is not followed, such as a decorator."""
    scope = scope_of(call)
    try:
        return None if scope is None else _Flow(scope, call, {}, given).launch
    except RecursionError:
        return None
