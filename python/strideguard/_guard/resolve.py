"""From declarations by name to the validator's contract for one form of call."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase

from .. import _core
from .._core import Other, Parameter, Role, Trust, View
from .._errors import InvalidArgument
from .call import Call, Formal, Node, TensorDescriptor
from .contract import Contract, Declared
from .declare import Declaration, stride_of, tensor

_ANY_TENSOR = tensor()
_TMA_BYTES = 16


def _each(declared: "Declared | None") -> Iterator[Declaration]:
    if isinstance(declared, Declaration):
        yield declared
    else:
        for member in declared or ():
            yield from _each(member)


def is_glob(waiver: str) -> bool:
    return bool(set(waiver) & set("*?["))


class Resolver:
    """With `none_is_safe`, the kernel cannot use a tensor that is None, as Triton's cannot.

    With `any_layout`, a tensor that is not declared need not be contiguous. `scalars` names the
    parameters that are known to be no stale strides.
    """

    def __init__(
        self,
        kernel: str,
        formals: Sequence[Formal],
        contract: Contract,
        *,
        none_is_safe: bool,
        any_layout: bool = False,
        scalars: Iterable[str] = (),
    ) -> None:
        self._kernel = kernel
        self._formals = formals
        self._declared = contract.declarations
        self._none_is_safe = none_is_safe
        self.undeclared = tensor(layout="strided") if any_layout else _ANY_TENSOR
        declared = [each.parameter for each in _each(tuple(self._declared.values()))]
        self._named_tensors = {name for each in declared for name in each.named_tensors}
        self._scalars = {*scalars, *(name for each in declared for name in each.shape_names)}
        self.has_tuples = any(
            each.every_axis or each.parameter.is_list
            for each in _each(tuple(self._declared.values()))
        )
        self.require_parameters(self._declared)
        self.require_parameters(name.partition(".")[0] for name in self._named_tensors)

    def require_parameters(self, wanted: Iterable[str]) -> None:
        names = [formal.name for formal in self._formals]
        for name in wanted:
            if name not in names:
                hint = _core.did_you_mean(name, names)
                raise InvalidArgument(f"{self._kernel} has no parameter {name!r}{hint}")

    def make_room(self, call: Call) -> dict[str, tuple[Other, ...]]:
        """Where a tuple of strides or sizes is left out, puts one whose members are.

        Returns those tuples by name.
        """
        room = {}
        for index, node in enumerate(call.nodes):
            declared = self._declared.get(node.name)
            if node.value is not Other.OMITTED or not isinstance(declared, Declaration):
                continue
            if declared.parameter.is_list:
                length = self._list_length(call)
            elif declared.every_axis:
                sources = (leaf for leaf in call.leaves() if leaf.name in declared.parameter.of)
                views = (leaf.stand_in for leaf in sources if isinstance(leaf.stand_in, View))
                length = next((len(view.shape) for view in views), 0)
            else:
                continue
            room[node.name] = (Other.OMITTED,) * length
            call.nodes[index] = Node.of(node.name, room[node.name], lambda each: each)
        return room

    def resolve(self, call: Call, read_only: Collection[str] = ()) -> _core.Contract:
        """`read_only` names the tensors that the kernel is proved not to write."""
        parameters: list[Parameter] = []
        for formal, node in zip(self._formals, call.nodes, strict=True):
            for parameter in self._parameters(node, self._declared.get(node.name), read_only):
                parameters.append(_typed(parameter, formal.dtype))
        return _core.Contract(self._kernel, parameters, self._list_length(call))

    def trust(self, call: Call, waivers: Sequence[str]) -> list[Trust]:
        """What the user has said of each leaf. A waiver is a glob for its name or its tuple's."""

        def of(node: Node, declared: "Declared | None") -> Iterator[Trust]:
            names = (node.name, node.name.partition(".")[0])
            if any(fnmatchcase(name, glob) for glob in waivers for name in names):
                yield from (Trust.ALL for _ in node.leaves())
            elif isinstance(node.stand_in, TensorDescriptor):
                yield from (Trust.LAYOUT for _ in node.leaves())
            elif node.members is not None:
                each = declared if isinstance(declared, tuple) else [declared] * len(node.members)
                for member, own in zip(node.members, each, strict=True):
                    yield from of(member, own)
            elif isinstance(declared, Declaration) and isinstance(node.stand_in, View):
                yield Trust.LAYOUT if declared.parameter.is_tensor else Trust.ALL
            else:
                yield Trust.NONE

        return [each for node in call.nodes for each in of(node, self._declared.get(node.name))]

    def _list_length(self, call: Call) -> int:
        lengths = {
            len(node.members)
            for node in call.nodes
            if node.members is not None and _is_list(self._declared.get(node.name))
        }
        if len(lengths) > 1:
            raise InvalidArgument(
                f"the lists of {self._kernel} must have one length, not {sorted(lengths)}"
            )
        return max(lengths, default=0)

    def _misfit(self, node: Node, declared_as: str) -> InvalidArgument:
        return InvalidArgument(
            f"{self._kernel}: {_core.printable(node.name)} is declared as {declared_as}, "
            f"and is {type(node.value).__name__}"
        )

    def _parameters(
        self, node: Node, declared: "Declared | None", read_only: Collection[str]
    ) -> Iterator[Parameter]:
        if isinstance(declared, tuple):
            if node.members is None or len(node.members) != len(declared):
                raise self._misfit(node, f"a tuple of {len(declared)}")
            for member, each in zip(node.members, declared, strict=True):
                yield from self._parameters(member, each, read_only)
        elif declared is not None and declared.parameter.is_list:
            if node.members is None or any(each.members is not None for each in node.members):
                raise self._misfit(node, "a list, which takes a flat tuple")
            yield declared.parameter.replace(name=node.name)
        elif node.members is None:
            yield self._leaf(node, declared, read_only)
        elif isinstance(node.stand_in, TensorDescriptor):
            yield from self._descriptor(node, declared or _ANY_TENSOR, read_only)
        else:
            for axis, member in enumerate(node.members):
                own = declared
                if declared is not None and declared.every_axis:
                    own = Declaration(declared.parameter.replace(axis=axis))
                yield from self._parameters(member, own, read_only)

    def _descriptor(
        self, node: Node, declared: Declaration, read_only: Collection[str]
    ) -> Iterator[Parameter]:
        assert node.members is not None
        base, strides = node.members
        if strides.members is None:
            parameter = declared.unless_said(align=_TMA_BYTES)
        else:
            parameter = declared.unless_said(
                align=_TMA_BYTES, layout="unit_stride", pitch_align=_TMA_BYTES
            )
        yield _with_role(parameter.replace(name=base.name), declared, read_only)
        is_opaque = strides.stand_in is Other.OPAQUE
        yield from self._parameters(strides, None if is_opaque else stride_of(node.name), read_only)

    def _leaf(
        self, node: Node, declared: Declaration | None, read_only: Collection[str]
    ) -> Parameter:
        fact = node.stand_in
        is_absent = fact is None or fact is Other.OMITTED
        if declared is None:
            if not isinstance(fact, View) and node.name not in self._named_tensors:
                is_scalar = {node.name, node.name.partition(".")[0]} & self._scalars
                role = Role.SCALAR if is_scalar else Role.UNDECLARED
                return Parameter().replace(name=node.name, role=role)
            parameter = self.undeclared.parameter.replace(name=node.name, optional=is_absent)
            return _with_role(parameter, _ANY_TENSOR, read_only)
        if declared.parameter.is_derived:
            if fact is None:
                return Parameter().replace(name=node.name)
            if declared.every_axis:
                raise self._misfit(node, "a tuple with a member for each axis")
            if not isinstance(fact, int) and not is_absent:
                raise self._misfit(node, "a stride or size")
        may_be_absent = is_absent and self._none_is_safe
        parameter = declared.unless_said(optional=True) if may_be_absent else declared.parameter
        return _with_role(parameter.replace(name=node.name), declared, read_only)


def _is_list(declared: "Declared | None") -> bool:
    return isinstance(declared, Declaration) and declared.parameter.is_list


def _with_role(
    parameter: Parameter, declared: Declaration, read_only: Collection[str]
) -> Parameter:
    if not declared.role_is_open:
        return parameter
    role = Role.IN if parameter.name in read_only else Role.INOUT
    return parameter.replace(role=role, inferred=True)


def _typed(parameter: Parameter, dtype: str | None) -> Parameter:
    if not parameter.is_tensor:
        return parameter.replace(value_type=dtype)
    return parameter if parameter.has_dtypes else parameter.replace(dtype=dtype)
