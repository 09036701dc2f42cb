"""Times the precision tests on a GPU, beside a float64 product and a tolerance."""

import statistics
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import torch
from strideguard import testing

SIZE = 4096


def seconds(work: Callable[[], object]) -> str:
    """The first run, and the median of three more."""
    times = []
    for _ in range(4):
        torch.cuda.synchronize()
        start = time.perf_counter()
        with suppress(AssertionError):
            work()
        times.append(time.perf_counter() - start)
    return f"{times[0]:6.2f} {statistics.median(times[1:]):6.2f}"


def by_tolerance(out: torch.Tensor, a: torch.Tensor, b: torch.Tensor) -> None:
    torch.testing.assert_close(out, (a.double() @ b.double()).to(out.dtype))


def main() -> None:
    if not torch.cuda.is_available():
        print("There is no GPU, so the precision tests are not timed.")
        return
    warnings.simplefilter("ignore")
    torch.backends.cuda.matmul.allow_tf32 = True
    print(f"Seconds to judge a matmul of {SIZE} x {SIZE} x {SIZE}, the first time and afterwards")
    for name, dtype, factor in [
        ("bfloat16", torch.bfloat16, 1),
        ("bfloat16, 2% off", torch.bfloat16, 1.02),
        ("TF32", torch.float32, 1),
    ]:
        a, b = torch.randn(2, SIZE, SIZE, device="cuda", dtype=dtype)
        out, sums = (a @ b) * factor, testing.exact_matmul(a, b)
        print(
            f"{name:18} exact_matmul {seconds(partial(testing.compare, out, sums))}",
            f"  assert_accurate {seconds(partial(testing.assert_accurate, out, torch.mm, a, b))}",
            f"  assert_close {seconds(partial(by_tolerance, out, a, b))}",
            f"  {testing.compare(out, sums).explanation}",
        )


if __name__ == "__main__":
    main()
