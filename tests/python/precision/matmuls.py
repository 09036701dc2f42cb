"""Matrix products: right ones from cuBLAS, Triton and the CPU, and their faults."""

from collections.abc import Callable
from typing import NamedTuple

import torch
import triton
import triton.language as tl

FLOAT8 = torch.float8_e4m3fn


class Matmul(NamedTuple):
    name: str
    dtype: torch.dtype  # Of the inputs.
    run: Callable


@triton.jit
def _tiled(a, b, out, rows, columns, terms, PRECISION: tl.constexpr):
    i = tl.program_id(0) * 64 + tl.arange(0, 64)[:, None]
    j = tl.program_id(1) * 64 + tl.arange(0, 64)[None, :]
    total = tl.zeros((64, 64), tl.float32)
    for start in range(0, terms, 64):
        k = start + tl.arange(0, 64)
        x = tl.load(a + i * terms + k[None, :], (i < rows) & (k[None, :] < terms), 0.0)
        y = tl.load(b + j * terms + k[:, None], (j < columns) & (k[:, None] < terms), 0.0)
        total = tl.dot(x, y, total, input_precision=PRECISION)
    tl.store(out + i * columns + j, total, (i < rows) & (j < columns))


def in_triton(out_dtype, precision="tf32"):
    def run(a, b):
        out = a.new_empty(len(a), b.shape[1], dtype=out_dtype)
        grid = [triton.cdiv(size, 64) for size in out.shape]
        _tiled[grid](a.contiguous(), b.mT.contiguous(), out, *out.shape, len(b), precision)
        return out

    return run


def in_cublas_tf32(a, b):
    torch.backends.cuda.matmul.allow_tf32 = True
    try:
        return a @ b
    finally:
        torch.backends.cuda.matmul.allow_tf32 = False


def in_cublas_float8(out_dtype):
    def run(a, b):
        one = torch.ones((), device=a.device)
        return torch._scaled_mm(a.contiguous(), b.mT.contiguous().mT, one, one, out_dtype=out_dtype)

    return run


def widened(out_dtype):
    return lambda a, b: (a.float() @ b.float()).to(out_dtype)


def truncated_to_tf32(x):
    return (x.contiguous().view(torch.int32) & -(1 << 13)).view(torch.float32)


def _cut(values, exponent, bits):
    unit = torch.exp2(exponent.double() - bits)
    return (values / unit).trunc() * unit


def _exponent(values, lowest):
    return torch.where(values == 0, -300, (torch.frexp(values)[1] - 1).clamp(min=lowest))


def as_tensor_cores_do(width, bits, chain=None, lowest=-126):
    """A model of tensor cores that add `width` terms at a time, and keep `bits` fraction bits."""

    def run(a, b):
        a, b = a.double(), b.double().mT
        total = torch.zeros(len(a), len(b), dtype=torch.float32)
        partial = total.double()
        for start in range(0, a.shape[1], width):
            x, y = a[:, None, start : start + width], b[None, :, start : start + width]
            top = (_exponent(x, lowest) + _exponent(y, lowest)).amax(-1)
            top = top.maximum(_exponent(partial, -126))
            partial = _cut(x * y, top[..., None], bits).sum(-1) + _cut(partial, top, bits)
            partial = _cut(partial, _exponent(partial, -126), min(bits, 23))
            if chain and (start + width) % chain == 0:
                total, partial = total + partial.float(), partial * 0
        return total + partial.float()

    return run


def right_matmuls(device):
    f32, f16, bf16 = torch.float32, torch.float16, torch.bfloat16
    if device == "cpu":
        return [
            Matmul("CPU float32", f32, torch.matmul),
            Matmul("CPU TF32", f32, lambda a, b: truncated_to_tf32(a) @ truncated_to_tf32(b)),
            Matmul("CPU float16", f16, widened(f16)),
            Matmul("CPU bfloat16", bf16, widened(bf16)),
            Matmul("CPU bfloat16 to float32", bf16, widened(f32)),
            Matmul("CPU float8", FLOAT8, widened(bf16)),
        ]
    return [
        Matmul("cuBLAS float32", f32, torch.matmul),
        Matmul("cuBLAS TF32", f32, in_cublas_tf32),
        Matmul("cuBLAS float16", f16, torch.matmul),
        Matmul("cuBLAS bfloat16", bf16, torch.matmul),
        Matmul("cuBLAS float8", FLOAT8, in_cublas_float8(bf16)),
        Matmul("cuBLAS float8 to float32", FLOAT8, in_cublas_float8(f32)),
        Matmul("Triton float32", f32, in_triton(f32, "ieee")),
        Matmul("Triton TF32", f32, in_triton(f32)),
        Matmul("Triton float16", f16, in_triton(f16)),
        Matmul("Triton bfloat16", bf16, in_triton(bf16)),
        Matmul("Triton bfloat16 to float32", bf16, in_triton(f32)),
        Matmul("Triton float8", FLOAT8, in_triton(f16)),
        Matmul("Triton float8 to float32", FLOAT8, in_triton(f32)),
    ]


def changed(tensor, index, change):
    copy = tensor.float().clone()
    copy[index] = change(copy[index])
    return copy.to(tensor.dtype)


def without_terms(a, index):
    return changed(a, (slice(None), index), torch.zeros_like)


def only_in(index, fault):
    def run(kernel, a, b):
        return changed(kernel(a, b), index, lambda _: fault(kernel, a, b)[index].float())

    return run


def pieces(a, b, length):
    return (x.float() @ y.float() for x, y in zip(a.split(length, 1), b.split(length), strict=True))


def accumulated_in(dtype):
    def run(kernel, a, b):
        total = 0
        for piece in pieces(a, b, 16):
            total = (total + piece).to(dtype)
        return total.to(kernel(a, b).dtype)

    return run


def split_k_in_bfloat16(kernel, a, b):
    parts = [piece.bfloat16().float() for piece in pieces(a, b, len(b) // 4)]
    return sum(parts).to(kernel(a, b).dtype)


def one_term_dropped(kernel, a, b):
    return kernel(without_terms(a, len(b) // 3), b)


def last_tile_dropped(kernel, a, b):
    return kernel(without_terms(a, slice(-32, None)), b)


def scaled(factor):
    return lambda kernel, a, b: changed(kernel(a, b), ..., lambda out: out * factor)


def truncated_result(kernel, a, b):
    exact, dtype = a.double() @ b.double(), kernel(a, b).dtype
    bits = {torch.bfloat16: 7, torch.float16: 10, torch.float32: 23}[dtype]
    return _cut(exact, _exponent(exact, -126), bits).to(dtype)


LAST_TILE = (slice(-16, None), slice(-16, None))

# Each takes a right kernel and its inputs.
MATMUL_FAULTS = {
    "one dropped term": one_term_dropped,
    "one dropped term, in one row": only_in((5, slice(None)), one_term_dropped),
    "one dropped term, in one element": only_in((5, 7), one_term_dropped),
    "a term added twice": lambda kernel, a, b: kernel(changed(a, (..., 0), lambda x: 2 * x), b),
    "a dropped tile of K": last_tile_dropped,
    "a dropped tile of K, in one output tile": only_in(LAST_TILE, last_tile_dropped),
    "a bfloat16 accumulator": accumulated_in(torch.bfloat16),
    "a float16 accumulator": accumulated_in(torch.float16),
    "split-K partial sums in bfloat16": split_k_in_bfloat16,
    "a scale of 1.02": scaled(1.02),
    "a scale of 0.98": scaled(0.98),
    "a scale of 1.02, in one output tile": only_in(LAST_TILE, scaled(1.02)),
    "a truncated result": truncated_result,
    "all zeros": scaled(0),
    "an unwritten output tile": only_in(LAST_TILE, scaled(0)),
    "a flat read of a transposed input": lambda kernel, a, b: kernel(a, b.mT.reshape(b.shape)),
    "an index that is off by one": lambda kernel, a, b: kernel(a.float().roll(1, 1).to(a.dtype), b),
    "two swapped rows": lambda kernel, a, b: changed(kernel(a, b), [2, 3], lambda x: x.flip(0)),
}


def draw_matmul(dtype, terms, mean, seed, device):
    """The inputs. The second is stored transposed, as a Linear layer's weight is."""
    generator = torch.Generator().manual_seed(seed)
    rows, columns = (16 * torch.randint(2, 9, [2], generator=generator)).tolist()
    a, b = (torch.randn(size, terms, generator=generator) + mean for size in (rows, columns))
    return a.to(device, dtype), b.to(device, dtype).mT
