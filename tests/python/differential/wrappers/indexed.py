"""Wrappers whose addresses depend on values that the kernel loads, or works out in floats."""

import torch
import triton
import triton.language as tl

from ..parameters import (
    boundaries,
    distinct_indices,
    indices,
    read,
    written,
)
from .registry import wrapper
from .specialization import jit


@jit(ones="pitch", full="table width")
def embedding_kernel(table, ids, out, count, width, pitch, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    d = tl.arange(0, BLOCK)[None, :]
    mask = (i < count) & (d < width)
    row = tl.load(ids + i, i < count, 0)
    tl.store(out + i * width + d, tl.load(table + row * pitch + d, mask), mask)


@wrapper(
    lambda table, ids: table[ids],
    table=read("vd"),
    ids=indices("bt", "v", "int64"),
    sizes={"b": (1, 2, 3, 4)},
)
def embedding_with_a_pitch(table, ids):
    out = table.new_empty((*ids.shape, table.size(1)))
    grid = (triton.cdiv(ids.numel(), 16),)
    embedding_kernel[grid](table, ids, out, ids.numel(), table.size(1), table.stride(0), BLOCK=16)
    return out


@wrapper(lambda table, ids: table[ids], table=read("vd"), ids=indices("t", "v", "int64"))
def embedding_no_strides(table, ids):
    width = table.shape[1]
    out = table.new_empty((len(ids), width))
    embedding_kernel[(1,)](table, ids, out, len(ids), width, width, BLOCK=16)
    return out


@jit(ones="x_column index_column x_row")
def gather_kernel(
    x, index, out, rows, picks, x_row, x_column, index_row, index_column, BLOCK: tl.constexpr
):
    row, j = tl.arange(0, BLOCK)[:, None], tl.arange(0, BLOCK)[None, :]
    mask = (row < rows) & (j < picks)
    picked = tl.load(index + row * index_row + j * index_column, mask, 0)
    tl.store(out + row * picks + j, tl.load(x + row * x_row + picked * x_column, mask), mask)


def _gather(x, index):
    return x.gather(1, index.long())


@wrapper(_gather, x=read("mn"), index=indices("mk", "n"))
def gather_all_strides(x, index):
    out = x.new_empty(index.shape)
    gather_kernel[(1,)](x, index, out, *index.shape, *x.stride(), *index.stride(), BLOCK=16)
    return out


@wrapper(_gather, x=read("mn"), index=indices("mk", "n"))
def gather_row_strides(x, index):
    out = x.new_empty(index.shape)
    gather_kernel[(1,)](x, index, out, *index.shape, x.stride(0), 1, index.stride(0), 1, BLOCK=16)
    return out


@jit(ones="pitch")
def scatter_kernel(x, index, source, rows, picks, pitch, BLOCK: tl.constexpr):
    row, j = tl.arange(0, BLOCK)[:, None], tl.arange(0, BLOCK)[None, :]
    mask, at = (row < rows) & (j < picks), row * picks + j
    tl.store(x + row * pitch + tl.load(index + at, mask, 0), tl.load(source + at, mask), mask)


@wrapper(
    lambda x, index, source: x.scatter_(1, index.long(), source),
    x=written("mn"),
    index=distinct_indices("mk", "n"),
    source=read("mk"),
    sizes={"k": lambda sizes: (1, min(2, sizes["n"]), sizes["n"])},
)
def scatter_in_place(x, index, source):
    scatter_kernel[(1,)](x, index, source, *index.shape, x.stride(0), BLOCK=16)
    return x


@jit(ones="out_column out_row")
def index_add_kernel(out, index, source, count, width, out_row, out_column, BLOCK: tl.constexpr):
    i, d = tl.arange(0, BLOCK)[:, None], tl.arange(0, BLOCK)[None, :]
    mask = (i < count) & (d < width)
    at = out + tl.load(index + i, i < count, 0) * out_row + d * out_column
    tl.atomic_add(at, tl.load(source + i * width + d, mask), mask)


@wrapper(
    lambda x, index, source: x.index_add_(0, index, source),
    x=written("vd"),
    index=indices("t", "v"),
    source=read("td"),
)
def index_add_atomic(x, index, source):
    index_add_kernel[(1,)](x, index, source, *source.shape, *x.stride(), BLOCK=16)
    return x


@wrapper(
    lambda x, index, source: x.index_add(0, index, source),
    x=read("vd"),
    index=indices("t", "v"),
    source=read("td"),
)
def index_add_foreign_pitch(x, index, source):
    out = x.clone()
    index_add_kernel[(1,)](out, index, source, *source.shape, x.stride(0), 1, BLOCK=16)
    return out


@jit(full="n")
def histogram_kernel(ids, counts, n, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.atomic_add(counts + tl.load(ids + i, i < n, 0), 1.0, i < n)


@wrapper(
    lambda ids, counts: counts.add_(ids.flatten().bincount(minlength=len(counts))),
    ids=indices("*", "v"),
    counts=written("v"),
)
def histogram(ids, counts):
    histogram_kernel[(1,)](ids, counts, ids.numel(), BLOCK=512)
    return counts


@jit(ones="table_row page_stride")
def paged_kernel(pages, table, last, out, width, page_stride, table_row, BLOCK: tl.constexpr):
    sequence, d = tl.program_id(0), tl.arange(0, BLOCK)
    total = tl.zeros((BLOCK,), tl.float32)
    for j in range(tl.load(last + sequence) + 1):
        page = tl.load(table + sequence * table_row + j)
        total += tl.load(pages + page * page_stride + d, d < width, 0.0)
    tl.store(out + sequence * width + d, total, d < width)


def _paged(pages, table, last):
    return pages[table].cumsum(1)[torch.arange(len(table)), last]


@wrapper(
    _paged,
    pages=read("pd"),
    table=indices("sj", "p"),
    last=indices("s", "j"),
    sizes={"s": (1, 2, 3, 4)},
)
def block_table(pages, table, last):
    out = pages.new_empty((len(table), pages.size(1)))
    paged_kernel[(len(table),)](
        pages, table, last, out, pages.size(1), pages.stride(0), table.stride(0), BLOCK=16
    )
    return out


@jit(ones="pitch width")
def segment_kernel(x, starts, out, width, pitch, BLOCK: tl.constexpr):
    sequence, t, d = tl.program_id(0), tl.arange(0, BLOCK)[:, None], tl.arange(0, BLOCK)
    first, end = tl.load(starts + sequence), tl.load(starts + sequence + 1)
    mask = (t < end - first) & (d[None, :] < width)
    value = tl.load(x + (first + t) * pitch + d[None, :], mask, 0.0)
    tl.store(out + sequence * width + d, tl.sum(value, 0), d < width)


def _segment_sums(x, starts):
    return torch.stack([part.sum(0) for part in x.split(starts.diff().tolist())])


@wrapper(_segment_sums, x=read("td"), starts=boundaries("s", "t"), sizes={"s": (2, 3, 4)})
def variable_lengths(x, starts):
    out = x.new_empty((len(starts) - 1, x.size(1)))
    segment_kernel[(len(out),)](x, starts, out, x.size(1), x.stride(0), BLOCK=16)
    return out


@wrapper(_segment_sums, x=read("td"), starts=boundaries("s", "t"), sizes={"s": (2, 3, 4)})
def variable_lengths_no_strides(x, starts):
    _, width = x.shape
    out = x.new_empty((len(starts) - 1, width))
    segment_kernel[(len(out),)](x, starts, out, width, width, BLOCK=16)
    return out


@jit(ones="pitch")
def label_kernel(logits, labels, loss, pitch):
    row = tl.program_id(0)
    at = logits + row * pitch + tl.load(labels + row)
    picked = tl.load(at)
    tl.store(loss + row, -picked)
    tl.debug_barrier()
    tl.store(at, picked - 1)


def _label_loss(logits, labels):
    rows = torch.arange(len(labels))
    loss = -logits[rows, labels]
    logits[rows, labels] -= 1
    return loss


@wrapper(_label_loss, logits=written("tv"), labels=indices("t", "v", "int64"))
def loss_with_gradient_in_place(logits, labels):
    loss = logits.new_empty(len(labels))
    label_kernel[(len(labels),)](logits, labels, loss, logits.stride(-2))
    return loss


@jit(ones="pitch", full="width")
def resample_kernel(x, out, rows, width, pitch, scale, BLOCK: tl.constexpr):
    row, i = tl.arange(0, BLOCK)[:, None], tl.arange(0, 2 * BLOCK)[None, :]
    mask = (row < rows) & (i < 2 * width)
    source = tl.minimum((i * scale).to(tl.int32), width - 1)
    tl.store(out + row * 2 * width + i, tl.load(x + row * pitch + source, mask), mask)


@wrapper(lambda x: x.repeat_interleave(2, 1), x=read("mn"))
def upsample_by_float_index(x):
    rows, width = x.shape
    out = x.new_empty((rows, 2 * width))
    resample_kernel[(1,)](x, out, rows, width, width, 0.5, BLOCK=16)
    return out


@jit(ones="n")
def lookup_kernel(curve, x, out, count, n, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    bucket = tl.minimum(tl.abs(tl.load(x + i, i < count, 0.0)) * 0.0625, n - 1.0).to(tl.int32)
    tl.store(out + i, tl.load(curve + bucket, i < count), i < count)


@wrapper(
    lambda curve, x: curve[(x.abs() / 16).long().clamp(max=len(curve) - 1)],
    curve=read("n"),
    x=read("*"),
)
def lookup_by_loaded_float(curve, x):
    out = torch.empty_like(x)
    lookup_kernel[(1,)](curve, x, out, x.numel(), len(curve), BLOCK=512)
    return out
