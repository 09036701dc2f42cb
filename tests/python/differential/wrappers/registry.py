"""The decorator that enters a launching function in the test."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Wrapper:
    function: Callable
    reference: Callable
    parameters: dict
    sizes: dict
    tolerance: float

    @property
    def name(self):
        return self.function.__name__


WRAPPERS = {}


def wrapper(reference, *, sizes=None, tolerance=0.0, **parameters):
    """Registers a function, with a PyTorch function that does the same and its parameters' kinds.

    `sizes` limits an axis to some choices, or to those that a function of the other sizes gives.
    `tolerance` is relative, and is for results that are rounded.
    """

    def register(function):
        if function.__name__ in WRAPPERS:
            raise ValueError(f"two wrappers are called {function.__name__}")
        entry = Wrapper(function, reference, parameters, sizes or {}, tolerance)
        WRAPPERS[entry.name] = entry
        return function

    return register
