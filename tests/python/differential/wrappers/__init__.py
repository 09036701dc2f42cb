"""The wrappers under test, by name. Each is right on contiguous tensors, and some on others too."""

from . import flat, indexed, layout_aware, matrices, positions, rows, strides, tuned  # noqa: F401
from .registry import WRAPPERS

__all__ = ["WRAPPERS"]
