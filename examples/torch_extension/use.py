"""Loads the extension and holds it to PyTorch's own results: use.py LIBRARY"""

import sys
from typing import Any

import torch


def matrix(rows: int = 64, columns: int = 48) -> Any:
    return torch.randn(rows, columns, device="cuda")


def expect_sum(case: str, x: Any, y: Any) -> None:
    expected = x + y.float()
    torch.ops.guarded.add_rows_(x, y)
    torch.testing.assert_close(x, expected, rtol=0, atol=0)
    print(f"right: {case}")


def expect_refusal(rule: str, x: Any, y: Any, *, repair: bool) -> None:
    try:
        torch.ops.guarded.add_rows_(x, y, repair)
    except RuntimeError as refusal:
        if f"{rule}:" not in str(refusal):
            raise
        print(refusal)
    else:
        sys.exit(f"no {rule} finding")


def on_a_side_stream() -> None:
    x, y = matrix(48, 64).t(), matrix()
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)  # On any other stream, the kernel would run too early.
        expect_sum("a side stream", x, y.mul_(2))


def in_a_graph() -> None:
    x, y = matrix(48, 64).t(), matrix().bfloat16()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        torch.ops.guarded.add_rows_(x, y)
    for _ in range(3):
        expected = x + y.normal_().float()
        graph.replay()
        torch.testing.assert_close(x, expected, rtol=0, atol=0)
    print("right: a graph, replayed with new inputs")


def main(library: str) -> None:
    torch.ops.load_library(library)
    if not torch.cuda.is_available():
        print("This example needs a GPU.")
        sys.exit(77)
    shared = matrix(65)
    expect_sum("a slice of fused QKV", matrix(), matrix(64, 144)[:, 48:96])
    expect_sum("a broadcast row", matrix(), matrix(1))
    expect_sum("a broadcast column of bfloat16", matrix(), matrix(64, 1).bfloat16())
    expect_sum("a transposed output", matrix(48, 64).t(), matrix())
    expect_sum("in place", shared, shared)
    expect_sum("a shifted view of the output", shared[1:], shared[:-1])
    expect_sum("no rows", matrix(0), matrix(0))
    on_a_side_stream()
    in_a_graph()
    expect_refusal("layout", matrix(), matrix(48, 64).t(), repair=False)
    expect_refusal("device", matrix(), matrix().cpu(), repair=True)
    expect_refusal("lazy_flag", matrix(), matrix().cfloat().conj().imag, repair=True)
    freed = matrix()
    freed.untyped_storage().resize_(64)
    expect_refusal("out_of_bounds", matrix(), freed, repair=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
