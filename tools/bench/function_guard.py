"""Times @sg.guard on a function, beside a decorator that calls .contiguous() on each tensor."""

import functools
import logging
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import rounds
import strideguard as sg
import torch
import triton
import triton.language as tl

SIDE, BLOCK = 8192, 2048


def contiguous(function: Callable[..., Any]) -> Callable[..., Any]:
    """The decorator that libraries of kernels use."""

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        dense = [each.contiguous() if isinstance(each, torch.Tensor) else each for each in args]
        named = {k: x.contiguous() if isinstance(x, torch.Tensor) else x for k, x in kwargs.items()}
        return function(*dense, **named)

    return wrapper


def nothing(x: torch.Tensor, y: torch.Tensor, out: torch.Tensor, scale: float) -> None:
    """Its own time would only blur the difference."""


@triton.jit
def multiply(x: tl.tensor, y: tl.tensor, out: tl.tensor, BLOCK: tl.constexpr) -> None:
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at) * tl.load(y + at))


def product(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    multiply[(x.numel() // BLOCK,)](x, y, out := torch.empty_like(x), BLOCK)
    return out


def forward(ctx: Any, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    ctx.save_for_backward(x, y)
    return product(x, y)


def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, ...]:
    return tuple(product(gradient, each) for each in reversed(ctx.saved_tensors))


def function_with(decorate: Callable[..., Any]) -> Any:
    steps = {each.__name__: staticmethod(decorate(each)) for each in (forward, backward)}
    return type("Product", (torch.autograd.Function,), steps)


def time_calls(record: Path, device: str) -> None:
    table = rounds.Table(record, "a guarded function of three tensors, on the host")
    dense = torch.randn(2048, 8, device=device)
    transposed = torch.randn(8, 2048, device=device).t()
    wait = torch.cuda.synchronize if device == "cuda" else lambda: None
    read: dict[str, Any] = {"x": sg.in_(), "y": sg.in_()}
    for name, x, declared in [
        ("dense", dense, {}),
        ("dense, declared as inputs", dense, read),
        ("one transposed [2048, 8]", transposed, {}),
        ("the same, declared as an input", transposed, read),
        ("the same, and it requires a gradient", transposed.detach().requires_grad_(), read),
        ("one broadcast [2048, 8]", dense[0].expand_as(dense), {}),
        ("the same, declared as an input ", dense[0].expand_as(dense), read),
    ]:
        versions = {
            "ours": sg.guard(nothing, policy="copy", **declared),
            "decorator": contiguous(nothing),
        }
        y, out = dense.clone(), dense.clone()
        works = {who: functools.partial(each, x, y, out, 2.0) for who, each in versions.items()}
        table.add(name, rounds.on_host(works, 301, 50, wait))


def time_steps(record: Path) -> None:
    table = rounds.Table(record, f"forward and backward on transposed [{SIDE}, {SIDE}]")
    plain = function_with(lambda each: each)
    for dtype in (torch.bfloat16, torch.float32):
        x, y, gradient = (torch.randn(SIDE, SIDE, device="cuda", dtype=dtype).t() for _ in range(3))
        inputs = (x.requires_grad_(), y.requires_grad_())

        def step(function: Any, inputs: Any = inputs, gradient: Any = gradient) -> None:
            torch.autograd.grad(function.apply(*inputs), inputs, gradient)

        for name, declared in [("", {}), (", declared as inputs", {"x": sg.in_(), "y": sg.in_()})]:
            versions = {
                "ours": sg.guard(plain, policy="copy", **declared),
                "decorator": function_with(contiguous),
            }
            works = {who: functools.partial(step, each) for who, each in versions.items()}
            table.add(f"{str(dtype).removeprefix('torch.')}{name}", rounds.on_gpu(works))


if __name__ == "__main__":
    logging.getLogger("strideguard").setLevel(logging.ERROR)
    has_gpu = torch.cuda.is_available()
    time_calls(Path(sys.argv[1]), "cuda" if has_gpu else "cpu")
    if has_gpu:
        time_steps(Path(sys.argv[1]))
