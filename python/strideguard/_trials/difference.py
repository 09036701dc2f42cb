"""How two results differ."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .._arrays.libraries import dtype_name

# A kernel may add in another order for another layout or alignment. Narrow types are summed in
# float32, and so differ only by their last rounding.
_WIDE_ULPS, _NARROW_ULPS = 32, 2


def _on_host(array: Any) -> tuple[Any, float]:
    """As a NumPy array, with the step of its own dtype at 1, or 0 for integers."""
    if type(array).__module__.partition(".")[0] == "cupy":
        array = array.get()
    elif hasattr(array, "detach"):
        import torch

        from .._arrays.libraries.torch import carried

        array = array.detach().cpu().resolve_conj().resolve_neg()
        if array.is_floating_point() or array.is_complex():
            wide = array.to(torch.complex128 if array.is_complex() else torch.float64)
            return wide.numpy(), torch.finfo(array.dtype).eps
        array = carried(array)
    array = np.asarray(array)
    if dtype_name(array.dtype) == "bfloat16":
        return array.astype(np.float64), 2.0**-7
    if array.dtype.kind in "mM":  # As times, two NaTs would differ.
        return array.view(np.int64), 0.0
    if array.dtype.kind not in "fc":
        return array, 0.0
    return array.astype(np.result_type(array, np.float64)), float(np.finfo(array.dtype).eps)


def is_all_nan(array: Any) -> bool:
    values, step = _on_host(array)
    return bool(step and np.isnan(values).all())


def has_new_nan(actual: Any, expected: Any) -> bool:
    if actual is None or expected is None:
        return False
    (new, step), (old, _) = _on_host(actual), _on_host(expected)
    return bool(step and np.isnan(new).any() and not np.isnan(old).any())


def nudge(arrays: Iterable[Any]) -> None:
    """Moves about half the floats of each contiguous array by one step or two."""
    random = np.random.default_rng(0)
    for array in arrays:
        values, step = _on_host(array)
        if step and "float8" not in dtype_name(array.dtype):
            array.reshape(-1)[np.flatnonzero(random.integers(2, size=values.size))] *= 1 + step


def _largest(values: Any) -> float:
    return float(np.abs(values[np.isfinite(values)]).max(initial=0))


def _shown(value: Any) -> str:
    return f"{value:.9g}" if isinstance(value, np.number | np.bool_) else str(value)


def difference(
    actual: Any,
    expected: Any,
    rtol: float | None,
    atol: float | None,
    noise: Sequence[tuple[Any, float]] = (),
) -> str | None:
    """The end of a sentence that starts "it changes the result".

    `noise` has other results that are as right as the expected one, such as that for inputs which
    were moved by a step. Each comes with how many times its distance is to be allowed. Integers
    that differ in one of those may be anything.
    """
    if actual is None or expected is None:
        return None if actual is expected else "to or from None"
    kinds = [f"{getattr(each, 'dtype', '')} {list(np.shape(each))}" for each in (actual, expected)]
    if kinds[0] != kinds[1]:
        return f"from {kinds[1]} to {kinds[0]}"
    (new, step), (old, _) = _on_host(actual), _on_host(expected)
    same = np.asarray(new == old)
    others = [(_on_host(x)[0], times) for x, times in noise if np.shape(x) == old.shape]
    if not step and any((other != old).any() for other, _ in others):
        return None
    if step:
        sizes = np.where(np.isfinite(old), np.abs(old), 0)
        if rtol is None and atol is None:
            ulps = _WIDE_ULPS if step < 2**-20 else _NARROW_ULPS
            atol = ulps * step * _largest(old)
        for other, times in others:
            with np.errstate(invalid="ignore"):
                atol = (atol or 0) + times * _largest(np.asarray(other - old))
            same = same | (np.isfinite(other) != np.isfinite(old))
        with np.errstate(invalid="ignore", over="ignore"):
            same = same | (np.abs(new - old) <= (atol or 0) + (rtol or 0) * sizes)
        same = same | (np.isnan(new) & np.isnan(old))
    if same.all():
        return None
    first = np.unravel_index(np.argmin(same), same.shape)
    return (
        f"in {same.size - np.count_nonzero(same)} of {same.size} elements; "
        f"{list(map(int, first)) or 'it'} is {_shown(new[first])} and was {_shown(old[first])}"
    )
