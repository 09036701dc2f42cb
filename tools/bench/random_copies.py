"""Copies of random layouts, and conversions, beside a memcpy: random_copies.py RECORD [SEED]

A copy's limit is a memcpy that moves as many bytes: the output, and every 64-byte piece of the
source that is touched. The same goes for a conversion.
"""

import math
import random
import statistics
import sys
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import rounds

LAYOUTS = 100
PIECE = 64
MIB = 2**20
DTYPES = {1: "int8", 2: "float16", 4: "float32", 8: "float64", 16: "complex128"}


class Layout(NamedTuple):
    """Strides and the offset count elements of a storage that starts at a piece."""

    name: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0

    @property
    def storage(self) -> int:
        return (
            self.offset
            + 1
            + sum((n - 1) * s for n, s in zip(self.shape, self.strides, strict=True))
        )


def draw_layout(rng: random.Random, element: int) -> Layout:
    """A view of 64 to 512 MiB of a dense tensor, which is permuted, sliced or both."""
    kind = rng.choice(["permuted", "sliced", "both"])
    rank = rng.randint(2, 5)
    while True:
        # Two sides of a few thousand cannot hold enough small elements.
        longest = 16384 if rank == 2 else 4096
        shape = [round(2 * (longest / 2) ** rng.random()) for _ in range(rank)]
        if not 64 * MIB <= math.prod(shape) * element <= 512 * MIB:
            continue
        cuts = [(0, 1, 0)] * rank  # Where each axis starts, its step, and what is left over.
        if kind != "permuted":
            for axis in rng.sample(range(rank), rng.randint(1, 2)):
                cuts[axis] = (rng.randint(0, 7), rng.choice([1, 1, 2, 3]), rng.randint(1, 7))
        whole = [
            start + (n - 1) * step + 1 + rest
            for n, (start, step, rest) in zip(shape, cuts, strict=True)
        ]
        if math.prod(whole) * element <= 4096 * MIB:
            break
    dense = [math.prod(whole[axis + 1 :]) for axis in range(rank)]
    order = list(range(rank))
    while kind != "sliced" and order == sorted(order):
        rng.shuffle(order)
    sizes = tuple(shape[axis] for axis in order)
    strides = tuple(dense[axis] * cuts[axis][1] for axis in order)
    offset = sum(stride * cut[0] for stride, cut in zip(dense, cuts, strict=True))
    return Layout(f"{list(sizes)} by {list(strides)} from {offset}", sizes, strides, offset)


def random_layouts(seed: int, count: int = LAYOUTS) -> Iterator[tuple[int, Layout]]:
    rng = random.Random(seed)
    for i in range(count):
        element = list(DTYPES)[i % len(DTYPES)]
        yield element, draw_layout(rng, element)


def touched_pieces(layout: Layout, element: int) -> int:
    """Counts them axis by axis, for each place in a piece at which the inner axes can start.

    The axes of a sliced or permuted dense tensor nest. So two neighbours along one axis share at
    most one piece: the last of the first, and the first of the second.
    """
    span = element
    pieces = [(start + span - 1) // PIECE + 1 for start in range(PIECE)]
    for step, size in sorted(zip(layout.strides, layout.shape, strict=True)):
        stride = step * element
        # Places repeat after PIECE steps.
        steps: Counter[int] = Counter()
        for i in range(PIECE):
            steps[i * stride % PIECE] += len(range(i, size - 1, PIECE))
        shared = [
            (start + span - 1) // PIECE == (start + stride) // PIECE for start in range(PIECE)
        ]
        pieces = [
            pieces[start]
            + sum(
                times * (pieces[(start + at + stride) % PIECE] - shared[(start + at) % PIECE])
                for at, times in steps.items()
            )
            for start in range(PIECE)
        ]
        span += (size - 1) * stride
    return pieces[layout.offset * element % PIECE]


DENSE = Layout("dense", (2**27,), (1,))
MISALIGNED = Layout("misaligned", (2**27 - 1,), (1,), 1)
TRANSPOSED = Layout("transposed", (8192, 16384), (1, 8192))
ODD_TRANSPOSED = Layout("transposed with odd sides", (8191, 16385), (1, 8191))
SLICED = Layout("4095 of 12289 columns", (16384, 4095), (12289, 1), 1)
STEPPED = Layout("stepped by 2", (2**26,), (2,))
FLOAT8 = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"]
CONVERSIONS = [
    *(("bfloat16", dtype, DENSE) for dtype in FLOAT8),
    *((dtype, "bfloat16", DENSE) for dtype in [*FLOAT8, "float8_e8m0fnu"]),
    ("float32", "float8_e4m3fn", DENSE),
    ("float8_e4m3fn", "float32", DENSE),
    ("float8_e4m3fn", "float8_e5m2", DENSE),
    *(
        (source, destination, layout)
        for source, destination in [
            ("bfloat16", "float8_e4m3fn"),
            ("float8_e4m3fn", "bfloat16"),
            ("float32", "bfloat16"),
            ("float16", "float32"),
            ("int64", "int32"),
        ]
        for layout in (MISALIGNED, TRANSPOSED, ODD_TRANSPOSED, SLICED, STEPPED)
    ),
    ("int8", "float16", TRANSPOSED),
    ("float64", "float32", TRANSPOSED),
    ("float32", "complex64", TRANSPOSED),
]


def time_beside_memcpy(source: str, destination: str, layout: Layout) -> dict[str, rounds.Timing]:
    import torch
    from strideguard import _core
    from strideguard._arrays.libraries import library_of

    # Every dtype holds the range of these values.
    values = torch.randn(layout.storage, device="cuda", dtype=torch.float16) * 20
    if source == "float8_e8m0fnu":
        values = values.abs()
    x = values.to(getattr(torch, source)).as_strided(layout.shape, layout.strides, layout.offset)
    del values
    expected = x.to(getattr(torch, destination)).contiguous()
    dense = torch.zeros_like(expected)
    library = library_of(x)
    view = library.view(x)
    run = _core.copy if source == destination else _core.convert
    ours = partial(run, library.view(dense), view, library.stream(view.device))
    ours()
    if not torch.equal(dense.view(torch.uint8), expected.view(torch.uint8)):
        raise AssertionError(f"{source} to {destination}, {layout.name}, differs from PyTorch's")

    moved = dense.nbytes + PIECE * touched_pieces(layout, x.element_size())
    ends = [torch.empty(moved // 2, dtype=torch.uint8, device="cuda").random_() for _ in range(2)]
    return rounds.on_gpu({"ours": ours, "memcpy": partial(ends[0].copy_, ends[1])}, 11)


def main(record: Path, seed: int) -> None:
    import torch

    if not torch.cuda.is_available():
        print(f"\nSkipped the random copies: the PyTorch of {sys.executable} cannot use a GPU.")
        return
    table = rounds.Table(record, "random copies")
    speeds = []
    for element, layout in random_layouts(seed):
        timings = time_beside_memcpy(DTYPES[element], DTYPES[element], layout)
        table.add(f"{DTYPES[element]} {layout.name}", timings)
        speeds.append(timings["memcpy"].median / timings["ours"].median)
    print(
        f"Seed {seed}: median {statistics.median(speeds):.2f}, "
        f"tenth percentile {statistics.quantiles(speeds, n=10)[0]:.2f}, worst {min(speeds):.2f}"
    )
    table = rounds.Table(record, "conversions")
    for source, destination, layout in CONVERSIONS:
        name = f"{source} to {destination}, {layout.name}"
        table.add(name, time_beside_memcpy(source, destination, layout))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 0)
