"""Notes all that can be seen of a kernel's launches, so that two ways of launching can be compared.

With no GPU, that includes every byte that the driver is given. With one, the kernels run instead.
"""

import re
import sys
from contextlib import contextmanager, nullcontext

import torch
from stand_in_cuda import StandInCuda
from strideguard._sources.triton.handles import unguarded
from strideguard._sources.triton.layers import innermost
from triton.backends.nvidia.driver import CudaLauncher
from triton.runtime import Autotuner, Heuristics, JITFunction

HAS_GPU = torch.cuda.is_available()
# The steps of Triton's own path, by their code.
STEPS = {
    Autotuner.run.__code__: "autotuner",
    Heuristics.run.__code__: "heuristics",
    JITFunction.run.__code__: "kernel",
    CudaLauncher.__call__.__code__: "launcher",
}


def shown(value):
    """A value in a form that compares by type too, since 1, 1.0 and True are equal."""
    if isinstance(value, torch.Tensor):
        return type(value), value.dtype, value.data_ptr(), value.shape
    if isinstance(value, tuple | list):
        return type(value), [shown(each) for each in value]
    if isinstance(value, dict):
        return [(name, shown(each)) for name, each in value.items()]
    return type(value), repr(value)


class LaunchLog:
    def __init__(self):
        self.events = []
        self.steps = set()  # Those of STEPS that the last launch took.
        self.cuda = None if HAS_GPU else StandInCuda(self.note)

    def note(self, *event):
        self.events.append(shown(event))

    def taking_notes(self):
        """It covers the kernels that are first launched inside it."""
        return nullcontext() if HAS_GPU else self.cuda.active()

    @contextmanager
    def following_steps(self):
        def follow(frame, event, _):
            if event == "call" and frame.f_code in STEPS:
                self.steps.add(STEPS[frame.f_code])

        self.steps, before = set(), sys.getprofile()
        sys.setprofile(follow)
        try:
            yield
        finally:
            sys.setprofile(before)

    def of(self, kernel, grid, args, kwargs):
        """The events of one launch, and last its error or where Triton keeps what it returned."""
        self.events = []
        try:
            with self.following_steps():
                compiled = unguarded(kernel[grid](*args, **kwargs))
        except Exception as error:
            # Python starts the text for a call that does not bind with the function's name.
            return [*self.events, (type(error), re.sub(r"^\S+\(\) got", "got", str(error)))]
        places = [
            (device, key)
            for device, (kernels, *_) in innermost(kernel).device_caches.items()
            for key, each in kernels.items()
            if each is compiled
        ]
        assert places
        return [*self.events, places]
