"""Assertions for the tests of kernels: layout changes nothing, and results are precise."""

from ._accuracy import assert_accurate
from ._layouts import assert_layout_invariant
from ._precision import (
    ExactSums,
    assert_explained_by_rounding,
    assert_within_ulps,
    compare,
    condition_numbers,
    exact_dot,
    exact_matmul,
    exact_sum,
    ill_conditioned_dot,
    ill_conditioned_sum,
)

__all__ = [
    "ExactSums",
    "assert_accurate",
    "assert_explained_by_rounding",
    "assert_layout_invariant",
    "assert_within_ulps",
    "compare",
    "condition_numbers",
    "exact_dot",
    "exact_matmul",
    "exact_sum",
    "ill_conditioned_dot",
    "ill_conditioned_sum",
]
