"""Reductions from real models, beside torch.compile: model_reductions.py RECORD [SEED]

The seed draws each one's sizes from those that models use.
"""

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import rounds
import strideguard as sg
import torch
from beside_torch import compiled, random

TABLE = "model reductions"
DECODING = "decoding"
CALLS_IN_A_GRAPH = 100
VOCABULARIES = (30522, 32001, 50257, 50265, 51865, 92553, 151665)


class Work(NamedTuple):
    """A sum of one input, or a dot of two. Its kind is a row of summary.py."""

    kind: str
    name: str
    inputs: tuple[Any, ...]
    axes: tuple[int, ...]

    def title(self) -> str:
        dtypes = dict.fromkeys(str(x.dtype).removeprefix("torch.") for x in self.inputs)
        return f"{self.kind}: {self.name}, {' x '.join(dtypes)} {list(self.inputs[0].shape)}"


def rows_of(dtype: str, length: int) -> Any:
    """About 256 MiB, which is several times the L2 cache."""
    count = 2**28 // (length * getattr(torch, dtype).itemsize)
    return random(dtype, count // 64 * 64, length)


def pair(x: Any, dtype: Any = None) -> tuple[Any, Any]:
    return x, torch.randn_like(x, dtype=dtype)


def transposed(draw: Random) -> Iterator[Work]:
    for dtype in ("float32", "bfloat16"):
        for name, axes in {"whole": (0, 1), "by rows": (1,)}.items():
            x = rows_of(dtype, draw.choice((3072, 4096, 5120, 8192, 11008)))
            yield Work("transposed", name, (x, random(dtype, *x.shape[::-1]).t()), axes)
    heads = (draw.choice((256, 384)), draw.choice((2048, 4096)), draw.choice((64, 80, 128)))
    keys = random("bfloat16", heads[0], heads[2], heads[1]).mT
    yield Work("transposed", "heads", (random("bfloat16", *heads), keys), (2,))


def cancelling(draw: Random) -> Iterator[Work]:
    def softmax_and_centred_gradient(length: int) -> tuple[Any, Any]:
        logits, gradient = pair(rows_of("float32", length))
        p = (3 * logits).softmax(1)
        return p, gradient - (p * gradient).sum(1, keepdim=True)

    lengths: Sequence[int]
    for lengths in ((512, 1024, 2048, 4096), VOCABULARIES):
        inputs = softmax_and_centred_gradient(draw.choice(lengths))
        yield Work("cancelling", "softmax's gradient", inputs, (1,))
    p, centred = softmax_and_centred_gradient(draw.choice((1000, 2048, 8192)))
    yield Work("cancelling", "its sum", (p * centred,), (1,))
    for lengths in ((64, 96, 128), (768, 1024, 4096)):
        x, y = pair(rows_of("float32", draw.choice(lengths)))
        x -= y * (x * y).sum(1, keepdim=True) / (y * y).sum(1, keepdim=True)
        yield Work("cancelling", "after a projection", (x, y), (1,))


def awkward_rows(draw: Random) -> Iterator[Work]:
    for dtype, lengths in (
        ("float32", (3, 4, 5, 6, 7)),
        ("float32", (10, 17, 21, 25, 39)),
        ("float32", (100, 133, 150, 197, 200)),
        ("bfloat16", (6, 9, 12, 20)),
        ("bfloat16", (49, 77, 101, 197)),
        ("bfloat16", (64, 80, 96, 128, 192)),
        ("bfloat16", VOCABULARIES),
    ):
        yield Work("short or odd rows", "dot", pair(rows_of(dtype, draw.choice(lengths))), (1,))
    for dtype, lengths in (("float32", VOCABULARIES), ("bfloat16", (49, 60, 77, 196))):
        yield Work("short or odd rows", "sum", (rows_of(dtype, draw.choice(lengths)),), (1,))


def unlike_operands(draw: Random) -> Iterator[Work]:
    kind, widths = "mixed, weights, images", (1024, 2048, 4096, 5120)
    for name, axis in {"rows": 1, "columns": 0}.items():
        x = rows_of("float32", draw.choice(widths))
        yield Work(kind, name, pair(x, torch.bfloat16), (axis,))
    for dtype in ("float32", "bfloat16"):
        x = rows_of(dtype, draw.choice(widths))
        yield Work(kind, "weighted rows", (x, random(dtype, x.shape[1])), (1,))
        yield Work(kind, "weighted columns", (x, random(dtype, x.shape[0], 1)), (0,))
        for side, channels in ((7, (1280, 2048)), (14, (512, 1024))):
            x = random(dtype, draw.choice((256, 384, 512)), draw.choice(channels), side, side)
            yield Work(kind, "batch norm", pair(x), (0, 2, 3))


def decoding(draw: Random) -> Iterator[Work]:
    for dtype in ("float32", "bfloat16"):
        yield Work(DECODING, "rows", pair(random(dtype, draw.choice((1, 2, 4, 8, 16)), 4096)), (1,))


def dense(draw: Random) -> Iterator[Work]:
    x = rows_of("bfloat16", draw.choice((2048, 4096, 5120, 8192)))
    yield Work("dense", "squares of rows", (x, x), (1,))
    yield Work("dense", "a norm's weight gradient", pair(x), (0,))
    yield Work("dense", "a bias's gradient", (x,), (0,))
    x = rows_of("float32", 4096)
    yield Work("dense", "a gradient's norm", (x, x), (0, 1))
    yield Work("dense", "channels last", pair(rows_of("bfloat16", draw.choice((64, 256)))), (0,))


def works(seed: int) -> Iterator[Work]:
    draw = Random(seed)
    for kind in (transposed, cancelling, awkward_rows, unlike_operands, decoding, dense):
        yield from kind(draw)


def plain(axes: tuple[int, ...], x: Any, y: Any = None) -> Any:
    return (x if y is None else x * y).sum(axes)


def check(work: Work, result: Any) -> None:
    """Holds a result to a float64 sum, allowing for what that one may lose where terms cancel."""
    wide = [x.double() for x in work.inputs]
    expected = plain(work.axes, *wide)
    terms = math.prod(work.inputs[0].shape[axis] for axis in work.axes)
    lost = math.sqrt(terms) * 2**-52 * plain(work.axes, *(x.abs() for x in wide))
    allowed = expected.abs() * torch.finfo(result.dtype).eps / 2 + lost
    if not ((result - expected).abs() <= allowed).all():
        sys.exit(f"{work.title()} is wrong")


def as_graph(call: Callable[[], Any]) -> Callable[[], Any]:
    """One call is too short to time by itself, and the host could not queue many in time."""
    call()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(CALLS_IN_A_GRAPH):
            call()
    replay: Callable[[], Any] = graph.replay
    return replay


def time_work(work: Work) -> dict[str, rounds.Timing]:
    ours = partial(sg.dot if len(work.inputs) == 2 else sg.sum, *work.inputs, work.axes)
    check(work, ours())
    calls = {"ours": ours, "torch.compile": partial(compiled(plain), work.axes, *work.inputs)}
    if work.kind != DECODING:
        return rounds.on_gpu(calls)
    timings = rounds.on_gpu({who: as_graph(call) for who, call in calls.items()})
    return {
        who: rounds.Timing(*(seconds / CALLS_IN_A_GRAPH for seconds in timing))
        for who, timing in timings.items()
    }


def main(record: Path, seed: int) -> None:
    if not torch.cuda.is_available():
        print(f"\nSkipped the {TABLE}: the PyTorch of {sys.executable} cannot use a GPU.")
        return
    torch.manual_seed(seed)
    table = rounds.Table(record, TABLE)
    for work in works(seed):
        table.add(work.title(), time_work(work))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 0)
