"""The copy that a guarded function gets of an array of NumPy or CuPy."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _core
from .._arrays.libraries import library_of
from .._arrays.libraries.dlpack import Dlpack
from .._arrays.libraries.scratch import Scratch
from .._core import View
from .aliases import Frame
from .plan import WRITTEN_BROADCAST, CannotCopy, Stage, Writes
from .rivals import Written, require_no_clash


class ArrayStage(Stage):
    def __init__(self, frame: Frame, values: Sequence[Any]) -> None:
        given, model = values[frame.leader.position], frame.copy
        self.name, self.writes = frame.leader.name, frame.writes
        self._library, self._original = library_of(given), frame.view
        if isinstance(self._library, Dlpack):
            raise CannotCopy("strideguard cannot make an array of its library.", "copy it yourself")
        if model.dtype != frame.view.dtype or model.shape != frame.view.shape:
            raise CannotCopy("only a tensor of PyTorch's can be converted.", "convert it yourself")
        self._scratch = Scratch(self._library, frame.view.device)
        self.bytes = math.prod(model.shape) * model.itemsize
        with self._library.on(frame.view.device):
            self._copy = self._filled(model, frame.view)
            is_compared = self.writes == Writes.CHANGES
            self._baseline = self._filled(model, self._copy) if is_compared else None
        self.pairs = []
        for each, first in frame.members:
            own, part = values[each.position], self._part(each.view.shape, first)
            self.pairs.append((own, self._library.typed_like(self._scratch.array(part), own)))

    def _filled(self, model: View, source: View) -> View:
        reach = sum(
            (size - 1) * step for size, step in zip(model.shape, model.strides, strict=True)
        )
        address = self._scratch.allocate((reach + 1) * model.itemsize)
        view = View(address, model.dtype, model.shape, model.strides, source.device)
        self._library.assign(view, source)
        return view

    def _part(self, shape: tuple[int, ...], first: int) -> View:
        copy = self._copy
        if shape == copy.shape:
            return copy
        address, strides = copy.address + first * copy.itemsize, _core.contiguous_strides(shape)
        return View(address, copy.dtype, shape, strides, copy.device)

    def write_back(self) -> None:
        if self.writes == Writes.NONE:
            return
        if self.has_rival and self._baseline is not None:
            require_no_clash(self, self._written(self._baseline))
        is_writable = getattr(self.pairs[0][0].flags, "writeable", True)
        if is_writable and not _core.overlaps_itself(self._original):
            self._library.assign(self._original, self._copy, self._baseline)
        elif self._baseline is None or self._bytes_of(self._copy) != self._bytes_of(self._baseline):
            if is_writable or _core.overlaps_itself(self._original):
                raise CannotCopy(*WRITTEN_BROADCAST)
            raise CannotCopy("it is read-only, and the function writes it.", "pass a copy")

    def _written(self, baseline: View) -> Written:
        with self._library.on(self._original.device):
            now = self._filled(self._copy, self._original)
        before, *after = (
            np.frombuffer(self._bytes_of(each), f"V{baseline.itemsize}")
            for each in (baseline, self._copy, now)
        )
        here, there = (each != before for each in after)
        return Written(*(bool(each.any()) for each in (here, there, here & there)))

    def _bytes_of(self, view: View) -> bytes:
        return bytes(self._scratch.array(view).tobytes())
