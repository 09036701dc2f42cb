"""What the result of a call or an attribute has to do with layouts."""

import ast
from collections.abc import Mapping, Sequence

from .values import (
    Axes,
    Keywords,
    Members,
    Starred,
    Value,
    Zipped,
    about_layout,
    axes,
    computed,
    made_from,
    members,
    mixed,
    starred,
    stride,
)

# Attributes and methods whose results are the same for a tensor and for its contiguous copy.
_NO_LAYOUT = {"ndim", "dtype", "device", "is_cuda", "requires_grad", "itemsize", "nbytes"}
_NO_LAYOUT_METHODS = {
    *("size", "numel", "nelement", "dim", "ndimension", "element_size", "get_device"),
    *("is_floating_point", "is_complex"),
}
_LAYOUT_METHODS = {
    *("stride", "is_contiguous", "storage_offset", "data_ptr", "dim_order", "is_set_to"),
    *("untyped_storage", "storage"),
}
_SAME_SHAPE_METHODS = {
    *("contiguous", "clone", "detach", "to", "cuda", "type", "type_as", "requires_grad_"),
    *("float", "double", "half", "bfloat16", "int", "long"),
}
# What can be asked of a tensor with no look at its values.
METADATA = {
    "shape",
    "strides",
    "flags",
    "stride",
    "is_contiguous",
    *_NO_LAYOUT,
    *_NO_LAYOUT_METHODS,
}
# Methods and functions that give a contiguous tensor's own memory, and may copy any other tensor.
MAY_COPY = {"contiguous", "ascontiguousarray", "reshape", "reshape_as", "flatten", "ravel"}
# Those whose results have the same elements in the same order.
KEEP_ELEMENTS = {*MAY_COPY, "view", "view_as", "squeeze", "unsqueeze", "unflatten", "detach"}
# Functions whose results depend on their arguments' values alone.
_PURE_MODULES = {"math", "torch", "numpy", "np", "cupy", "cp", "operator"}
_PURE_FUNCTIONS = {
    *("min", "max", "abs", "sum", "pow", "round", "divmod", "int", "float", "bool", "str"),
    *("range", "zip", "enumerate", "sorted", "any", "all", "cdiv", "next_power_of_2", "constexpr"),
}
# Those that only pick from what they are given.
_PICKERS = {"min", "max", "sorted", "zip", "enumerate", "items", "values", "get"}


def attribute(owner: Value, name: str) -> Value:
    if name not in owner.parts:
        if name == "shape":
            found: Value = axes(owner, are_strides=False)
        elif name in _NO_LAYOUT:
            found = Value()
        elif name == "strides":
            found = axes(owner, are_strides=True, in_bytes=True)
        elif name == "flags":
            found = about_layout([owner])
        else:
            like = owner if name == "data" else None
            found = Value(**made_from([owner]), parent=(owner, name), shaped_like=like)
            found.same_elements, found.may_be_copy = like, like is not None and like.may_be_copy
        owner.parts[name] = found
    return owner.parts[name]


def note_elements(
    result: Value, name: str, given: Sequence[Value], keywords: Mapping[str, Value]
) -> Value:
    """The result of a call, which says whose elements it has. A method's owner is given first."""
    if name in KEEP_ELEMENTS and given and not keywords.keys() & {"order", "dtype"}:
        result.same_elements = given[0]
        result.may_be_copy = given[0].may_be_copy or name in MAY_COPY
    return result


def changes_no_container(function: ast.expr) -> bool:
    """Whether a call of this is known to leave all lists, dicts and attributes as they are."""
    path = ast.unparse(function).split(".")
    if isinstance(function, ast.Subscript) or path[0] in {*_PURE_MODULES, "triton", "logger"}:
        return True
    if len(path) == 1:
        return path[0] in {*_PURE_FUNCTIONS, "len", "isinstance", "tuple"}
    known = {"t", "transpose", "permute", "narrow", *METADATA, *KEEP_ELEMENTS, *_SAME_SHAPE_METHODS}
    return path[-1] in known or path[-1].startswith("new_")


def is_unrolled(node: ast.AST) -> bool:
    """Whether it is a comprehension over a literal, such as `[x.contiguous() for x in (q, k)]`."""
    match node:
        case ast.ListComp(generators=[loop]) | ast.GeneratorExp(generators=[loop]):
            is_literal = isinstance(loop.iter, ast.Tuple | ast.List)
            has_star = any(isinstance(each, ast.Starred) for each in ast.walk(loop.iter))
            return is_literal and not has_star and not loop.ifs
    return False


def method_result(
    owner: Value, name: str, args: Sequence[Value], keywords: Mapping[str, Value]
) -> Value:
    given = [*args, *keywords.values()]
    if name in ("stride", "size") and not given:
        return axes(owner, are_strides=name == "stride")
    if name == "stride" and len(given) == 1:
        return stride(owner, given[0])
    if name in _LAYOUT_METHODS:
        return about_layout([owner])
    if name in _NO_LAYOUT_METHODS:
        return Value()
    if name in _SAME_SHAPE_METHODS:
        return Value(**made_from([owner]), shaped_like=owner)
    if name.startswith("new_"):
        return _new_tensor(name, given)
    return _view_or_mix(name, [owner, *given])


def function_result(
    path: Sequence[str], args: Sequence[Value], keywords: Mapping[str, Value]
) -> Value:
    """`path` is the function's dotted name, whose first part is no local variable."""
    name, given = path[-1], [*args, *keywords.values()]
    if path[0] == "torch" and name.endswith("_like") and args:
        return Value(**made_from(args[1:]), shaped_like=args[0])
    if path[0] == "torch" and name in ("empty", "zeros", "ones", "rand", "randn", "full"):
        return _new_tensor(name, given)
    if list(path) in (["zip"], ["enumerate"]) and not any(isinstance(a, Starred) for a in args):
        parts = args if name == "zip" else [Value(), *args[:1]]
        return Zipped(**made_from(given), sequences=list(parts))
    if path[0] in _PURE_MODULES or name in _PURE_FUNCTIONS:
        is_cast = name in ("int", "int32", "int64", "constexpr") and len(given) == 1
        return given[0] if is_cast else _view_or_mix(name, given)
    if len(path) > 1:
        return mixed(*given, is_unknown=True)
    if name in ("len", "isinstance"):
        return Value()
    if name in ("tuple", "list") and len(args) == 1:
        return members([starred(args[0])])
    if name == "reversed" and len(args) == 1:
        return sliced(args[0], slice(None, None, -1))
    if name == "dict" and not args:
        return Keywords(**made_from(given), items=dict(keywords))
    return mixed(*given, is_unknown=True)


def sliced(sequence: Value, cut: slice) -> Value:
    if isinstance(sequence, Members) and len(sequence.members) == 1:
        only = sequence.members[0]
        sequence = only.sequence if isinstance(only, Starred) else sequence
    if isinstance(sequence, Axes):
        slices = (*sequence.slices, cut)
        return axes(
            sequence.tensor,
            are_strides=sequence.are_strides,
            slices=slices,
            in_bytes=sequence.in_bytes,
        )
    if isinstance(sequence, Members) and not has_star(sequence):
        return members(sequence.members[cut])
    return mixed(sequence)


def has_star(sequence: Members) -> bool:
    return any(isinstance(each, Starred) for each in sequence.members)


def _new_tensor(name: str, given: Sequence[Value]) -> Value:
    """Its values come from no argument, but for the one that it is filled with."""
    return computed(*given) if name.endswith(("full", "tensor")) else Value()


def _view_or_mix(name: str, given: Sequence[Value]) -> Value:
    result = mixed(*given) if name in _PICKERS else computed(*given)
    # A view that is given a stride of 0 by hand may be meant to be read beyond its elements.
    sequences = (each.members for each in given if isinstance(each, Members))
    if name == "as_strided" and any(one.constant == 0 for each in sequences for one in each):
        result.layouts |= {result}
    return result
