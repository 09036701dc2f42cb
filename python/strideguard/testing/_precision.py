"""The C++ precision matchers: a result beside the exact sums that it should be."""

import numbers
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from .. import _core
from .._arrays.libraries import dtype_name, library_named
from .._arrays.operands import operands
from .._arrays.operations import Axis, axes_of
from .._core import HOST


class Epilogue(NamedTuple):
    """What the sums of a matrix product go through. Each array may be None."""

    bias: Any
    scale_a: Any
    scale_b: Any
    scale: float


class ExactSums(NamedTuple):
    """The true sums that a result is held to. Only a matrix product has an epilogue."""

    arrays: tuple[Any, ...]
    axis: Axis
    epilogue: Epilogue | None = None


def exact_dot(x: Any, y: Any, axis: Axis = None) -> ExactSums:
    return ExactSums((x, y), axis)


def exact_sum(x: Any, axis: Axis = None) -> ExactSums:
    return ExactSums((x,), axis)


def exact_matmul(
    a: Any, b: Any, bias: Any = None, *, scale_a: Any = None, scale_b: Any = None
) -> ExactSums:
    """The true value of `scale_a * scale_b * (a @ b) + bias`.

    Batches and vectors follow NumPy's rules. For a transpose, pass a view such as `weight.mT`. A
    scale is one number, or an array with one for each row of `a` or for each column of `b`.
    """
    scale = 1.0
    if isinstance(scale_a, numbers.Real):
        scale, scale_a = scale * float(scale_a), None
    if isinstance(scale_b, numbers.Real):
        scale, scale_b = scale * float(scale_b), None
    return ExactSums((a, b), None, Epilogue(bias, scale_a, scale_b, scale))


@contextmanager
def _checked(sums: ExactSums, *others: Any) -> Iterator[tuple[_core.Sums, list[_core.View]]]:
    """The sums as the core has them, and the views of the other arrays."""
    if not isinstance(sums, ExactSums):
        raise TypeError(
            "the exact result must come from exact_matmul, exact_dot or exact_sum, "
            f"and is a {type(sums).__name__}"
        )
    extras = [] if sums.epilogue is None else list(sums.epilogue[:3])
    with operands(*sums.arrays, *(each for each in extras if each is not None), *others) as given:
        given.require_kernels()
        views = iter(given.views)
        inputs = given._replace(views=[next(views) for _ in sums.arrays])
        if sums.epilogue is None:
            yield inputs.sums(axes_of(sums.axis)), list(views)
            return
        a, b = inputs.views
        bias, scale_a, scale_b = (None if each is None else next(views) for each in extras)
        scale = sums.epilogue.scale
        yield _core.matmul_sums(a, b, bias, scale_a, scale_b, scale, given.stream), list(views)


def compare(
    actual: Any,
    sums: ExactSums,
    *,
    accumulator: Any = None,
    depth: int | None = None,
    products: Any = None,
    partials: Any = None,
) -> _core.Comparison:
    """Whether rounding explains a result. The less is said of the summation, the more is allowed.

    `accumulator` and `products` are what sums and products are rounded to, and `products` may be
    "tf32". `depth` is the most additions between a term and the result. `partials` is the dtype in
    which a split sum stores its parts.
    """
    summed, multiplied, stored = (
        None if each is None else dtype_name(each) for each in (accumulator, products, partials)
    )
    with _checked(sums, actual) as (exact, (result,)):
        return _core.compare(result, exact, summed, depth, multiplied, stored)


def assert_within_ulps(actual: Any, sums: ExactSums, ulps: int, **summation: Any) -> None:
    """Each element is at most this many steps of its dtype from the correctly rounded sum.

    The keywords of compare() say whether rounding explains a failure.
    """
    __tracebackhide__ = True
    comparison = compare(actual, sums, **summation)
    if not comparison.most_ulps <= ulps:
        raise AssertionError(
            f"not within {ulps} ulps of the exact result. The {comparison.most_ulps_text}"
        )


def assert_explained_by_rounding(actual: Any, sums: ExactSums, **summation: Any) -> None:
    """The errors are those of a right kernel; see compare() for the keywords.

    It fails as inconclusive if a missing term would look the same. It warns if the kernel is right
    only as TF32 or as long float8 sums, and the keywords do not say so.
    """
    __tracebackhide__ = True
    comparison = compare(actual, sums, **summation)
    if comparison.explanation != "rounding only":
        raise AssertionError(str(comparison))
    if comparison.caveat:
        warnings.warn(comparison.caveat, stacklevel=2)


def condition_numbers(sums: ExactSums) -> list[float]:
    """For each sum, in row-major order: the sum of |term| over |the true sum|."""
    with _checked(sums) as (exact, _):
        return _core.condition_numbers(exact)


def _ill_conditioned(arrays: int, count: int, condition: float, dtype: Any, seed: int) -> list[Any]:
    library = library_named("torch" if type(dtype).__module__ == "torch" else "numpy")
    name = _core.reducible(dtype_name(dtype))
    made = [library.empty([count], name, HOST) for _ in range(arrays)]
    y = library.view(made[1]) if arrays > 1 else None
    _core.fill_ill_conditioned(library.view(made[0]), y, condition, seed)
    return made


def ill_conditioned_dot(
    count: int, condition: float, dtype: Any = "float32", seed: int = 0
) -> tuple[Any, Any]:
    """Vectors whose dot product has this condition number, within 5%.

    They are on the host: PyTorch's for a dtype of PyTorch's, and otherwise NumPy's.
    """
    x, y = _ill_conditioned(2, count, condition, dtype, seed)
    return x, y


def ill_conditioned_sum(count: int, condition: float, dtype: Any = "float32", seed: int = 0) -> Any:
    """As ill_conditioned_dot(), for the sum of one vector."""
    return _ill_conditioned(1, count, condition, dtype, seed)[0]
