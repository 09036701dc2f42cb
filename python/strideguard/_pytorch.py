"""The program's PyTorch, for code that Dynamo may trace. strideguard never imports it first.

Such code must not touch sys.modules. Dynamo would look at every module in it, and fail if that made
a lazy one import another.
"""

import sys
from collections.abc import Callable
from typing import Any


class _Found:
    """A holder, since Dynamo compiles by itself any function that has PyTorch as a global."""

    torch: Any = None  # It may be read once is_imported() has returned True.


found = _Found()


def is_imported() -> bool:
    found.torch = torch = sys.modules.get("torch")
    return torch is not None


# This is what torch.compiler.assume_constant_result does: Dynamo calls it, and does not trace it.
is_imported._dynamo_marked_constant = True  # type: ignore[attr-defined]


def is_compiling() -> bool:
    return is_imported() and bool(found.torch.compiler.is_dynamo_compiling())


def quickest_is_compiling() -> Callable[[], bool]:
    """is_compiling, or PyTorch's own function once that is there, which saves two calls."""
    return found.torch.compiler.is_dynamo_compiling if is_imported() else is_compiling
