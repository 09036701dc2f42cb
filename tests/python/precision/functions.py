"""Softmax, norms and attention: a plain reference of each, PyTorch's own kernel, and faults.

A faulty kernel computes in float32 and rounds once, as a fused kernel does.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch.nn import functional

EPSILON = 1e-5


class Function(NamedTuple):
    name: str
    shapes: Callable  # Of the inputs, for a size.
    reference: Callable
    kernel: Callable
    faults: dict


def softmax(x, dropped=0, total_dtype=None):
    powers = (x - x.amax(-1, keepdim=True)).exp()
    total = powers[..., : x.shape[-1] - dropped].sum(-1, keepdim=True)
    return powers / (total if total_dtype is None else running_sum(powers, total_dtype))


def running_sum(x, dtype):
    total = 0
    for piece in x.chunk(64, -1):
        total = (total + piece.sum(-1, keepdim=True)).to(dtype)
    return total.to(x.dtype)


def layer_norm(x, weight, bias, epsilon=EPSILON, correction=0):
    centred = x - x.mean(-1, keepdim=True)
    variance = (centred * centred).sum(-1, keepdim=True) / (x.shape[-1] - correction)
    return centred * (variance + epsilon).rsqrt() * weight + bias


def rms_norm(x, weight, epsilon=EPSILON, dropped=0):
    squares = (x * x)[..., : x.shape[-1] - dropped].sum(-1, keepdim=True)
    return x * (squares / x.shape[-1] + epsilon).rsqrt() * weight


def attention(q, k, v, diagonal=1, scale=1.0, keys=None):
    scores = q @ k.mT * (scale * q.shape[-1] ** -0.5)
    hidden = torch.ones(scores.shape[-2:], dtype=torch.bool, device=q.device).triu(diagonal)
    hidden[0, 0] = False
    if keys is not None:
        hidden[:, keys] = True
    return scores.masked_fill(hidden, -torch.inf).softmax(-1) @ v


def fused(function, **options):
    return lambda *inputs: function(*(x.float() for x in inputs), **options).to(inputs[0].dtype)


def then(function, change):
    return fused(lambda *inputs: change(function(*inputs)))


def with_gradient_scaled(x, factor):
    return x.detach() + factor * (x - x.detach())


def layer_norm_with_fixed_mean(x, weight, bias):
    centred = x - x.mean(-1, keepdim=True).detach()
    variance = (centred * centred).mean(-1, keepdim=True)
    return centred * (variance + EPSILON).rsqrt() * weight + bias


def rms_norm_with_outer_epsilon(x, weight):
    return x / ((x * x).mean(-1, keepdim=True).sqrt() + EPSILON) * weight


def pytorch_layer_norm(x, weight, bias):
    # On a CPU, PyTorch adds up the gradients of a 16-bit weight and bias in 16 bits.
    dtype = x.dtype if x.is_cuda else torch.float32
    given = [each.to(dtype) for each in (x, weight, bias)]
    return functional.layer_norm(given[0], weight.shape, *given[1:], EPSILON).to(x.dtype)


def last_rows_times(factor):
    return lambda out: torch.cat([out[..., :-16, :], out[..., -16:, :] * factor], -2)


FUNCTIONS = [
    Function(
        "softmax",
        lambda size: [(64, size)],
        softmax,
        lambda x: x.softmax(-1),
        {
            "all zeros": then(softmax, lambda out: out * 0),
            "one term dropped from the sum": fused(softmax, dropped=1),
            "a dropped tile": fused(softmax, dropped=32),
            "a bfloat16 accumulator": fused(softmax, total_dtype=torch.bfloat16),
            "a scale of 1.02": then(softmax, lambda out: out * 1.02),
            "a temperature of 1.02": fused(lambda x: softmax(x / 1.02)),
        },
    ),
    Function(
        "layer norm",
        lambda size: [(64, size), (size,), (size,)],
        layer_norm,
        pytorch_layer_norm,
        {
            "a variance over n - 1": fused(layer_norm, correction=1),
            "an epsilon of 1e-6 for 1e-5": fused(layer_norm, epsilon=1e-6),
            "an epsilon of 1e-3 for 1e-5": fused(layer_norm, epsilon=1e-3),
            "a gradient that ignores the mean": fused(layer_norm_with_fixed_mean),
            "a weight gradient scaled by 1.02": fused(
                lambda x, w, b: layer_norm(x, with_gradient_scaled(w, 1.02), b)
            ),
        },
    ),
    Function(
        "RMS norm",
        lambda size: [(64, size), (size,)],
        rms_norm,
        lambda x, w: functional.rms_norm(x, w.shape, w, EPSILON),
        {
            "an epsilon outside the root": fused(rms_norm_with_outer_epsilon),
            "one dropped term": fused(rms_norm, dropped=1),
            "a scale of 1.02, in the last rows": then(rms_norm, last_rows_times(1.02)),
        },
    ),
    Function(
        "attention",
        lambda size: 3 * [(1, 2 if size <= 1024 else 1, size, 64)],
        attention,
        partial(functional.scaled_dot_product_attention, is_causal=True),
        {
            "a mask that shows one key too many": fused(attention, diagonal=2),
            "a mask that hides the diagonal": fused(attention, diagonal=0),
            "a dropped tile of keys": fused(attention, keys=slice(16, 32)),
            "the last key dropped": fused(attention, keys=slice(-1, None)),
            "scores scaled by 1.02": fused(attention, scale=1.02),
            "a scale of 1.02": then(attention, lambda out: out * 1.02),
            "unwritten last rows": then(attention, last_rows_times(0)),
            "a key gradient scaled by 1.02": fused(
                lambda q, k, v: attention(q, with_gradient_scaled(k, 1.02), v)
            ),
        },
    ),
]


def draw_inputs(function, dtype, size, mean, seed, device):
    generator = torch.Generator().manual_seed(seed)
    drawn = (torch.randn(shape, generator=generator) + mean for shape in function.shapes(size))
    return [each.to(device, dtype).requires_grad_() for each in drawn]
