"""Which tensors of a call a Triton kernel is proved not to write. No other code gives roles."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import torch
from triton._C.libtriton import ir, passes
from triton.compiler.errors import CompileTimeAssertionFailure

from ..._guard.source import warn_of_unreadable
from .dataflow import pointers_written
from .layers import Unwrapped, additions
from .specialisation import Specialisation, constant_of, type_of

_MAX_KEPT = 1024


def _never_written(kernel: Any, specialisation: Specialisation) -> frozenset[str]:
    module, context = specialisation.triton_ir(kernel)
    pipeline = ir.pass_manager(context)
    passes.common.add_inliner(pipeline)
    passes.common.add_canonicalizer(pipeline)
    passes.common.add_symbol_dce(pipeline)
    pipeline.run(module, "strideguard")
    written = zip(specialisation.pointers, pointers_written(module), strict=True)
    return frozenset(name for name, may_be in written if not may_be)


class Writes:
    """It generates the IR for each config of an autotuner, but compiles none."""

    def __init__(self, unwrapped: Unwrapped) -> None:
        self._layers, _, self._zeroed = unwrapped
        # Configs that no heuristic sees cannot make one call differ from another.
        self._varying = list(self._layers)
        while self._varying and not self._varying[-1].heuristics:
            self._varying.pop()
        self._known: dict[str, frozenset[str]] = {}
        self._has_warned = False

    def read_only(self, kernel: Any, named: Mapping[str, Any]) -> frozenset[str]:
        """`named` has the arguments that the caller gave. What cannot be read proves nothing."""
        try:
            return self._read_only(kernel, named) - self._zeroed
        except Exception as error:
            if not self._has_warned:  # A refusal that follows from this would not show the cause.
                self._has_warned = True
                warn_of_unreadable(kernel.fn.__name__, "every tensor counts as written", error)
            return frozenset()

    def what_layers_add(self, named: Mapping[str, Any]) -> str:
        """A text that is the same for two calls only if their heuristics come out the same."""
        return repr(list(map(_constants_of, additions(self._varying, named))))

    def _read_only(self, kernel: Any, named: Mapping[str, Any]) -> frozenset[str]:
        key = Specialisation(kernel, named).key() + self.what_layers_add(named)
        if (known := self._known.get(key)) is not None:
            return known
        if len(self._known) >= _MAX_KEPT:
            self._known.clear()
        self._known[key] = frozenset()  # So that a failure is not met again at each launch.

        each = (
            Specialisation(kernel, {**named, **more}) for more in additions(self._layers, named)
        )
        proofs = []
        for specialisation in {one.key(): one for one in each}.values():
            with suppress(CompileTimeAssertionFailure):  # An autotuner passes over it too.
                proofs.append(_never_written(kernel, specialisation))
        known = self._known[key] = frozenset.intersection(*proofs)
        return known


def _constants_of(added: Mapping[str, Any]) -> list[Any]:
    return [
        type_of(each) if isinstance(each, torch.Tensor) else constant_of(each)
        for each in added.values()
    ]
