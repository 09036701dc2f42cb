"""Runs assert_accurate on the kernels of three libraries, beside references in plain PyTorch."""

import sys
from collections import Counter
from typing import Any

import torch
from references import CASES, Case
from strideguard.testing import assert_accurate

SEEDS = 10


def complaint(case: Case, dtype: torch.dtype, factor: float) -> str | None:
    """It is empty for a pass, and None if the function has no result in this dtype."""
    loaded = case.load()
    has_backward = hasattr(loaded, "apply")
    inputs = [
        each.to(dtype).requires_grad_(has_backward and not is_table(case, position))
        if torch.is_tensor(each) and each.is_floating_point()
        else each
        for position, each in enumerate(case.arguments())
    ]
    # Some of the functions write over their inputs.
    given = [each.clone() if torch.is_tensor(each) else each for each in inputs]
    try:
        result: Any = getattr(loaded, "apply", loaded)(*given)
    except Exception:
        return None
    values = [x for x in (result if isinstance(result, tuple) else [result]) if torch.is_tensor(x)]
    if not values:
        return None
    try:
        scaled = values if factor == 1 else [each * factor for each in values]
        assert_accurate(scaled, case.reference, *inputs)
    except AssertionError as error:
        return str(error)
    return ""


def is_table(case: Case, position: int) -> bool:
    """The cosines and sines of a rotation have no gradient."""
    return "Rope" in case.place and position >= 2


def main() -> int:
    counts: Counter[str] = Counter()
    for case in CASES:
        for dtype in (torch.float32, torch.float16, torch.bfloat16):
            failures = []
            for seed in range(SEEDS):
                torch.manual_seed(seed)
                if (found := complaint(case, dtype, 1)) is None:
                    break
                counts["results"] += 1
                failures += [found] * bool(found)
                counts["failures with a scale of 1.02"] += bool(complaint(case, dtype, 1.02))
            counts["failures"] += len(failures)
            if failures:
                print(f"{case.place}, {dtype}: {len(failures)} of {SEEDS} fail. {failures[0]}")
    print(dict(counts))
    return 0


if __name__ == "__main__":
    sys.exit(main())
