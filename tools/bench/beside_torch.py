"""Copies and reductions on a GPU, beside a memcpy and PyTorch: beside_torch.py RECORD"""

import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import rounds
import strideguard as sg
import torch
from strideguard import _core
from strideguard._arrays.libraries import library_of


def random(dtype: str, *shape: int) -> Any:
    """Zeros would draw less power, and run faster than real data."""
    values = torch.randn(shape, device="cuda")
    return (values * 30 if dtype == "int8" else values).to(getattr(torch, dtype))


def permuted(dtype: str, shape: Sequence[int], *order: int) -> Any:
    return random(dtype, *shape).permute(order)


def transposed(dtype: str, rows: int, columns: int) -> Any:
    return random(dtype, rows, columns).t()


def to_nchw(dtype: str, *shape: int) -> Any:
    return permuted(dtype, shape, 0, 3, 1, 2)


COPIES: dict[str, Callable[[], Any]] = {
    "float32 8192 x 8192, transposed": lambda: transposed("float32", 8192, 8192),
    "bfloat16 16384 x 8192, transposed": lambda: transposed("bfloat16", 16384, 8192),
    "int8 16384 x 16384, transposed": lambda: transposed("int8", 16384, 16384),
    "float32 8191 x 8193, transposed": lambda: transposed("float32", 8191, 8193),
    "bfloat16 [8, 4096, 32, 128], axes 1 and 2 swapped": lambda: random(
        "bfloat16", 8, 4096, 32, 128
    ).transpose(1, 2),
    "bfloat16 [8, 32, 4096, 128], axes 2 and 3 swapped": lambda: random(
        "bfloat16", 8, 32, 4096, 128
    ).transpose(2, 3),
    "bfloat16 [32768, 12288], 4096 columns": lambda: random("bfloat16", 32768, 12288)[:, :4096],
    "float16 [128, 56, 56, 256], NHWC to NCHW": lambda: to_nchw("float16", 128, 56, 56, 256),
    "float32 [512, 224, 224, 3], NHWC to NCHW": lambda: to_nchw("float32", 512, 224, 224, 3),
    "float32 [2^23, 1], expanded to 8 columns": lambda: random("float32", 2**23, 1).expand(-1, 8),
    "float32 [2^27], stepped by 2": lambda: random("float32", 2**27)[::2],
    "float32 [16, 24, 20, 20, 24, 16], reversed": lambda: permuted(
        "float32", (16, 24, 20, 20, 24, 16), 5, 4, 3, 2, 1, 0
    ),
}
NEIGHBOURS: dict[str, Callable[[], Any]] = {
    "float32 8200 x 8200, transposed": lambda: transposed("float32", 8200, 8200),
    "float32 8191 x 8192, transposed": lambda: transposed("float32", 8191, 8192),
    "float64 8191 x 4097, transposed": lambda: transposed("float64", 8191, 4097),
    "bfloat16 16383 x 8193, transposed": lambda: transposed("bfloat16", 16383, 8193),
    "int8 16383 x 16385, transposed": lambda: transposed("int8", 16383, 16385),
    "bfloat16 [32768, 12289], 4095 columns": lambda: random("bfloat16", 32768, 12289)[:, 1:4096],
    "float32 [300, 225, 223, 5], NHWC to NCHW": lambda: to_nchw("float32", 300, 225, 223, 5),
    "int8 [2048, 224, 224, 3], NHWC to NCHW": lambda: to_nchw("int8", 2048, 224, 224, 3),
    "float16 [1024, 7, 7, 2048], NHWC to NCHW": lambda: to_nchw("float16", 1024, 7, 7, 2048),
    "int8 [1024, 224, 224, 4], NHWC to NCHW": lambda: to_nchw("int8", 1024, 224, 224, 4),
    "float16 [2^16, 33, 33], axes 1 and 2 swapped": lambda: random("float16", 2**16, 33, 33).mT,
    "int8 [2^17, 49, 49], axes 1 and 2 swapped": lambda: random("int8", 2**17, 49, 49).mT,
    "float16 [2^16, 49, 49], axes 1 and 2 swapped": lambda: random("float16", 2**16, 49, 49).mT,
    "int8 [2^15, 81, 81], axes 1 and 2 swapped": lambda: random("int8", 2**15, 81, 81).mT,
    "int8 [2^16, 384, 8], axes 1 and 2 swapped": lambda: random("int8", 2**16, 384, 8).mT,
    "int8 [2^24, 3, 3], axes 1 and 2 swapped": lambda: random("int8", 2**24, 3, 3).mT,
    "float32 [2^23, 1], expanded to 7 columns": lambda: random("float32", 2**23, 1).expand(-1, 7),
}
AXIS_SUMS = [((2**25, 8), 1), ((65536, 4096), 1), ((65536, 4096), 0)]


def permutations() -> Iterator[tuple[str, Any]]:
    for line in Path(__file__).with_name("permutations.txt").read_text().splitlines():
        if not line.startswith("#"):
            sizes, order = ([int(word) for word in half.split()] for half in line.split(":"))
            last = len(sizes) - 1
            yield line, permuted("float32", sizes[::-1], *(last - axis for axis in order[::-1]))


def compiled(function: Callable[..., Any]) -> Any:
    torch.compiler.reset()
    return torch.compile(function, dynamic=False)


def copy(destination: Any, source: Any) -> None:
    """What a repair runs, in either direction."""
    library = library_of(source)
    view = library.view(source)
    _core.copy(library.view(destination), view, library.stream(view.device))


def time_copy(x: Any, with_torch: bool = False) -> dict[str, rounds.Timing]:
    expected, dense = x.contiguous(), x.new_zeros(x.shape)
    copy(dense, x)
    torch.testing.assert_close(dense, expected, rtol=0, atol=0)
    works = {"ours": partial(copy, dense, x), "memcpy": partial(dense.copy_, expected)}
    if 0 not in x.stride():
        works["write-back"] = partial(copy, x.zero_(), expected)
        works["write-back"]()
        torch.testing.assert_close(x, expected, rtol=0, atol=0)
    if with_torch:
        works["eager"] = partial(dense.copy_, x)
        works["torch.compile"] = partial(compiled(lambda x: x.contiguous()), x)
    return rounds.on_gpu(works, 31 if with_torch else 11)


def time_axis_sum(shape: tuple[int, int], axis: int) -> dict[str, rounds.Timing]:
    def plain(x: Any, y: Any) -> Any:
        return (x * y).sum(axis)

    x, y = random("float32", *shape), random("float32", *shape)
    expected = plain(x.double(), y).float()
    torch.testing.assert_close(sg.dot(x, y, axis), expected, rtol=2**-23, atol=1e-9)
    return rounds.on_gpu(
        {
            "ours": partial(sg.dot, x, y, axis),
            "torch.compile": partial(compiled(plain), x, y),
            "eager": partial(plain, x, y),
        }
    )


def time_small(ours: Callable[[], Any], eager: Callable[[], Any]) -> dict[str, rounds.Timing]:
    return rounds.on_host({"ours": ours, "eager": eager}, 101, 100, torch.cuda.synchronize)


def main(record: Path) -> None:
    if not torch.cuda.is_available():
        print(f"\nSkipped the rows beside PyTorch: that of {sys.executable} cannot use a GPU.")
        return
    print(f"\n{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    table = rounds.Table(record, "copies")
    for name, make in COPIES.items():
        table.add(name, time_copy(make(), with_torch=True))
    table = rounds.Table(record, "neighbouring copies")
    for name, make in NEIGHBOURS.items():
        table.add(name, time_copy(make()))
    table = rounds.Table(record, "permutations")
    for name, x in permutations():
        table.add(name, time_copy(x))
    table = rounds.Table(record, "along an axis")
    for shape, axis in AXIS_SUMS:
        table.add(f"{list(shape)}, axis {axis}", time_axis_sum(shape, axis))

    table = rounds.Table(record, "small work")
    x, y, strided = (
        random("float32", 2048, 8),
        random("float32", 2048, 8),
        transposed("float32", 8, 2048),
    )
    table.add("copy", time_small(lambda: sg.contiguous(strided), lambda: strided.contiguous()))
    table.add("row dot", time_small(lambda: sg.dot(x, y, 1), lambda: (x * y).sum(1)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
