"""The oracle for sums: rational arithmetic."""

from fractions import Fraction

import numpy as np


def exact_dot(x, y, axis=None):
    rational = np.frompyfunc(lambda value: Fraction(float(value)), 1, 1)
    return np.asarray((rational(x) * rational(y)).sum(axis))


def rounded(exact, dtype):
    """To nearest, and ties to even, with no double rounding."""

    def one(value):
        guess = dtype(float(value))
        near = [np.nextafter(guess, dtype(-np.inf)), guess, np.nextafter(guess, dtype(np.inf))]
        return min(
            near, key=lambda each: (abs(Fraction(float(each)) - value), each.tobytes()[0] & 1)
        )

    return np.asarray(np.frompyfunc(one, 1, 1)(exact)).astype(dtype)


def cancelling(shape, dtype, seed=0):
    """Values of many sizes, whose plain sums lose most of their digits."""
    random = np.random.default_rng(seed)
    spread = 2 if dtype == np.float16 else 20
    return (random.normal(size=shape) * 2.0 ** random.integers(-spread, spread, shape)).astype(
        dtype
    )
