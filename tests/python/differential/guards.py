"""Puts guards in place of a wrapper's kernels, so that one source runs both bare and guarded."""

import functools
import sys
from contextlib import contextmanager

import strideguard as sg
from triton.runtime import Autotuner, KernelInterface


@functools.cache
def _kernels(module_name):
    """A module's kernels by name, bare and guarded."""
    names = vars(sys.modules[module_name])
    bare = {name: each for name, each in names.items() if isinstance(each, KernelInterface)}
    return bare, {name: sg.guard(each) for name, each in bare.items()}


@contextmanager
def guarded(wrapper, policy):
    """Guards the wrapper's kernels under a policy, or leaves them bare if that is None."""
    bare, guards = _kernels(wrapper.function.__module__)
    # An autotuner forgets its choices, so that no call depends on those before it.
    for kernel in bare.values():
        if isinstance(kernel, Autotuner):
            kernel.cache.clear()
    if policy is None:
        yield
        return
    wrapper.function.__globals__.update(guards)
    try:
        with sg.policy(policy):
            yield
    finally:
        wrapper.function.__globals__.update(bare)
