"""Calls a wrapper on a case, and compares what it did with what was expected."""

import functools

import numpy as np
import strideguard as sg
import torch

from .guards import guarded
from .memory import Memory

_RESULT = "the result"


@functools.cache
def _with_function_guard(function):
    return sg.guard(function, policy="copy")


class Call:
    """One call of a wrapper. What it did can be read after memory.wait()."""

    def __init__(self, wrapper, case, policy=None):
        """The policy "function" guards the wrapper under `copy`, and leaves its kernels bare."""
        function = wrapper.function
        if policy == "function":
            function, policy = _with_function_guard(function), None
        self._tolerance = wrapper.tolerance
        self._memory = Memory(case.operands)
        self._tensors = dict(self._memory.tensors)
        self.refusal = None
        try:
            with guarded(wrapper, policy), self._memory:
                result = function(**self._tensors, **case.scalars)
            if result is not None:
                self._tensors[_RESULT] = result
        except sg.Refusal as refusal:
            self.refusal = str(refusal)
        self._memory.download()

    def effects(self):
        """The values that the call left in its arguments and its result, by name."""
        return {name: self._memory.values(each) for name, each in self._tensors.items()}

    def mistakes(self, expected):
        """How the call differs from the expected effects, in words. It is empty if it does not.

        A refused call may have made some of its launches, so only its stray stores count.
        """
        found = []
        if self.refusal is None:
            effects = self.effects()
            for name, wanted in expected.items():
                if not self._agree(effects[name], wanted):
                    found.append(f"{name} differs")
        if count := self._memory.stray_stores():
            found.append(f"{count} places outside the tensors were overwritten")
        return "; ".join(found)

    def _agree(self, actual, wanted):
        if actual.shape != wanted.shape:
            return False
        if self._tolerance:
            return np.allclose(actual, wanted, rtol=self._tolerance, atol=0)
        return np.array_equal(actual, wanted)


def reference_effects(wrapper, case):
    """The effects of the wrapper's reference, which is plain PyTorch on the host."""
    tensors = {name: torch.from_numpy(each.values.copy()) for name, each in case.operands.items()}
    result = wrapper.reference(**tensors, **case.scalars)
    if result is not None:
        tensors[_RESULT] = result
    return {name: each.numpy() for name, each in tensors.items()}
