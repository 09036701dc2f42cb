"""Wrappers that hand their kernels all strides or some, spelt in many ways."""

import torch
import triton.language as tl

from ..parameters import (
    one_of,
    read,
    written,
)
from .registry import wrapper
from .specialization import jit


@jit(ones="x_column y_column out_column", full="x_row")
def subtract_kernel(
    x,
    y,
    out,
    rows,
    columns,
    x_row,
    x_column,
    y_row,
    y_column,
    out_row,
    out_column,
    BLOCK: tl.constexpr,
):
    row, column = tl.arange(0, BLOCK)[:, None], tl.arange(0, BLOCK)[None, :]
    mask = (row < rows) & (column < columns)
    left = tl.load(x + row * x_row + column * x_column, mask)
    right = tl.load(y + row * y_row + column * y_column, mask)
    tl.store(out + row * out_row + column * out_column, left - right, mask)


def _subtract(x, y):
    return x - y


@wrapper(lambda x, y, out: out.copy_(x - y), x=read("mn"), y=read("mn"), out=written("mn"))
def strides_starred(x, y, out):
    subtract_kernel[(1,)](x, y, out, *x.shape, *x.stride(), *y.stride(), *out.stride(), BLOCK=16)
    return out


@wrapper(_subtract, x=read("mn"), y=read("mn"))
def strides_by_keyword(x, y):
    out = torch.empty_like(y)
    subtract_kernel[(1,)](
        out=out,
        y=y,
        x=x,
        out_column=out.stride(1),
        out_row=out.stride(0),
        y_column=y.stride(-1),
        y_row=y.stride(-2),
        x_column=x.stride()[1],
        x_row=x.stride()[0],
        rows=len(x),
        columns=x.size(1),
        BLOCK=16,
    )
    return out


@wrapper(_subtract, x=read("mn"), y=read("mn"))
def strides_borrowed(x, y):
    out = torch.empty(x.shape, device=x.device)
    row, column = x.stride()
    subtract_kernel[(1,)](x, y, out, *x.shape, row, column, row, column, *out.stride(), BLOCK=16)
    return out


@wrapper(_subtract, x=read("mn"), y=read("mn"))
def strides_with_literal_ones(x, y):
    out = torch.empty_like(x)
    arguments = (x.stride(0), x.stride(1), y.stride(0), 1, out.stride(0), 1)
    subtract_kernel[(1,)](x, y, out, *x.shape, *arguments, BLOCK=16)
    return out


@wrapper(_subtract, x=read("mn"), y=read("kn"), sizes={"k": lambda sizes: (1, sizes["m"])})
def strides_conditional(x, y):
    out = torch.empty_like(x)
    y_row = y.stride(0) if y.shape[0] > 1 else 0
    subtract_kernel[(1,)](
        x, y, out, *x.shape, *x.stride(), y_row, y.stride(1), *out.stride(), BLOCK=16
    )
    return out


@wrapper(_subtract, x=read("mn"), y=read("n"))
def strides_of_an_expanded_view(x, y):
    out = torch.empty(x.shape, device=x.device)
    y_strides = y.expand_as(x).stride()
    subtract_kernel[(1,)](x, y, out, *x.shape, x.stride(0), 1, *y_strides, *out.stride(), BLOCK=16)
    return out


@wrapper(lambda x, y: x - y.t(), x=read("mn"), y=read("nm"))
def strides_swapped_on_purpose(x, y):
    rows, columns = x.shape
    out = torch.empty(rows, columns, device=x.device)
    subtract_kernel[(1,)](
        x, y, out, rows, columns, columns, 1, y.stride(1), y.stride(0), columns, 1, BLOCK=16
    )
    return out


@wrapper(_subtract, x=read("mn"), y=read("mn"))
def strides_before_a_clone(x, y):
    strides = x.stride()
    x = x.clone()
    subtract_kernel[(1,)](x, y, x, *x.shape, *strides, *y.stride(), *strides, BLOCK=16)
    return x


def _named_strides(name, tensor):
    return {f"{name}_row": tensor.stride(0), f"{name}_column": tensor.stride(1)}


@wrapper(_subtract, x=read("mn"), y=read("mn"))
def strides_from_a_dictionary(x, y):
    out = torch.empty_like(x)
    strides = {**_named_strides("x", x), **_named_strides("out", out)}
    subtract_kernel[(1,)](x, y, out, *x.shape, y_row=y.size(1), y_column=1, **strides, BLOCK=16)
    return out


@jit()
def tuple_kernel(x, y, out, rows, columns, x_strides, BLOCK: tl.constexpr):
    row, column = tl.arange(0, BLOCK)[:, None], tl.arange(0, BLOCK)[None, :]
    mask = (row < rows) & (column < columns)
    left = tl.load(x + row * x_strides[0] + column * x_strides[1], mask)
    at = row * columns + column
    tl.store(out + at, left - tl.load(y + at, mask), mask)


@wrapper(_subtract, x=read("mn"), y=read("mn"))
def strides_in_a_tuple(x, y):
    out = torch.empty(x.shape, device=x.device)
    tuple_kernel[(1,)](x, y, out, *x.shape, x.stride(), BLOCK=16)
    return out


@jit()
def negate_kernel(x, out, rows, columns, pitch, STEP: tl.constexpr, BLOCK: tl.constexpr):
    row, column = tl.arange(0, BLOCK)[:, None], tl.arange(0, BLOCK)[None, :]
    mask = (row < rows) & (column < columns)
    value = tl.load(x + row * pitch + column * STEP, mask)
    tl.store(out + row * columns + column, -value, mask)


@wrapper(lambda x: -x, x=read("mn"), sizes={"m": (2,), "n": (2, 4)})
def strides_constexpr_step(x):
    out = torch.empty_like(x)
    negate_kernel[(1,)](x, out, *x.shape, x.stride(0), STEP=x.stride(1), BLOCK=4)
    return out


@jit(ones="s3 s2 s1", full="n")
def unravel_kernel(x, out, n, n1, n2, n3, s0, s1, s2, s3, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    i3, rest = i % n3, i // n3
    i2, rest = rest % n2, rest // n2
    i1, i0 = rest % n1, rest // n1
    value = tl.load(x + i0 * s0 + i1 * s1 + i2 * s2 + i3 * s3, i < n)
    tl.store(out + i, value + 1, i < n)


@wrapper(lambda x: x + 1, x=read("abcd"))
def unravel_rank_4(x):
    out = torch.empty_like(x)
    unravel_kernel[(1,)](x, out, x.numel(), *x.shape[1:], *x.stride(), BLOCK=512)
    return out


@wrapper(lambda x: x + 1, x=read("*"))
def unravel_padded_rank(x):
    out = torch.empty(x.shape, device=x.device)
    shape = [1] * (4 - x.ndim) + list(x.shape)
    strides = [0] * (4 - x.ndim) + [x.stride(axis) for axis in range(x.ndim)]
    unravel_kernel[(1,)](x, out, x.numel(), *shape[1:], *strides, BLOCK=512)
    return out


@jit(ones="k_token v_token k_head", full="k")
def heads_kernel(
    k,
    v,
    out,
    k_batch,
    k_head,
    k_token,
    v_batch,
    v_head,
    v_token,
    heads,
    tokens,
    width,
    BLOCK: tl.constexpr,
):
    pair = tl.program_id(0)
    batch, head = pair // heads, pair % heads
    token, d = tl.arange(0, BLOCK)[:, None], tl.arange(0, BLOCK)[None, :]
    mask = (token < tokens) & (d < width)
    key = tl.load(k + batch * k_batch + head * k_head + token * k_token + d, mask)
    value = tl.load(v + batch * v_batch + head * v_head + token * v_token + d, mask)
    tl.store(out + (pair * tokens + token) * width + d, key * value, mask)


_FEW_HEADS = {"b": (1, 2, 2), "h": (1, 2, 3, 4)}


@wrapper(lambda k, v: k * v, k=read("bhtd"), v=read("bhtd"), sizes=_FEW_HEADS)
def heads_three_strides(k, v):
    batch, heads, tokens, width = k.shape
    out = torch.empty(k.shape, device=k.device)
    heads_kernel[(batch * heads,)](
        k, v, out, *k.stride()[:3], *v.stride()[:-1], heads, tokens, width, BLOCK=16
    )
    return out


@wrapper(lambda k, v: k * v, k=read("bhtd"), v=read("bhtd"), sizes=_FEW_HEADS)
def heads_borrowed_strides(k, v):
    batch, heads, tokens, width = k.shape
    k_batch, k_head, k_token, _ = k.stride()
    out = torch.empty(k.shape, device=k.device)
    heads_kernel[(batch * heads,)](
        k,
        v,
        out,
        k_batch,
        k_head,
        k_token,
        k_batch,
        k_head,
        v.stride(2),
        heads,
        tokens,
        width,
        BLOCK=16,
    )
    return out


@jit(ones="x_middle x_inner")
def reduce_kernel(x, out, middle, inner, x_outer, x_middle, x_inner, BLOCK: tl.constexpr):
    outer, j, k = tl.program_id(0), tl.arange(0, BLOCK)[:, None], tl.arange(0, BLOCK)
    mask = (j < middle) & (k[None, :] < inner)
    value = tl.load(x + outer * x_outer + j * x_middle + k[None, :] * x_inner, mask, 0.0)
    tl.store(out + outer * inner + k, tl.sum(value, 0), k < inner)


@wrapper(lambda x, axis: x.sum(axis), x=read("abc"), axis=one_of(0, 1, 2))
def reduce_any_axis(x, axis):
    outer, inner = (each for each in range(3) if each != axis)
    out = x.new_empty((x.size(outer), x.size(inner)))
    reduce_kernel[(len(out),)](
        x,
        out,
        x.size(axis),
        x.size(inner),
        x.stride(outer),
        x.stride(axis),
        x.stride(inner),
        BLOCK=16,
    )
    return out


@wrapper(lambda x: x.sum(1), x=read("abc"))
def reduce_strides_from_sizes(x):
    outer, middle, inner = x.shape
    out = x.new_empty((outer, inner))
    reduce_kernel[(outer,)](x, out, middle, inner, middle * inner, inner, 1, BLOCK=16)
    return out
