"""Matches what the source says of a launch with the arguments that the launch really has."""

import enum
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from types import FrameType
from typing import Any, NamedTuple, TypeAlias

from ... import _core
from ..._core import OriginKind, View
from ..call import Call, Formal, Node, TensorDescriptor
from .callers import frames_from, launch_with_callers
from .copies import OwnCopy, own_copy
from .expressions import OTHER_KEYWORDS, item_of
from .flow import Launch
from .heuristics import value_of
from .sites import CallSite, variables_of
from .values import (
    VARIES,
    Axes,
    Choice,
    Item,
    Members,
    Starred,
    Stride,
    Value,
    computed,
    mixed,
)

# The parameters that layers add: the heuristic for each, or None if it is from a config.
Added: TypeAlias = dict[str, Callable[..., Any] | None]

# The position of each argument that may be the function's own copy of a parameter.
OwnCopies: TypeAlias = list[tuple[int, OwnCopy]]
# What the native side is told: the origins, how long they hold, and Found's other fields.
Judged: TypeAlias = tuple[_core.Origins, "Lasts", bool, OwnCopies]

_UNKNOWN = Value(is_unknown=True)


class Lasts(enum.IntEnum):
    """For which other launches from the same site the origins hold, given the same ranks."""

    ONCE = 0
    WHILE_CONTIGUOUS = 1
    ALWAYS = 2


class Origin(NamedTuple):
    """The fields of detail::Origin."""

    kind: OriginKind
    tensors: tuple[int, ...] = ()
    axis: int = 0
    scale: int = 1
    if_contiguous: int = 0


@functools.lru_cache(4096)
def _interned(origins: tuple[Origin, ...]) -> _core.Origins:
    """Decisions are remembered by this object."""
    return _core.Origins(origins)


class Found(NamedTuple):
    origins: tuple[Origin, ...]
    lasts: Lasts
    needs_callers: bool  # They depend on the frame's callers too.
    own_copies: OwnCopies

    def for_judge(self) -> Judged:
        return _interned(self.origins), self.lasts, self.needs_callers, self.own_copies


def origins_of(
    site: CallSite | None,
    frame: FrameType | None,
    formals: Sequence[Formal],
    call: Call,
    *,
    is_direct: bool,
    added: Added,
    pick: Callable[[Launch], Launch] = lambda launch: launch,
    has_judge: bool = True,
) -> Found:
    """The origin of each leaf of a call.

    `pick` takes the kernel's own arguments from those of the call in the source. Without a judge,
    no code shows what an integer is used for, so one that may come from an argument's layout counts
    as coming from it.
    """
    launch = (site and site.launch) or Launch([_unknown_rest()], {}, {}, frozenset())
    resolver = _Resolver(pick(launch), [frame] if frame else [], has_judge=has_judge)
    origins = resolver.resolve(formals, call, is_direct, added)
    copies = []
    if has_judge and site and site.call and frame:  # Only a kernel's code shows a write to one.
        found = ((at, own_copy(launch, site.call, value)) for at, value in resolver.tensors())
        copies = [(at, each) for at, each in found if each is not None]
    needs_callers = frame is not None and resolver.needs_callers()
    if frame is not None and needs_callers:
        frames = frames_from(frame)
        resolver = _Resolver(
            pick(launch_with_callers(frames) or launch), frames, has_judge=has_judge
        )
        origins = resolver.resolve(formals, call, is_direct, added)
    return Found(origins, resolver.lasts, needs_callers, copies)


def _unknown_rest() -> Starred:
    return Starred(is_unknown=True, sequence=_UNKNOWN)


def _address_of(tensor: Any) -> object:
    return tensor.data_ptr() if hasattr(tensor, "data_ptr") else object()


class _Resolver:
    def __init__(self, launch: Launch, frames: list[FrameType], *, has_judge: bool) -> None:
        self._launch, self._frames, self._has_judge = launch, frames, has_judge
        self._names = {
            value: (depth, name)
            for depth, variables in launch.variables.items()
            for name, value in variables.items()
            if depth < len(frames)
        }
        self._nodes: dict[Value, Node] = {}  # The arguments, by what the source knows of them.
        self._leaves: list[tuple[Node, Value]] = []
        self._lacks_a_tensor = False  # A caller may still hold one whose stride is passed.
        self.lasts = Lasts.ALWAYS

    def resolve(
        self, formals: Sequence[Formal], call: Call, is_direct: bool, added: Added
    ) -> tuple[Origin, ...]:
        # Ranks come from the arguments, whose places in turn depend on the ranks before them.
        for _ in range(2):
            self.lasts, self._leaves = Lasts.ALWAYS, []
            bound = self._bound(formals, call, is_direct, added)
            named = {formal.name: value for formal, value in zip(formals, bound, strict=True)}
            for node in call.nodes:
                heuristic = added.get(node.name)
                self._match(node, value_of(heuristic, named) if heuristic else named[node.name])
        return tuple(self._origin(position) for position in range(len(self._leaves)))

    def tensors(self) -> Iterator[tuple[int, Value]]:
        """The position of each tensor among the leaves, and what the source knows of it."""
        leaves = enumerate(self._leaves)
        return ((at, value) for at, (node, value) in leaves if isinstance(node.stand_in, View))

    def needs_callers(self) -> bool:
        """Whether an integer, or a tensor of them, is worked out from a parameter."""
        return self._lacks_a_tensor or any(
            value.is_from_caller
            and (isinstance(node.stand_in, int) or "int" in getattr(node.stand_in, "dtype", ""))
            for node, value in self._leaves
        )

    def _bound(
        self, formals: Sequence[Formal], call: Call, is_direct: bool, added: Added
    ) -> Iterator[Value]:
        """The value of each parameter. A call that does not fit the source is all unknown."""
        keywords = self._launch.keywords
        args = self._spread(self._launch.args, call.positional if is_direct else None)
        named = keywords.keys() - {OTHER_KEYWORDS, "grid", "warmup"}
        if is_direct and (len(args) != call.positional or not named <= call.keywords.keys()):
            args, keywords = [], {}
        for index, formal in enumerate(formals):
            if formal.is_variadic:
                yield Members(members=args[index:], is_unknown=True)
                args = []
            elif index < len(args):
                yield args[index]
            elif formal.name in keywords:
                yield keywords[formal.name]
            elif formal.name in added or (
                index >= call.positional and formal.name not in call.keywords
            ):
                yield Value()  # It is from a config, or is the parameter's default.
            else:
                yield mixed(keywords.get(OTHER_KEYWORDS, _UNKNOWN)) if is_direct else _UNKNOWN

    def _match(self, node: Node, value: Value) -> None:
        value = self._settled(value)
        self._nodes.setdefault(value, node)
        if node.members is None:
            self._leaves.append((node, value))
            return
        is_descriptor = isinstance(node.stand_in, TensorDescriptor)
        parts = [] if is_descriptor else self._spread([Starred(sequence=value)], len(node.members))
        for index, member in enumerate(node.members):
            self._match(member, parts[index] if len(parts) == len(node.members) else _UNKNOWN)

    def _spread(self, values: Sequence[Value], count: int | None) -> list[Value]:
        """The values with each `*sequence` replaced by its members. If their number is not known,
        it is worked out from `count`. Failing that, the values from there on are left out."""
        groups = [
            self._members(each.sequence) if isinstance(each, Starred) else [each] for each in values
        ]
        missing = (count or 0) - sum(len(each) for each in groups if each is not None)
        spread: list[Value] = []
        for value, group in zip(values, groups, strict=True):
            if group is None and isinstance(value, Starred):
                if count is None:
                    break
                if groups.count(None) > 1:
                    rest = mixed(*values[groups.index(None) :], is_unknown=True)
                    return spread + [rest] * (count - len(spread))
                group = [item_of(value.sequence, Value(constant=i)) for i in range(missing)]
            spread += group or ()
        return spread

    def _members(self, sequence: Value) -> list[Value] | None:
        sequence = self._settled(sequence)
        if isinstance(sequence, Members):
            groups = [
                self._members(each.sequence) if isinstance(each, Starred) else [each]
                for each in sequence.members
            ]
            return None if None in groups else [one for each in groups for one in each or ()]
        if not isinstance(sequence, Axes):
            return None
        source = sequence.tensor.shape_source()
        alike = next(
            (each for each in self._nodes if each.shape_source() is source), sequence.tensor
        )
        shape = getattr(self._object(alike, Lasts.ONCE), "shape", None)
        if shape is None:
            return None
        chosen = functools.reduce(
            lambda so_far, cut: so_far[cut], sequence.slices, range(len(shape))
        )
        return [sequence.at(Value(constant=axis)) for axis in chosen]

    def _object(self, value: Value, lasts: Lasts) -> Any:
        """What a value really is, or VARIES if it is out of reach. If it has to be taken from the
        frame, then the origins last only so long."""
        if value.constant is not VARIES:
            return value.constant
        if value in self._nodes:
            return self._nodes[value].value
        if not self._frames or not (value in self._names or value.parent):
            return VARIES
        self.lasts = min(self.lasts, lasts)
        if value.parent is not None and value not in self._names:
            return getattr(self._object(value.parent[0], lasts), value.parent[1], VARIES)
        depth, name = self._names[value]
        frame = self._frames[depth]
        return variables_of(frame).get(name, frame.f_globals.get(name, VARIES))

    def _number(self, value: Value) -> int | None:
        """An index or an axis. Unless it is a literal, it may be another at the next launch."""
        if value.constant is VARIES:
            self.lasts = min(self.lasts, Lasts.WHILE_CONTIGUOUS)
        found = self._object(value, Lasts.WHILE_CONTIGUOUS)
        return found if type(found) is int else None

    def _settled(self, value: Value) -> Value:
        """The value after the choices and the indexing that this launch settles."""
        if not value.layouts or value in self._nodes:
            return value
        if isinstance(value, Choice) and value.if_none is not None:
            subject = self._object(value.if_none, Lasts.WHILE_CONTIGUOUS)
            if subject is not VARIES:
                return self._settled(value.first if subject is None else value.second)
        if isinstance(value, Item):
            parts, index = self._members(value.sequence), self._number(value.index)
            if parts is not None and index is not None:
                with suppress(IndexError):
                    return self._settled(parts[index])
        return value

    def _positions(self, tensor: Value) -> tuple[int, ...]:
        return tuple(
            position
            for position, (node, value) in enumerate(self._leaves)
            if value is tensor and isinstance(node.stand_in, View)
        )

    def _aliases(self, tensor: Value) -> tuple[int, ...]:
        """The positions of the arguments that are this tensor by another name, without a judge."""
        if self._has_judge:
            return ()
        found = self._object(tensor, Lasts.ONCE)
        return tuple(at for at, (node, _) in enumerate(self._leaves) if node.value is found)

    def _origin(self, position: int) -> Origin:
        node, value = self._leaves[position]
        if not isinstance(node.stand_in, View):
            return self._origin_of_number(value, node.stand_in)
        if value in self._launch.chosen_by | value.layouts:
            return Origin(OriginKind.LAYOUT, (position,))
        return self._vague_origin(computed(value))

    def _vague_origin(self, value: Value) -> Origin:
        if not value.layouts:
            return Origin(OriginKind.UNKNOWN if value.is_unknown else OriginKind.NO_STRIDE)
        # A tensor that is no argument may be another view of any that is.
        owners = [self._positions(each) or self._aliases(each) for each in value.layouts]
        is_known = all(owners) or not self._has_judge
        tensors = sorted({one for each in owners for one in each}) if is_known else ()
        kind = OriginKind.LAYOUT if value.is_computed else OriginKind.SOME_STRIDE
        return Origin(kind, tuple(tensors))

    def _origin_of_number(self, value: Value, number: object) -> Origin:
        value = self._settled(value)
        if isinstance(value, Stride) and type(number) is int:
            return self._origin_of_stride(value, number)
        if isinstance(value, Choice) and value.layouts and not value.chosen_by:
            self.lasts = min(self.lasts, Lasts.WHILE_CONTIGUOUS)
            possible = [each for each in (value.first, value.second) if self._may_be(each, number)]
            origins = {self._origin_of_number(each, number) for each in possible}
            if len(origins) == 1:
                return origins.pop()
            kinds = {each.kind for each in origins}
            if self._has_judge and OriginKind.NO_STRIDE in kinds and OriginKind.LAYOUT not in kinds:
                return Origin(OriginKind.UNKNOWN)
        return self._vague_origin(value)

    def _may_be(self, value: Value, number: object) -> bool:
        """False if this launch shows that the number is not this value."""
        if isinstance(value, Choice):
            return self._may_be(value.first, number) or self._may_be(value.second, number)
        if not isinstance(value, Stride):
            return value.constant in (VARIES, number)
        tensor, axis = self._object(value.tensor, Lasts.ONCE), self._number(value.axis)
        if not hasattr(tensor, "stride") or axis is None or value.scale is None:
            return tensor is not None
        strides = tuple(tensor.stride())
        return -len(strides) <= axis < len(strides) and strides[axis] * value.scale == number

    def _origin_of_stride(self, value: Stride, number: int) -> Origin:
        owners = self._positions(value.tensor)
        source = value.tensor.shape_source()
        alike = tuple(
            position
            for position, (node, each) in enumerate(self._leaves)
            if each.shape_source() is source and isinstance(node.stand_in, View)
        )
        kind = OriginKind.STRIDE if owners else OriginKind.FOREIGN_STRIDE
        axis = self._number(value.axis)
        if value.unit is not None:
            return self._origin_in_bytes(value, owners, axis)
        if axis is not None and (value.scale or 0) > 0 and (owners or alike):
            return Origin(kind, owners or alike, axis, value.scale or 1)

        self.lasts = min(self.lasts, Lasts.WHILE_CONTIGUOUS if owners else Lasts.ONCE)
        tensor = self._object(value.tensor, Lasts.ONCE)
        if not hasattr(tensor, "stride") or not hasattr(tensor, "shape"):
            if value.tensor not in self._launch.parameters.values():
                return Origin(OriginKind.UNKNOWN)
            self._lacks_a_tensor = True
            return self._origin_out_of_sight(value, axis, number)
        shape, strides = tuple(tensor.shape), tuple(tensor.stride())
        if axis is None and value.scale == 1 and strides.count(number) == 1:
            axis = strides.index(number)
        if axis is None or not -len(shape) <= axis < len(shape):
            return self._vague_origin(value)
        scale = value.scale or (number // strides[axis] if strides[axis] else 0)
        if scale <= 0 or scale * strides[axis] != number:
            return self._vague_origin(computed(value))
        return self._origin_by_shape(tensor, owners, Origin(kind, (), axis, scale), number)

    def _origin_in_bytes(self, value: Stride, owners: tuple[int, ...], axis: int | None) -> Origin:
        """The origin of `x.strides[axis] // unit`."""
        assert value.unit is not None
        if not owners or axis is None:
            return self._vague_origin(value)
        itemsize = self._leaves[owners[0]][0].stand_in.itemsize
        # Any other unit is taken for the element's size. The judge holds the value to that.
        unit = value.unit.constant if type(value.unit.constant) is int else itemsize
        if unit <= 0 or itemsize % unit != 0:
            return self._vague_origin(computed(value))
        return Origin(OriginKind.STRIDE, owners, axis, itemsize // unit)

    def _origin_out_of_sight(self, value: Stride, axis: int | None, number: int) -> Origin:
        """The origin of a stride of a parameter that is gone, as after `x = x.reshape(...)`.

        A contiguous tensor has no stride of 0, and its strides fall from axis to axis. If these do
        not, then a contiguous one would have had others, though it is not known which.
        """
        places = {
            self._number(each.axis): node.stand_in
            for node, each in self._leaves
            if isinstance(each, Stride) and each.tensor is value.tensor and each.scale == 1
        }
        known = sorted((at < 0, at, each) for at, each in places.items() if at is not None)
        rises = any(a[0] == b[0] and a[2] < b[2] for a, b in itertools.pairwise(known))
        if axis is None or value.scale != 1 or not (rises or number == 0):
            return Origin(OriginKind.UNKNOWN)
        return Origin(OriginKind.FOREIGN_STRIDE, (), axis, if_contiguous=number + 1)

    def _origin_by_shape(
        self, tensor: Any, owners: tuple[int, ...], known: Origin, number: int
    ) -> Origin:
        """The origin of a stride whose tensor is at hand."""
        owners = owners or tuple(
            i for i, (node, _) in enumerate(self._leaves) if node.value is tensor
        )
        if owners:
            return known._replace(kind=OriginKind.STRIDE, tensors=owners)
        shape, strides = tuple(tensor.shape), tuple(tensor.stride())
        views = [
            (node.stand_in.strides != strides, position)
            for position, (node, _) in enumerate(self._leaves)
            if isinstance(node.stand_in, View) and node.stand_in.shape == shape
        ]
        contiguous = _core.contiguous_strides(shape)[known.axis] * known.scale
        # It may be a view, such as `w.t()`, that only tells how to walk a contiguous argument.
        is_view = any(
            isinstance(node.stand_in, View)
            and node.stand_in.strides == tuple(_core.contiguous_strides(node.stand_in.shape))
            and _address_of(node.value) == _address_of(tensor)
            for node, _ in self._leaves
        )
        if shape[known.axis] == 1 or contiguous == number or (is_view and not views):
            return known._replace(if_contiguous=number)
        if views and not self._has_judge:  # The function may use it for either tensor.
            return Origin(OriginKind.SOME_STRIDE, tuple(at for differs, at in views if not differs))
        return known._replace(tensors=(min(views)[1],) if views else (), if_contiguous=contiguous)
