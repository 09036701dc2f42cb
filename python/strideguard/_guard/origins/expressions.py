"""Works out the Value of an expression, given those of the variables."""

import ast
from collections.abc import Callable, Iterable

from . import calls
from .values import (
    VARIES,
    Axes,
    Item,
    Keywords,
    Members,
    Stride,
    Value,
    any_member,
    computed,
    either,
    made_from,
    members,
    mixed,
    starred,
    stride,
)

OTHER_KEYWORDS = "**"  # The key under which a dict of keywords has those that are not known.
_MUTATORS = {"append", "extend", "insert", "pop", "remove", "reverse", "sort", "update", "clear"}


class Evaluator:
    """`outer` gives the value of a name that the function does not bind, and `is_module` tells
    whether a name stands for a module or a function of one."""

    def __init__(self, outer: Callable[[str], Value], is_module: Callable[[str], bool]) -> None:
        self.variables: dict[str, Value] = {}
        self.loads: dict[ast.Name, list[Value]] = {}  # What each use of a variable has given.
        self._outer, self._is_module = outer, is_module

    def on_call(self, node: ast.Call, args: list[Value], keywords: dict[str, Value]) -> None:
        """It sees each call, once its arguments are evaluated."""

    def assign(self, target: ast.expr, value: Value) -> None:
        if isinstance(target, ast.Name):
            self.variables[target.id] = value
        elif isinstance(target, ast.Attribute):
            owner = self.evaluate(target.value)
            before = owner.parts.get(target.attr)
            # Attributes are not kept apart by branch, so an earlier value may still be there.
            owner.parts[target.attr] = value if before is None else either(before, value)
        elif isinstance(target, ast.Subscript):
            owner, key = self.evaluate(target.value), self.evaluate(target.slice).constant
            if isinstance(owner, Keywords) and isinstance(key, str):
                self._replace(owner, keywords_of(owner.items | {key: value}))
            else:
                self._change(owner, [value])
        elif isinstance(target, ast.Tuple | ast.List):
            self._unpack(target.elts, value)

    def _unpack(self, targets: list[ast.expr], value: Value) -> None:
        is_after_star = False
        for index, target in enumerate(targets):
            if isinstance(target, ast.Starred):
                is_after_star = True
                rest = slice(index, index + 1 - len(targets) or None)
                self.assign(target.value, calls.sliced(value, rest))
            else:
                place = index - len(targets) if is_after_star else index
                self.assign(target, item_of(value, Value(constant=place)))

    def _replace(self, old: Value, new: Value) -> None:
        self.variables = {
            name: new if each is old else each for name, each in self.variables.items()
        }

    def _change(self, owner: Value, given: Iterable[Value]) -> None:
        """Notes that something was written into a container or a tensor."""
        changed = mixed(owner, *given)
        if isinstance(owner, Members | Keywords | Axes):
            self._replace(owner, changed)
        else:
            owner.is_unknown, owner.layouts = changed.is_unknown, changed.layouts
            owner.is_computed = changed.is_computed

    def evaluate(self, node: ast.expr) -> Value:
        match node:
            case ast.Constant(value=constant):
                return Value(constant=constant)
            case ast.Name(id=name):
                value = self.variables.get(name) or self._outer(name)
                self.loads.setdefault(node, []).append(value)
                return value
            case ast.Attribute(value=owner, attr=name):
                is_constant = (self._path(node) or [""])[0] in ("torch", "tl", "math")
                return Value() if is_constant else calls.attribute(self.evaluate(owner), name)
            case ast.Subscript():
                return self._subscript(node)
            case ast.Call():
                return self._call(node)
            case ast.Starred(value=sequence):
                return starred(self.evaluate(sequence))
            case ast.Tuple(elts=parts) | ast.List(elts=parts):
                return members(map(self.evaluate, parts))
            case ast.Dict(keys=keys, values=parts):
                names = [key and self.evaluate(key).constant for key in keys]
                return keywords_of(self._keywords(zip(names, parts, strict=True)))
            case ast.BinOp(left=left, op=operator, right=right):
                return combined(self.evaluate(left), operator, self.evaluate(right))
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int(number))):
                return Value(constant=-number)
            case ast.IfExp(test=test, body=body, orelse=other):
                choose = self.chooser(test)
                return choose(self.evaluate(body), self.evaluate(other))
            case ast.Compare(ops=[ast.Is() | ast.IsNot()], left=left):
                self.evaluate(left)
                return Value()
            case ast.NamedExpr(target=target, value=inner):
                self.assign(target, value := self.evaluate(inner))
                return value
            case ast.ListComp() | ast.SetComp() | ast.GeneratorExp() | ast.DictComp():
                return self._comprehension(node)
            case ast.Lambda() | ast.Await() | ast.Yield() | ast.YieldFrom():
                return Value(is_unknown=True)
        return computed(*self._children(node))

    def chooser(self, test: ast.expr) -> Callable[[Value, Value], Value]:
        """A function of the value if the test holds and that if it does not, which gives either."""
        match test:
            case ast.Compare(left=left, ops=[ast.Is()], comparators=[ast.Constant(value=None)]):
                subject = self.evaluate(left)
                return lambda first, second: either(first, second, if_none=subject)
            case ast.Compare(left=left, ops=[ast.IsNot()], comparators=[ast.Constant(value=None)]):
                subject = self.evaluate(left)
                return lambda first, second: either(second, first, if_none=subject)
        tested = self.evaluate(test)
        return lambda first, second: either(first, second, tested)

    def _children(self, node: ast.AST) -> list[Value]:
        return [
            self.evaluate(each) for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr)
        ]

    def _comprehension(
        self, node: ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp
    ) -> Value:
        outside = dict(self.variables)
        if calls.is_unrolled(node) and not isinstance(node, ast.DictComp):
            [loop], made = node.generators, []
            for each in [*map(self.evaluate, loop.iter.elts)]:  # type: ignore[attr-defined]
                self.assign(loop.target, each)
                made.append(self.evaluate(node.elt))
            self.variables = outside
            return members(made)
        inputs: list[Value] = []
        for loop in node.generators:
            self.assign(loop.target, any_member(self.evaluate(loop.iter)))
            inputs += map(self.evaluate, loop.ifs)
        result = mixed(*inputs, *self._children(node))
        self.variables = outside
        return result

    def _subscript(self, node: ast.Subscript) -> Value:
        owner = self.evaluate(node.value)
        if not isinstance(node.slice, ast.Slice):
            return item_of(owner, self.evaluate(node.slice))
        ends = (node.slice.lower, node.slice.upper, node.slice.step)
        given = [Value(constant=None) if each is None else self.evaluate(each) for each in ends]
        if all(isinstance(each.constant, int | None) for each in given) and given[2].constant != 0:
            return calls.sliced(owner, slice(*(each.constant for each in given)))
        return mixed(owner) if isinstance(owner, Axes) else mixed(owner, *given)

    def _keywords(self, pairs: Iterable[tuple[object, ast.expr]]) -> dict[str, Value]:
        """From pairs of a name and its value, where the name is None for `**value`."""
        found: dict[str, Value] = {}
        for name, part in pairs:
            value = self.evaluate(part)
            if isinstance(name, str):
                found[name] = value
            elif name is None and isinstance(value, Keywords):
                found |= value.items
            else:
                found[OTHER_KEYWORDS] = mixed(value, found.get(OTHER_KEYWORDS, value))
        return found

    def _path(self, node: ast.expr) -> list[str] | None:
        """The dotted name of something in a module, or None if it belongs to a variable."""
        if isinstance(node, ast.Attribute):
            path = self._path(node.value)
            return path and [*path, node.attr]
        is_free = isinstance(node, ast.Name) and node.id not in self.variables
        return [node.id] if is_free and self._is_module(node.id) else None  # type: ignore[attr-defined]

    def _call(self, node: ast.Call) -> Value:
        function, path = node.func, self._path(node.func)
        is_method = path is None and isinstance(function, ast.Attribute)
        owner = self.evaluate(function.value if is_method else function)  # type: ignore[attr-defined]
        args = [self.evaluate(each) for each in node.args]
        keywords = self._keywords((each.arg, each.value) for each in node.keywords)
        self.on_call(node, args, keywords)
        given = [*args, *keywords.values()]
        if "out" in keywords:
            self._change(keywords["out"], given)
        if path is not None:
            result = calls.function_result(path, args, keywords)
            is_known = path[0] in ("torch", "numpy", "np", "cupy", "cp")
            return calls.note_elements(result, path[-1], args, keywords) if is_known else result
        if not isinstance(function, ast.Attribute):
            return mixed(*given, is_unknown=True)
        name = function.attr
        if isinstance(owner, Members) and name in ("append", "extend") and len(args) == 1:
            more = args[0] if name == "append" else starred(args[0])
            self._replace(owner, members([*owner.members, more]))
        elif name in _MUTATORS or name.endswith("_"):
            self._change(owner, given)
            return mixed(owner) if name in _MUTATORS else owner
        result = calls.method_result(owner, name, args, keywords)
        # No array has this method, so its owner is NumPy or CuPy, in a variable such as `xp`.
        given = args if name == "ascontiguousarray" else [owner]
        return calls.note_elements(result, name, given, keywords)


def keywords_of(items: dict[str, Value]) -> Keywords:
    return Keywords(**made_from(items.values()), items=items)


def item_of(owner: Value, index: Value) -> Value:
    key = index.constant
    if isinstance(owner, Keywords) and key in owner.items:
        return owner.items[key]
    if isinstance(owner, Axes) and not owner.are_strides:
        return Value()
    if isinstance(owner, Members) and isinstance(key, int) and not calls.has_star(owner):
        return owner.members[key] if -len(owner.members) <= key < len(owner.members) else Value()
    if isinstance(owner, Axes) and not owner.slices:
        return owner.at(index)
    item = Item(**made_from([owner, index]), sequence=owner, index=index)
    return item if key is VARIES else owner.parts.setdefault(("item", key), item)


def combined(left: Value, operator: ast.operator, right: Value) -> Value:
    """The result of a binary operator."""
    if isinstance(operator, ast.Add) and all(
        isinstance(each, Members | Axes) for each in (left, right)
    ):
        return members([starred(left), starred(right)])
    if isinstance(left, Stride) and left.unit is not None:
        is_whole = isinstance(operator, ast.FloorDiv) and left.unit.constant == 1
        if is_whole and not right.layouts:
            return stride(left.tensor, left.axis, unit=right)
        return computed(left, right)
    for one, factor in ((left, right), (right, left)):
        is_plain = not factor.layouts and not factor.is_unknown
        if isinstance(operator, ast.Mult) and isinstance(one, Stride) and not one.unit and is_plain:
            is_fixed = isinstance(factor.constant, int) and one.scale is not None
            return stride(one.tensor, one.axis, one.scale * factor.constant if is_fixed else None)
    return computed(left, right)
