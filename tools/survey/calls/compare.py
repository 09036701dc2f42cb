"""Tells from the values alone whether a call went wrong."""

from collections.abc import Iterator
from typing import Any

import torch

Values = dict[str, torch.Tensor]


def tensors_in(result: Any) -> Iterator[torch.Tensor]:
    if isinstance(result, torch.Tensor):
        yield result
    elif isinstance(result, tuple | list):
        for each in result:
            yield from tensors_in(each)


def differs(got: torch.Tensor, expected: torch.Tensor) -> bool:
    """Floats may differ by a share of the largest, since a layout can change the order of a sum."""
    if got.shape != expected.shape or got.dtype != expected.dtype:
        return True
    if expected.is_complex():
        got, expected = (torch.view_as_real(x.resolve_conj()) for x in (got, expected))
    if not expected.is_floating_point() or not expected.numel():
        return not torch.equal(got, expected)
    share = 1e-4 if expected.element_size() >= 4 else 0.02
    got, expected = got.double(), expected.double()
    largest = float(expected.nan_to_num(0, 0, 0).abs().max())
    return not torch.allclose(got, expected, rtol=0, atol=share * largest, equal_nan=True)


def differences(got: Values, expected: Values) -> list[str]:
    """The names of the values that differ, or that only one side has."""
    return [
        name
        for name in got | expected
        if name not in got or name not in expected or differs(got[name], expected[name])
    ]
