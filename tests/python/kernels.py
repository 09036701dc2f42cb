"""Bare Triton kernels, which each test guards in its own way."""

import os

import pytest
import stand_in
import strideguard as sg
import torch
import triton
import triton.language as tl

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
if DEVICE == "cpu" and os.environ.get("TRITON_INTERPRET") != "1":
    stand_in.install()


def randn(*shape, **options):
    return torch.randn(*shape, device=DEVICE, **options)


def transposed(rows, cols):
    return randn(cols, rows).t()


def refused(launch):
    """The arguments and rules of the refusal that launch() must raise."""
    with pytest.raises(sg.Refusal) as caught:
        launch()
    return [(finding.argument, finding.rule) for finding in caught.value.findings]


@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = offsets < n
    tl.store(out + offsets, tl.load(x + offsets, mask) + tl.load(y + offsets, mask), mask)


def add_into(kernel, x, y, out):
    n = out.numel()
    kernel[lambda meta: (triton.cdiv(n, meta["BLOCK"]),)](x, y, out, n, BLOCK=1024)
    return out


def differentiable_double(kernel):
    """2 * x, by a kernel that trusts its input and its gradient to be contiguous."""

    class Double(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return add_into(kernel, x, x, x.new_empty(x.shape))

        @staticmethod
        def backward(ctx, grad):
            return add_into(kernel, grad, grad, grad.new_empty(grad.shape))

    return Double.apply


@triton.jit
def row_sums(x, out, pitch, cols, BLOCK: tl.constexpr):
    row, offsets = tl.program_id(0), tl.arange(0, BLOCK)
    tl.store(out + row, tl.sum(tl.load(x + row * pitch + offsets, offsets < cols, 0.0)))


@triton.jit
def double_rows(x, out, PITCH: tl.constexpr, COLS: tl.constexpr):
    row, offsets = tl.program_id(0), tl.arange(0, COLS)
    tl.store(out + row * COLS + offsets, 2 * tl.load(x + row * PITCH + offsets))


@triton.jit
def add_bias(x, bias, out, n, scale=1.0, DTYPE: tl.constexpr = tl.float32):
    offsets = tl.arange(0, 256)
    value = tl.load(x + offsets, offsets < n) * scale
    if bias is not None:
        value += tl.load(bias + offsets, offsets < n)
    tl.store(out + offsets, value.to(DTYPE), offsets < n)


@triton.jit
def add_pair(inputs, outputs, n):
    offsets = tl.arange(0, 256)
    first, second = (
        tl.load(inputs[0] + offsets, offsets < n),
        tl.load(inputs[1] + offsets, offsets < n),
    )
    tl.store(outputs[0] + offsets, first + second, offsets < n)


@triton.jit
def double_tiles(source, target):
    row = tl.program_id(0) * 16
    target.store([row, 0], 2 * source.load([row, 0]))


@triton.jit
def increment(x, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + offsets, tl.load(x + offsets, offsets < n) + 1, offsets < n)


def bench_twice(call, quantiles):
    """Triton's own benchmark needs a GPU."""
    call()
    call()
    return [1.0] * len(quantiles)


def autotuned(kernel, **options):
    if DEVICE == "cpu":
        options["do_bench"] = bench_twice
    configs = [triton.Config({"BLOCK": block}) for block in (128, 512)]
    return triton.autotune(configs, key=["n"], **options)(kernel)
