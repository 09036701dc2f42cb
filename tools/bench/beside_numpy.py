"""The host's dots and transpose, beside NumPy's: beside_numpy.py RECORD

Ours run on every core and then on one. NumPy copies on one thread, and its BLAS chooses for itself.
Its einsum, the peer along an axis, runs on one thread and sums in the inputs' dtype.
"""

import math
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
import rounds
import strideguard as sg


def time_dot(x: Any, y: Any) -> dict[str, rounds.Timing]:
    if not math.isclose(sg.dot(x, y), x.astype(np.float64) @ y, rel_tol=2**-23):
        sys.exit("the dot product is wrong")
    return rounds.on_host({"ours": lambda: sg.dot(x, y), "numpy": lambda: x.dot(y)}, 15)


def time_dot_along(x: Any, y: Any, axis: int) -> dict[str, rounds.Timing]:
    subscripts = "ij,ij->" + "ji"[axis]
    expected = np.einsum(subscripts, x, y, dtype=np.float64)
    if not np.allclose(sg.dot(x, y, axis=axis), expected, rtol=2**-23, atol=2**-36):
        sys.exit(f"the dot product along axis {axis} is wrong")
    works = {"ours": lambda: sg.dot(x, y, axis=axis), "numpy": lambda: np.einsum(subscripts, x, y)}
    return rounds.on_host(works, 15)


def as_matrix(values: Any, columns: int) -> Any:
    return values[: values.size // columns * columns].reshape(-1, columns)


def time_copy(x: Any) -> dict[str, rounds.Timing]:
    if not np.array_equal(sg.contiguous(x), x):
        sys.exit("the transpose is wrong")
    works = {"ours": lambda: sg.contiguous(x), "numpy": lambda: np.ascontiguousarray(x)}
    return rounds.on_host(works, 7)


def main(record: Path) -> None:
    random = np.random.default_rng(1)
    x, y = (random.standard_normal(2**26, dtype=np.float32) for _ in range(2))
    cores = os.sched_getaffinity(0)
    print(f"\nNumPy {np.__version__}, {len(cores)} cores")
    for name, allowed in {"all cores": cores, "one core": {min(cores)}}.items():
        os.sched_setaffinity(0, allowed)
        table = rounds.Table(record, f"host, {name}")
        table.add("dot", time_dot(x, y))
        table.add("columns", time_dot_along(as_matrix(x, 4096), as_matrix(y, 4096), axis=0))
        table.add("rows of 10", time_dot_along(as_matrix(x, 10), as_matrix(y, 10), axis=1))
        # Rows of a power of two share cache sets, which is NumPy's worst case.
        for side in (8192, 8000):
            table.add(f"transpose {side} x {side}", time_copy(x[: side**2].reshape(side, side).T))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
