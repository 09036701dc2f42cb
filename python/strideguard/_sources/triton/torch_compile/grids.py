"""A grid function under torch.compile, which must call it before the config is known.

Dynamo traces it for each config. When the graph runs, a result is used only if every value that
the function read for it is what the kernel then gets.
"""

import enum
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import torch
import triton.language as tl

from ...._errors import Error
from ..values import SYMBOLS

NUMBERS = (bool, int, float, *SYMBOLS)
CONSTANTS = (str, type(None), tl.dtype, torch.dtype, enum.Enum)

# The names and values that were read, and the extents that came of them.
Foreseen: TypeAlias = tuple[Sequence[tuple[str, Any]], Any]


class _Watched(Mapping[str, Any]):
    def __init__(self, named: dict[str, Any]) -> None:
        self.named = named
        self.read: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        self.read[name] = self.named[name]
        return self.named[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.named)

    def __len__(self) -> int:
        return len(self.named)


def _is_comparable(value: Any) -> bool:
    if isinstance(value, (tuple, list)):
        return all(_is_comparable(member) for member in value)
    return isinstance(value, (*NUMBERS, *CONSTANTS, tl.constexpr))


def foresee(grid: Callable[[Any], Any], named: dict[str, Any]) -> Foreseen:
    """Tensors are left out, since a repair keeps their shapes."""
    meta = _Watched(named)
    extents = grid(meta)
    read = meta.read.items()
    return [(name, each) for name, each in read if _is_comparable(each) or callable(each)], extents


def _plain(value: Any) -> Any:
    """As it would come back from a graph, which turns lists into tuples."""
    return tuple(map(_plain, value)) if isinstance(value, tuple | list) else value


def recall(kernel: str, grids: Sequence[Foreseen], meta: Mapping[str, Any]) -> Any:
    differing: list[str] = []
    for read, extents in grids:
        # Options such as num_warps are not among the kernel's arguments.
        differing = [name for name, each in read if _plain(meta.get(name, each)) != each]
        if not differing:
            return extents
    raise Error(
        f"the grid of {kernel} depends on {', '.join(differing)}, and a repair or a change of "
        "configs has given that a value which torch.compile did not see"
    )
