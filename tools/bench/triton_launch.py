"""Times the host's side of a guarded Triton launch, beside the bare launch.

An argument, if there is one, is the seed for the sizes of the launches that are all new.
"""

import gc
import random
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import strideguard as sg
import torch
import triton
import triton.language as tl
from strideguard import _core
from triton_sizes import MAX_SIZE, Workload, add_flat, workloads

SEEN_TARGET, NEW_SIZE_TARGET_US, REPAIR_TARGET = 0.7, 5.0, 1.2
ROUNDS, WARM_UP_ROUNDS, SIZE_ROUNDS, BURST = 1001, 20, 101, 50
ROWS, COLS = 16, 1024


@triton.jit
def add(
    x: tl.tensor,
    y: tl.tensor,
    out: tl.tensor,
    pitch: tl.tensor,
    cols: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    row, offsets = tl.program_id(0), tl.arange(0, BLOCK)
    mask, dense = offsets < cols, row * cols + offsets
    total = tl.load(x + row * pitch + offsets, mask) + tl.load(y + dense, mask)
    tl.store(out + dense, total, mask)


TUNED = triton.autotune([triton.Config({}, num_warps=each) for each in (4, 8)], ["cols"])
HEURISTIC = triton.heuristics({"BLOCK": lambda named: named["cols"]})
LAYERS: dict[str, Callable[[Any], Any]] = {
    "under an autotuner with one config": triton.autotune([triton.Config({})], []),
    "under an autotuner with two": TUNED,
    "under a heuristic": HEURISTIC,
    "under a heuristic and an autotuner": lambda kernel: HEURISTIC(TUNED(kernel)),
}


class MadeContiguous:
    """What people use in place of a guard."""

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        def launch(*args: Any, **kwargs: Any) -> Any:
            dense = [each.contiguous() if isinstance(each, torch.Tensor) else each for each in args]
            return add[grid](*dense, **kwargs)

        return launch


def per_call(call: Callable[[], object]) -> float:
    """In microseconds."""
    torch.cuda.synchronize()  # So that no launch waits for room in the queue.
    start = time.perf_counter()
    for _ in range(BURST):
        call()
    return (time.perf_counter() - start) * 1e6 / BURST


def microseconds(kernel: Any, x: Any, y: Any, out: Any) -> float:
    pitch = x.stride(0)
    return per_call(lambda: kernel[(ROWS,)](x, y, out, pitch, COLS, BLOCK=COLS))


def print_repair(name: str, kernel: Any, x: Any, grid: Any, **block: int) -> None:
    """A launch that a bare guard repairs, beside .contiguous() and a bare launch."""
    guarded, y, out = sg.guard(kernel), torch.randn(x.shape, device="cuda"), x.new_zeros(x.shape)
    n = x.numel()
    with sg.policy("copy"):
        guarded[grid](x, y, out, n, **block)
        torch.testing.assert_close(out, x + y, rtol=0, atol=0)
        rounds = [
            (
                per_call(lambda: kernel[grid](x.contiguous(), y, out, n, **block)),
                per_call(lambda: guarded[grid](x, y, out, n, **block)),
            )
            for _ in range(WARM_UP_ROUNDS + ROUNDS // 4)
        ][WARM_UP_ROUNDS:]
    peer = statistics.median(before for before, _ in rounds)
    low, median, high = statistics.quantiles(ours / before for before, ours in rounds)
    verdict = f"<= {REPAIR_TARGET} {'met' if median <= REPAIR_TARGET else 'MISSED'}"
    print(f"{name:62} {peer:6.1f} {median:7.2f}  {low:6.2f} to {high:6.2f}  {verdict}")


def print_repairs() -> None:
    def blocks(meta: dict[str, int]) -> tuple[int]:
        return (triton.cdiv(meta["n"], meta["BLOCK"]),)

    print(f"\n{'repairs of [2048, 8], beside .contiguous() and a bare launch':62}   peer   times")
    broadcast = torch.randn(2048, 1, device="cuda").expand(2048, 8)
    transposed = torch.randn(8, 2048, device="cuda").t()
    print_repair("broadcast", add_flat, broadcast, (16,), BLOCK=1024)
    print_repair("transposed", add_flat, transposed, (16,), BLOCK=1024)
    print_repair("broadcast, with a grid function", add_flat, broadcast, blocks, BLOCK=1024)
    tuned = triton.autotune([triton.Config({"BLOCK": each}) for each in (512, 1024)], ["n"])
    print_repair("the same under an autotuner", tuned(triton.jit(add_flat.fn)), broadcast, blocks)


def print_row(name: str, kernel: Any, x: Any, target: float | None = None, bare: Any = add) -> None:
    dense, y, out = x.contiguous(), torch.randn_like(x).contiguous(), x.new_zeros(x.shape)
    rounds = [
        (microseconds(bare, dense, y, out), microseconds(kernel, x, y, out))
        for _ in range(WARM_UP_ROUNDS + ROUNDS)
    ][WARM_UP_ROUNDS:]
    microseconds(kernel, x, y, out.zero_())
    torch.testing.assert_close(out, x + y, rtol=0, atol=0)
    peer = statistics.median(before for before, _ in rounds)
    over = statistics.median(ours - before for before, ours in rounds)
    low, median, high = statistics.quantiles(ours / before for before, ours in rounds)
    verdict = f"<= {target} {'met' if median <= target else 'MISSED'}" if target else ""
    print(f"{name:62} {peer:6.1f} {over:7.2f} {median:6.2f}  {low:5.2f} to {high:5.2f}  {verdict}")


def per_launch(workload: Workload, kernel: Any, burst: list[tuple[Any, ...]]) -> float:
    """In microseconds."""
    launch = workload.launch
    torch.cuda.synchronize()
    start = time.perf_counter()
    for tensors in burst:
        launch(kernel, *tensors)
    return (time.perf_counter() - start) * 1e6 / len(burst)


def print_new_sizes(workload: Workload, seed: int) -> None:
    """No size comes twice. The mean has the launches that are judged, and the proofs of ranges."""
    guarded = sg.guard(workload.kernel)
    for size in (16, 17):  # Triton compiles other code for a multiple of 16.
        per_launch(workload, guarded, [workload.tensors(size)])
    gc.freeze()  # One collection of all that PyTorch has made would outweigh thousands of launches.
    sizes = random.Random(seed).sample(range(18, MAX_SIZE + 1), SIZE_ROUNDS * BURST)
    rounds = []
    for first in range(0, len(sizes), BURST):
        burst = [workload.tensors(size) for size in sizes[first : first + BURST]]
        rounds.append([per_launch(workload, each, burst) for each in (workload.kernel, guarded)])
    burst[-1][-1].zero_()
    per_launch(workload, workload.kernel, burst[-1:])
    expected = burst[-1][-1].clone()
    burst[-1][-1].zero_()
    per_launch(workload, guarded, burst[-1:])
    torch.testing.assert_close(burst[-1][-1], expected, rtol=0, atol=0)
    peer = statistics.median(before for before, _ in rounds)
    overs = [ours - before for before, ours in rounds]
    low, median, high = statistics.quantiles(overs)
    verdict = f"<= {NEW_SIZE_TARGET_US} {'met' if median <= NEW_SIZE_TARGET_US else 'MISSED'}"
    figures = f"{peer:6.1f} {median:7.2f} {statistics.mean(overs):6.2f}  {low:5.1f} to {high:5.1f}"
    print(f"{workload.name:62} {figures}  {verdict}")


def main() -> None:
    if not torch.cuda.is_available():
        print(f"\nSkipped Triton launches: {sys.executable} has no PyTorch that can use a GPU.")
        return
    heading = f"{torch.cuda.get_device_name()}, Triton {triton.__version__}, in us"
    print(f"\n{heading:62}   bare    over  times       quartiles  target")
    keys = {"dtype": "T", "shape": ("rows", "cols"), "align": 16, "index_bits": 32}
    declared = sg.Contract(
        x=sg.in_(layout="rows", **keys),
        y=sg.in_(**keys),
        out=sg.out(**keys),
        pitch=sg.stride_of("x", 0),
        cols=sg.size_of("x", 1),
    )
    x = torch.randn(ROWS, COLS, device="cuda")
    print_row("bare again", add, x)
    if _core.can_read_ir():
        for name, view in {
            "@sg.guard, inferred from the IR": x,
            "the same for a third of each row": x.repeat(1, 3)[:, :COLS],
            "the same for one row, broadcast": x[0].expand(x.shape),
        }.items():
            print_row(name, sg.guard(add), view, SEEN_TARGET)
        for name, wrap in LAYERS.items():
            bare, guarded = (wrap(triton.jit(add.fn)) for _ in range(2))
            print_row(name, sg.guard(guarded), x, SEEN_TARGET, bare)
    else:
        print("Skipped the guards that infer: strideguard was built without LLVM.")
    print_row("@sg.guard with a full contract", sg.guard(add, declared), x, SEEN_TARGET)
    print_row("a decorator that calls .contiguous()", MadeContiguous(), x)
    repairing = sg.guard(add, declared, policy="copy")
    print_row("@sg.guard, repaired by a copy of 64 KiB", repairing, x.t().contiguous().t())
    if _core.can_read_ir():
        print_repairs()
        print(f"\n{'a new size at each launch, in us':62}   bare    over   mean       quartiles")
        for workload in workloads("cuda"):
            print_new_sizes(workload, int(sys.argv[1]) if sys.argv[1:] else 0)


if __name__ == "__main__":
    main()
