"""What views have in common whose layouts differ only in their sizes."""

from typing import Any

from .. import _core


def kind_of_layout(view: _core.View) -> tuple[Any, ...]:
    """The order of the axes and the gaps between them, whatever the sizes."""
    axes = sorted((view.strides[i], size, i) for i, size in enumerate(view.shape) if size > 1)
    ends = [1, *(stride * size for stride, size, _ in axes)]
    gaps = [
        (i, stride == 0, stride == end) for (stride, _, i), end in zip(axes, ends, strict=False)
    ]
    return (view.dtype, view.address % 16 == 0, *gaps) if view.needs_copy else ()
