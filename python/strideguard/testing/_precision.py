"""The C++ precision matchers: a result beside the exact sums that it should be."""

from typing import Any, NamedTuple

from .. import _core
from .._arrays.libraries import dtype_name, library_named
from .._arrays.operands import operands
from .._arrays.operations import Axis, axes_of
from .._core import HOST


class ExactSums(NamedTuple):
    """The true sums that a result is held to."""

    arrays: tuple[Any, ...]
    axis: Axis


def exact_dot(x: Any, y: Any, axis: Axis = None) -> ExactSums:
    return ExactSums((x, y), axis)


def exact_sum(x: Any, axis: Axis = None) -> ExactSums:
    return ExactSums((x,), axis)


def compare(
    actual: Any,
    sums: ExactSums,
    *,
    accumulator: Any = None,
    depth: int | None = None,
    products: Any = None,
) -> _core.Comparison:
    """Whether rounding explains a result. The less is said of the summation, the more is allowed.

    `accumulator` and `products` are what sums and products are rounded to, and `depth` is the most
    additions between a term and the result.
    """
    summed, multiplied = (
        None if each is None else dtype_name(each) for each in (accumulator, products)
    )
    with operands(*sums.arrays, actual) as given:
        *inputs, result = given.views
        exact = given._replace(views=inputs).sums(axes_of(sums.axis))
        return _core.compare(result, exact, summed, depth, multiplied)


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
    """Each element is one that the summation could give; see compare() for the keywords.

    It fails as inconclusive if that would be so with a typical term missing too.
    """
    __tracebackhide__ = True
    comparison = compare(actual, sums, **summation)
    if comparison.explanation != "rounding only":
        raise AssertionError(str(comparison))


def condition_numbers(sums: ExactSums) -> list[float]:
    """For each sum, in row-major order: the sum of |term| over |the true sum|."""
    with operands(*sums.arrays) as given:
        return _core.condition_numbers(given.sums(axes_of(sums.axis)))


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
