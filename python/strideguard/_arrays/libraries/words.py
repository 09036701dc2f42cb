"""Views of the bits of elements, for a library that must compare or move them unchanged."""

import math

from ..._core import View

_WIDEST_INTEGER = 8


def as_words(*views: View) -> list[View]:
    """Views of one dtype as integers of one size, with a last axis for the words of an element."""
    itemsize = views[0].itemsize
    size = math.gcd(_WIDEST_INTEGER, itemsize, *(view.address for view in views))
    words = itemsize // size
    return [
        View(
            view.address,
            f"int{8 * size}",
            (*view.shape, words),
            (*(stride * words for stride in view.strides), 1),
            view.device,
            owner=view,
        )
        for view in views
    ]
