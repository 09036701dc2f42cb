"""Times stride-audit beside PyTorch and NumPy: audit.py STRIDE_AUDIT SCRATCH_FOLDER"""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import oversized
import torch

MIB = 2**20
Command = list[str | Path]


def in_turns(rounds: int, *works: Callable[[], object]) -> list[float]:
    """The median seconds of each, after a round that warms the page cache."""
    times: list[list[float]] = [[] for _ in works]
    for _ in range(rounds + 1):
        for work, its_times in zip(works, times, strict=True):
            start = time.perf_counter()
            work()
            its_times.append(time.perf_counter() - start)
    return [statistics.median(its_times[1:]) for its_times in times]


def runner(command: Command, statuses: tuple[int, ...] = (0, 1)) -> Callable[[], None]:
    def run() -> None:
        done = subprocess.run(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=False
        )
        if done.returncode not in statuses:
            sys.exit(f"{command} ended with {done.returncode}: {done.stderr.decode()}")

    return run


def peak_mib(command: Command) -> float:
    """Resident, with mapped files. GNU time measures it, since our own child would inherit ours."""
    done = subprocess.run(["time", "-f", "%M", *command], capture_output=True, check=False)
    return int(done.stderr.split()[-1]) / 1024


def peak_heap_mib(command: Command) -> float:
    """From glibc's own profiler."""
    profiled = os.environ | {"LD_PRELOAD": "libmemusage.so"}
    done = subprocess.run(command, capture_output=True, env=profiled, check=False)
    return int(re.findall(rb"heap peak: (\d+)", done.stderr)[0]) / MIB


def row(work: str, result: str, target: str, is_met: bool) -> None:
    print(
        f"  {work:<38} {result:<60} {target:<22} {'' if is_met else 'MISSED'}".rstrip(), flush=True
    )


def small_dump(audit: str, path: Path) -> None:
    torch.save({"g": torch.rand(2048, 1).expand(2048, 8), "y": torch.rand(2048, 8)}, path)
    ours: Command = [audit, path]
    peer: Command = [sys.executable, "-c", "import sys, torch; torch.load(sys.argv[1])", path]
    our_time, peer_time = in_turns(9, runner(ours), runner(peer, (0,)))
    ratio, memory = peer_time / our_time, peak_mib(ours)
    times = f"{our_time * 1e3:.1f} ms; Python and torch.load {peer_time * 1e3:.0f} ms"
    row("a small dump", f"{times}: {ratio:.0f} times", "100 times", ratio >= 100)
    row("", f"{our_time * 1e3:.1f} ms", "under 10 ms", our_time < 0.01)
    row("", f"{memory:.1f} MiB; they {peak_mib(peer):.0f} MiB", "under 20 MiB", memory < 20)


def large_checkpoint(audit: str, path: Path) -> None:
    """As many tensors as a model of 70 billion parameters has. The data is left as holes."""
    with torch.serialization.skip_data():
        torch.save({f"layers.{i}.weight": torch.empty(2048, 1024) for i in range(723)}, path)
    ours, peer = in_turns(
        9, runner([audit, path, "--no-values"]), lambda: torch.load(path, mmap=True)
    )
    times = f"{ours * 1e3:.1f} ms; torch.load(mmap=True), once imported, {peer * 1e3:.0f} ms"
    row(f"metadata of {path.stat().st_size / 2**30:.1f} GiB", times, "under 50 ms", ours < 0.05)


def value_scan(
    audit: str, path: Path, dtype: str, order: str = "C", is_zipped: bool = False
) -> None:
    """NumPy has its array in memory already, and ours starts a process and maps the file."""
    count = 512 * MIB // np.dtype(dtype).itemsize
    values = np.random.default_rng(1).standard_normal(count, np.float32) * 20
    array = values.astype(dtype).reshape(4096, -1)
    array = array.T if order == "F" else array
    with path.open("wb") as file:
        np.savez(file, array) if is_zipped else np.save(file, array)
    ours, peer = in_turns(
        5, runner([audit, path]), lambda: (np.isnan(array).any(), array.min(), array.max())
    )
    speeds = f"{array.nbytes / ours / 1e9:.1f} GB/s; NumPy {array.nbytes / peer / 1e9:.1f}"
    work = (
        f"scanning {dtype}{', transposed' if order == 'F' else ''}{', with checksums' * is_zipped}"
    )
    row(work, f"{speeds}: {peer / ours:.2f} times", "1.00 times", ours <= peer)


def two_checkpoints(audit: str, path: Path, work: str, change: float) -> None:
    """Each has 2 GiB. The peer is timed after PyTorch has been imported."""
    paths = [path.with_name(name) for name in ("a.pt", "b.pt")]
    tensors = {f"layers.{i}.weight": torch.randn(4096, 2048) for i in range(64)}
    torch.save(tensors, paths[0])
    torch.save(
        {name: x.add_(torch.randn(2048), alpha=change) for name, x in tensors.items()}, paths[1]
    )
    tensors.clear()

    def load_and_compare() -> list[bool]:
        a, b = (torch.load(each) for each in paths)
        return [torch.allclose(a[name], b[name]) for name in a]

    command: Command = [audit, "diff", *paths]
    ours, peer = in_turns(3, runner(command), load_and_compare)
    times = f"{ours:.2f} s; torch.load and allclose {peer:.2f} s: {peer / ours:.1f} times"
    row(f"diff of 2 GiB, {work}", times, "3 times", peer >= 3 * ours)
    heap = peak_heap_mib(command)
    row("", f"{heap:.1f} MiB of heap", "under 100 MiB", heap < 100)
    for each in paths:
        each.unlink()


def growth(audit: str, path: Path, work: str, make: Callable[[int], object]) -> None:
    paths = [path.with_name(f"{path.name}-{scale}") for scale in (1, 10)]
    for scale, each in zip((1, 10), paths, strict=True):
        torch.save(make(scale), each)
    short, long = in_turns(7, *(runner([audit, each]) for each in paths))
    small, large = (peak_heap_mib([audit, each]) for each in paths)
    grown = paths[1].stat().st_size / paths[0].stat().st_size
    result = f"time {short * 1e3:.0f} to {long * 1e3:.0f} ms; heap {small:.2f} to {large:.2f} MiB"
    is_met = max(long / short, large / small) <= grown
    row(f"ten times the {work}", result, f"{grown:.1f} times, as the file", is_met)


def refusal(audit: str, path: Path, name: str, contents: bytes) -> None:
    path.write_bytes(contents)
    (seconds,), memory = in_turns(3, runner([audit, path], (2,))), peak_mib([audit, path])
    result = f"{seconds * 1e3:.0f} ms, {memory:.0f} MiB"
    limit = 5 if oversized.CASES[name][1] == "500 to 1" else 1  # A stream must be unpacked first.
    row(f"refusing {name}", result, f"{limit} s, 256 MiB", seconds <= limit and memory <= 256)


def main(audit: str, scratch: str) -> None:
    print(f"stride-audit, beside PyTorch {torch.__version__} and NumPy {np.__version__}")
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        path = Path(folder, "dump.npy")
        small_dump(audit, path)
        large_checkpoint(audit, path)
        for dtype in ("float32", "float64", "float16", "int64", "int8"):
            value_scan(audit, path, dtype)
        value_scan(audit, path, "float32", "F")
        value_scan(audit, path, "float32", is_zipped=True)
        two_checkpoints(audit, path, "the same", 0)
        two_checkpoints(audit, path, "all different", 1e-6)
        growth(audit, path, "values", lambda scale: torch.rand(scale * 25_000_000))
        growth(
            audit,
            path,
            "tensors",
            lambda scale: {f"w{i}": torch.rand(8) for i in range(scale * 5000)},
        )
        growth(
            audit, path, "views of a storage", lambda scale: torch.rand(scale * 5000, 8).unbind()
        )
        for name, (make, _) in oversized.CASES.items():
            refusal(audit, path, name, make())


if __name__ == "__main__":
    main(*sys.argv[1:])
