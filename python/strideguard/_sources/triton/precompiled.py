"""Sources for kernels that are compiled already, and that are launched past Triton's own run()."""

from typing import Any

from ... import _core
from ..._guard.contract import Contract
from ..._guard.origins.sites import CallSite, Part
from ..._guard.source import Args, Kwargs
from .. import watched
from .code import CodeReader
from .source import TritonSource

# For a launch whose arguments no source shows, so that all their origins are unknown.
NO_SITE = CallSite(Part.CALLS)


class PrecompiledSource(TritonSource):
    """It judges the code of `compiled`, or else what Triton would compile for the same call."""

    def __init__(self, kernel: Any, compiled: Any = None) -> None:
        super().__init__(kernel, Contract(), watched.settings())
        self._compiled = compiled

    def code(self, kernel: Any, args: Args, kwargs: Kwargs) -> tuple[_core.Code | None, int, bool]:
        if self._compiled is None:
            code, _, lasts = super().code(kernel, args, kwargs)
            return code, 0, lasts
        call = self.bind(args, kwargs)
        reader = CodeReader(kernel, call, self.trust(call, ()))
        try:
            return reader.of_compiled(self._compiled, kwargs), 0, True
        except Exception as error:
            return self._unreadable(reader, error), 0, True
