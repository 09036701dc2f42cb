"""Finds the arguments that a caller has taken from a tensor's layout, as in f(x, x.stride(0)).

A trial changes the layout, so it has to change those arguments too.
"""

from collections.abc import Mapping
from types import FrameType
from typing import Any

from .._core import OriginKind
from .._functions import values
from .._guard.call import Call, Formal
from .._guard.origins.flow import Launch
from .._guard.origins.resolve import origins_of
from .._guard.origins.sites import Part, site_of
from .._guard.origins.values import Starred, Value
from .._trials.job import NotTried, StrideOf

Named = list[tuple[str, Any]]


def changes_for(
    args: Named, kwargs: dict[str, Any], caller: FrameType | None, copies: Mapping[int, Any]
) -> dict[str, Any]:
    """The new value of each argument that is a stride, or a tuple with strides in it. `copies` has
    the array that stands for each of the caller's."""
    while caller is not None and site_of(caller).part == Part.PASSES_ON:
        caller = caller.f_back
    if caller is None or (launch := (site := site_of(caller)).launch) is None:
        return {}
    receivers = [Value() for name, _ in args[:1] if name in ("self", "cls")]

    def with_receiver(read: Launch) -> Launch:
        return Launch([*receivers, *read.args], read.keywords, read.variables, frozenset())

    # The frame has a value for each parameter, however it was passed.
    names = [name for name, _ in args]
    count = next((i for i, name in enumerate(names) if name in launch.keywords), len(args))
    if not any(isinstance(each, Starred) for each in launch.args):
        count = min(count, len(receivers) + len(launch.args))
    formals = [Formal(name) for name in (*names, *kwargs)]
    keywords = dict(args[count:]) | kwargs
    call = Call("", formals, tuple(x for _, x in args[:count]), keywords, values.describe)
    found = origins_of(site, caller, formals, call, is_direct=True, added={}, pick=with_receiver)
    given, changes = values.leaves_in(call), {}
    for leaf, origin in zip(call.leaves(), found.origins, strict=True):
        if not isinstance(leaf.stand_in, int):
            continue
        if origin.kind == OriginKind.STRIDE and id(given[origin.tensors[0]]) in copies:
            array = copies[id(given[origin.tensors[0]])]
            changes[leaf.name] = StrideOf(array, origin.axis, origin.scale)
        elif origin.kind in (OriginKind.LAYOUT, OriginKind.SOME_STRIDE):
            raise NotTried(f"its caller works out {leaf.name} from a tensor's layout")

    def cannot_rebuild(*_: Any) -> None:
        raise NotTried("its caller passes a stride inside a container")

    rebuilt = ((node, node.rebuilt(changes, cannot_rebuild)) for node in call.nodes)
    return {node.name: new for node, new in rebuilt if new is not node.value}
