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


def function_of(**steps: Callable[..., Any]) -> Any:
    members = {name: staticmethod(each) for name, each in steps.items()}
    return type("Function", (torch.autograd.Function,), members)


def function_with(decorate: Callable[..., Any]) -> Any:
    return function_of(forward=decorate(forward), backward=decorate(backward))


def in_place(x: torch.Tensor, y: torch.Tensor, out: torch.Tensor, scale: float) -> torch.Tensor:
    return x


def saving(ctx: Any, x: torch.Tensor, y: torch.Tensor, out: torch.Tensor, scale: float) -> Any:
    ctx.save_for_backward(x, y)
    return out.detach()


def time_calls(record: Path, device: str) -> None:
    table = rounds.Table(record, "a guarded function of three tensors, on the host")
    dense = torch.randn(2048, 8, device=device)
    transposed = torch.randn(8, 2048, device=device).t()
    learnt, broadcast = transposed.detach().requires_grad_(), dense[0].expand_as(dense)
    with_grad = torch.nn.Parameter(transposed)
    with_grad.grad = torch.zeros_like(transposed)
    wait = torch.cuda.synchronize if device == "cuda" else lambda: None
    cases: list[tuple[str, torch.Tensor, Any]] = [
        ("dense", dense, nothing),
        ("transposed", transposed, nothing),
        ("sliced", torch.randn(2048, 24, device=device)[:, 8:16], nothing),
        ("transposed, and returned", transposed, in_place),
        ("transposed, and requires a gradient", learnt, nothing),
        ("transposed, and saved for the backward pass", learnt, saving),
        ("a transposed Parameter", torch.nn.Parameter(transposed), nothing),
        ("a transposed Parameter with a .grad", with_grad, nothing),
        ("broadcast", broadcast, nothing),
    ]
    for name, x, function in cases:
        for suffix, declared in [("", {}), (", declared", {"x": sg.in_(), "y": sg.in_()})]:
            guard = functools.partial(sg.guard, policy="copy", **declared)
            versions: dict[str, Any] = {"ours": guard(function), "decorator": contiguous(function)}
            if function is saving:
                versions = {who: function_of(forward=each).apply for who, each in versions.items()}
            y, out = dense.clone(), dense.clone()
            works = {who: functools.partial(each, x, y, out, 2.0) for who, each in versions.items()}
            table.add(name + suffix, rounds.on_host(works, 301, 50, wait))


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
