"""Loads builds of the extension, and holds each to PyTorch's own results."""

import argparse
import sys
from pathlib import Path
from typing import Any

import torch


def matrix(rows: int = 64, columns: int = 48) -> Any:
    return torch.randn(rows, columns)


def expect_sum(add_rows: Any, case: str, x: Any, y: Any) -> None:
    expected = x + y.float()
    add_rows(x, y, repair=True)
    torch.testing.assert_close(x, expected, rtol=0, atol=0)
    print(f"right: {case}")


def expect_refusal(add_rows: Any, rule: str, x: Any, y: Any, *, repair: bool) -> None:
    before = x.clone()
    try:
        add_rows(x, y, repair=repair)
    except RuntimeError as refusal:
        if f"{rule}:" not in str(refusal):
            raise
        print(refusal)
    else:
        sys.exit(f"no {rule} finding")
    torch.testing.assert_close(x, before, rtol=0, atol=0)


def on_any_device(add_rows: Any) -> None:
    transposed, shared, shrunk = matrix(48, 64).t(), matrix(65), matrix()
    expect_refusal(add_rows, "layout", matrix(), transposed, repair=False)
    expect_sum(add_rows, "the same transposed input, repaired", matrix(), transposed)
    expect_sum(add_rows, "a slice of fused QKV", matrix(), matrix(64, 144)[:, 48:96])
    expect_sum(add_rows, "a broadcast row", matrix(), matrix(1))
    expect_sum(add_rows, "a broadcast column of bfloat16", matrix(), matrix(64, 1).bfloat16())
    expect_sum(add_rows, "a transposed output", matrix(48, 64).t(), matrix())
    expect_sum(add_rows, "in place", shared, shared)
    expect_sum(add_rows, "a shifted view of the output", shared[1:], shared[:-1])
    expect_sum(add_rows, "no rows", matrix(0), matrix(0))
    negated = torch.complex(matrix(), matrix()).conj().imag
    expect_sum(add_rows, "a lazily negated input", matrix(), negated)
    shrunk.untyped_storage().resize_(64)
    expect_refusal(add_rows, "out_of_bounds", matrix(), shrunk, repair=True)


def on_a_side_stream(add_rows: Any) -> None:
    x, y = matrix(48, 64).t(), matrix()
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)  # On any other stream, the kernel would run too early.
        expect_sum(add_rows, "a side stream", x, y.mul_(2))


def in_a_graph(add_rows: Any) -> None:
    x, y = matrix(48, 64).t(), matrix().bfloat16()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        add_rows(x, y, repair=True)
    for _ in range(3):
        expected = x + y.normal_().float()
        graph.replay()
        torch.testing.assert_close(x, expected, rtol=0, atol=0)
    print("right: a graph, replayed with new inputs")


def with_pytorchs_memory(add_rows: Any) -> None:
    x, y = matrix(), matrix(48, 64).t()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    add_rows(x, y, repair=True)
    if torch.cuda.max_memory_allocated() < before + y.nbytes:
        sys.exit("the copy did not come from PyTorch's allocator")
    if torch.cuda.memory_allocated() != before:
        sys.exit("the copy was not given back to PyTorch's allocator")
    print("right: a copy that is taken from PyTorch's allocator and given back")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("libraries", nargs="+", type=Path)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    arguments = parser.parse_args()
    for library in arguments.libraries:
        torch.ops.load_library(library)
    if arguments.device == "cuda" and not torch.cuda.is_available():
        print("There is no GPU. With --device cpu, the example runs on the host.")
        sys.exit(77)
    torch.set_default_device(arguments.device)
    for library in arguments.libraries:
        namespace = library.name.removeprefix("lib").partition(".")[0]
        print(f"== {namespace} on {arguments.device}")
        add_rows = getattr(torch.ops, namespace).add_rows_
        on_any_device(add_rows)
        if arguments.device == "cuda":
            on_a_side_stream(add_rows)
            in_a_graph(add_rows)
            with_pytorchs_memory(add_rows)
            expect_refusal(add_rows, "device", matrix(), matrix().cpu(), repair=True)


if __name__ == "__main__":
    main()
