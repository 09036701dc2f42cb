"""What the survey runs of the tests' own extension, whichever variant of it is on the path."""

import importlib
from collections.abc import Callable
from typing import Any

from ..workload import Workload, normal

extension = importlib.import_module("extension")
NAMES = (
    "flat",
    "flat_untyped",
    "flat_of_contiguous",
    "pitched",
    "strided",
    "elementwise",
    "add_column",
)


def of_one_tensor(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x: function(x)


WORKLOADS = {
    f"{name}:{'x'.join(map(str, shape))}": Workload(
        of_one_tensor(getattr(extension, name)), normal(*shape)
    )
    for name in NAMES
    for shape in ((24, 40), (32, 32), (3, 8, 20), (4, 4, 4))
}
