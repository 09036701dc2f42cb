"""A judge for the IR of a Triton kernel, which knows where each of its parameters comes from."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ... import _core
from . import values
from .specialisation import Specialisation, members_of


class Unreadable(NamedTuple):
    """In place of a judge."""

    reason: str


def _places(
    signature: Mapping[str, Any], named: Mapping[str, Any]
) -> Iterator[tuple[str, str, Sequence[int]]]:
    for name, kinds in signature.items():
        if kinds == "constexpr":
            continue
        members = zip(members_of(name, (), named[name]), members_of(name, (), kinds), strict=True)
        for (label, path, value), (_, _, kind) in members:
            if kind.startswith("tensordesc"):
                # The descriptor, its sizes and its strides.
                yield from [(label, "", ())] * (1 + 2 * len(value.block_shape))
            elif kind != "constexpr":
                yield label, name, path


def _judge(
    ir: str, signature: Mapping[str, Any], constants: Mapping[Any, Any], named: Mapping[str, Any]
) -> _core.Judge:
    given = (
        getattr(each, "value", each) for _, _, each in members_of("", (), tuple(constants.values()))
    )
    integers = [each for each in given if type(each) is int and abs(each) < 2**63]
    return _core.Judge(ir, list(_places(signature, named)), integers, values.describe)


def _unreadable(error: Exception) -> Unreadable:
    cause = str(error).strip().rpartition("\n")[2] or type(error).__name__
    return Unreadable(f"its IR cannot be read: {_core.printable(cause)}")


def judge_of_compiled(compiled: Any, named: Mapping[str, Any]) -> _core.Judge | Unreadable:
    """Of the very code that runs."""
    try:
        if compiled.metadata.num_ctas != 1:
            return Unreadable("its programs span several blocks")
        return _judge(compiled.asm["llir"], compiled.src.signature, compiled.src.constants, named)
    except Exception as error:
        return _unreadable(error)


class GeneralJudges:
    """Of code that is specialised for no integer or address, and is compiled only for this.

    It stands in for an interpreted kernel, and shows strides that were folded in for being 1.
    """

    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel
        self._known: dict[str, _core.Judge | Unreadable] = {}

    def of(self, named: Mapping[str, Any]) -> _core.Judge | Unreadable:
        try:
            call = Specialisation(self._kernel, named)
            key = call.key()
        except Exception as error:
            return _unreadable(error)
        if key not in self._known:
            try:
                self._known[key] = _judge(call.llvm_ir(), call.signature, call.constants, named)
            except Exception as error:
                self._known[key] = _unreadable(error)
        return self._known[key]
