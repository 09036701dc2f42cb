"""The host's dot and transpose, beside NumPy's: beside_numpy.py RECORD"""

import math
import sys
from pathlib import Path

import numpy as np
import rounds
import strideguard as sg


def main(record: Path) -> None:
    table = rounds.Table(record, "host")
    random = np.random.default_rng(1)
    x, y = (random.standard_normal(2**26, dtype=np.float32) for _ in range(2))
    if not math.isclose(sg.dot(x, y), x.astype(np.float64) @ y, rel_tol=2**-23):
        sys.exit("the dot product is wrong")
    table.add("dot", rounds.on_host({"ours": lambda: sg.dot(x, y), "numpy": lambda: x.dot(y)}, 15))

    matrix = x.reshape(8192, 8192).T
    if not np.array_equal(sg.contiguous(matrix), matrix):
        sys.exit("the transpose is wrong")
    works = {"ours": lambda: sg.contiguous(matrix), "numpy": lambda: np.ascontiguousarray(matrix)}
    table.add("transpose", rounds.on_host(works, 7))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
