"""Times `exact` along an axis beside torch.compile: torch_compile.py BRIDGE_LIBRARY"""

import ctypes
import statistics
import sys
from collections.abc import Callable
from typing import Any

try:
    import torch
except ImportError:
    torch = None

CASES = [((2**25, 8), 1), ((65536, 4096), 1), ((65536, 4096), 0)]
TARGET = 0.90
ROUNDS, WARM_UP_ROUNDS, CALLS = 31, 3, 5


def seconds_per_call(work: Callable[[], Any]) -> float:
    begin, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    work()  # Keeps the GPU busy while the first timed call is being queued.
    begin.record()
    for _ in range(CALLS):
        work()
    end.record()
    end.synchronize()
    return float(begin.elapsed_time(end)) / 1e3 / CALLS


def print_row(exact_dot: Any, shape: tuple[int, int], axis: int) -> None:
    x, y = (torch.randn(shape, device="cuda") for _ in range(2))
    values = torch.empty(shape[1 - axis], device="cuda")
    torch.compiler.reset()
    compiled = torch.compile(lambda x, y: (x * y).sum(axis), dynamic=False)

    def ours() -> None:
        if not exact_dot(values.data_ptr(), x.data_ptr(), y.data_ptr(), *shape, axis):
            sys.exit(1)

    ours()
    torch.testing.assert_close(values, (x.double() * y).sum(axis).float(), rtol=2**-23, atol=1e-9)
    rounds = [
        (seconds_per_call(ours), seconds_per_call(lambda: compiled(x, y)))
        for _ in range(WARM_UP_ROUNDS + ROUNDS)
    ]
    speeds, columns = [], []
    for seconds in zip(*rounds[WARM_UP_ROUNDS:], strict=True):
        low, median, high = statistics.quantiles(seconds)
        speeds.append(2 * x.nbytes / median / 1e9)
        columns.append(f"{speeds[-1]:6.0f} {(high - low) / median:6.1%}")
    ratio = speeds[0] / speeds[1]
    print(
        f"{f'exact dot, float32 {list(shape)} axis {axis}':62} {columns[0]}  torch  {columns[1]}"
        f"  {ratio:5.2f}  >= {TARGET:.2f} {'met' if ratio >= TARGET else 'MISSED'}"
    )


def main(bridge: str) -> None:
    if torch is None or not torch.cuda.is_available():
        print(f"\nSkipped torch.compile: {sys.executable} has no PyTorch that can use a GPU.")
        return
    exact_dot = ctypes.CDLL(bridge).exact_dot
    exact_dot.argtypes = [ctypes.c_void_p] * 3 + [ctypes.c_int64] * 2 + [ctypes.c_int]
    exact_dot.restype = ctypes.c_bool
    heading = f"{torch.cuda.get_device_name()}, beside torch.compile {torch.__version__}"
    print(f"\n{heading:62}   GB/s spread  peer     GB/s spread  ratio  target")
    for shape, axis in CASES:
        print_row(exact_dot, shape, axis)


if __name__ == "__main__":
    main(*sys.argv[1:])
