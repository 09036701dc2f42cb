"""The arrays of one copy or reduction, on one stream."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from .. import _core
from .._core import HOST, View
from .._errors import InvalidArgument
from .devices import is_amd, no_kernels
from .libraries import Library, library_of
from .libraries.dlpack import lend


class Operands(NamedTuple):
    library: Library  # The first array's, whose kind the results have.
    device: int
    stream: int
    views: list[View]

    def require_kernels(self) -> None:
        """Raises unless strideguard's own kernels can run where the arrays are."""
        for view in self.views:
            if not _core.has_own_kernels(view.device):
                raise no_kernels("sum or compare values", view.device)

    def sums(self, axes: Sequence[int] | None) -> _core.Sums:
        """The checked reduction of one array, or of the product of two."""
        self.require_kernels()
        x, y, *_ = *self.views, None
        assert x is not None
        return _core.Sums(x, y, axes, self.stream)


def untraced(library: Library) -> Library:
    """The library, for work that its tracers cannot see. It raises if one of them is recording."""
    if library.is_recording():
        raise InvalidArgument(
            "this function of strideguard cannot be traced, since the graph would keep its result "
            "for these tensors as a constant. Call it outside the traced code"
        )
    return library


@contextmanager
def operands(*given: Any) -> Iterator[Operands]:
    """Their device is the current one, and their views are good, until the block ends."""
    libraries = [untraced(library_of(array)) for array in given]
    arrays = [library.readable(array) for library, array in zip(libraries, given, strict=True)]
    views = [library.view(array) for library, array in zip(libraries, arrays, strict=True)]
    lead = libraries[0]
    device = views[0].device
    stream = lead.stream(device)
    for index, (library, array) in enumerate(zip(libraries, arrays, strict=True)):
        # Another library's array may still be in the making on that library's stream.
        # A stream is of no use to another maker's GPU.
        own = views[index].device
        shares_streams = HOST not in (device, own) and is_amd(device) == is_amd(own)
        if type(library) is not type(lead) and shares_streams:
            views[index] = lend(array.detach() if hasattr(array, "detach") else array, stream)
    with lead.on(device):
        yield Operands(lead, device, stream, views)
