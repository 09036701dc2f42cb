"""What the survey runs of conch-triton-kernels, through its public calls."""

import importlib
from typing import Any

import torch

from ..workload import Workload, below, distinct_below, half, normal, positive

TOKENS, HIDDEN = 24, 160
SEQUENCES, HEADS, KV_HEADS, HEAD = 3, 4, 2, 32
PAGES, PAGE = 12, 16
POINTS, CHANNELS, GRID = 60, 24, (2, 3, 4, 5)


def ops(module: str) -> Any:
    return importlib.import_module(f"conch.ops.{module}")


paged, varlen = ops("attention.paged_attention"), ops("attention.varlen_attention")
gelu, silu = ops("activation.gelu_tanh_and_mul"), ops("activation.silu_and_mul")
rms, gemma = ops("normalization.rms_norm"), ops("normalization.gemma_rms_norm")
fp8, int8, gemm = ops("quantization.fp8"), ops("quantization.int8"), ops("quantization.gemm")
blockwise, rotary = ops("quantization.bitsandbytes.functional"), ops("embedding.rotary_embedding")
bev, nms = ops("vision.bev_pool"), ops("vision.nms")
blocks, caching = ops("vllm.copy_blocks"), ops("vllm.reshape_and_cache")


def int32(*values: int) -> torch.Tensor:
    return torch.tensor(values, dtype=torch.int32)


def hidden() -> torch.Tensor:
    return normal(TOKENS, HIDDEN)


def cache() -> torch.Tensor:
    return half(PAGES, PAGE, KV_HEADS, HEAD)


def pages() -> torch.Tensor:
    return distinct_below(PAGES, PAGES, dtype=torch.int32).view(SEQUENCES, -1)


def intervals() -> list[torch.Tensor]:
    """The cell of each point, and the starts and lengths of the runs of points that share one."""
    lengths = int32(7, 13, 4, 16, 11, 9)
    cell = distinct_below(torch.Size(GRID).numel(), len(lengths))
    batch, z, x, y = torch.unravel_index(cell, GRID)
    cells = torch.stack([x, y, z, batch], 1).repeat_interleave(lengths, 0)
    return [cells.int(), (lengths.cumsum(0) - lengths).int(), lengths]


def boxes() -> torch.Tensor:
    corners = 3 * torch.rand(POINTS, 2)
    return torch.cat([corners, corners + positive(POINTS, 2)], 1)


def quantize_4bit(x: torch.Tensor) -> Any:
    packed, state = blockwise.quantize_4bit(x, quant_type="nf4")
    return packed, state.absmax


def quantize_blockwise(x: torch.Tensor, code: torch.Tensor) -> Any:
    packed, state = blockwise.quantize_blockwise(x, code=code, quant_type="fp8")
    return packed, state.absmax


WORKLOADS = {
    "varlen_attention": Workload(
        lambda q, k, v, starts, lengths, table: varlen.varlen_attention(
            q, k, v, starts, 11, lengths, 60, table
        ),
        half(TOKENS, HEADS, HEAD),
        cache(),
        cache(),
        int32(0, 5, 16, TOKENS),
        int32(37, 60, 21),
        pages(),
        distinct=["starts"],
    ),
    "paged_attention": Workload(
        lambda q, k, v, table, lengths: paged.paged_attention(q, k, v, table, lengths),
        half(SEQUENCES, HEADS, HEAD),
        cache(),
        cache(),
        pages(),
        int32(37, 60, 21),
    ),
    "mixed_precision_gemm": Workload(
        lambda x, packed, scales: gemm.mixed_precision_gemm(x, packed, scales, None, 4, 8, 128),
        half(128, 256),
        below(1 << 31, 32, 192, dtype=torch.int32),
        half(2, 192),
    ),
    "scaled_gemm": Workload(
        lambda a, b, a_scale, b_scale: gemm.scaled_gemm(a, b, a_scale, b_scale, torch.float16),
        below(8, 128, 256, dtype=torch.int8),
        below(8, 256, 192, dtype=torch.int8),
        positive(128, 1),
        positive(192, 1),
    ),
    "quantize_4bit": Workload(quantize_4bit, hidden()),
    "quantize_blockwise": Workload(quantize_blockwise, hidden(), torch.linspace(-1, 1, 256)),
    "dequantize_4bit": Workload(
        lambda packed, absmax, out: blockwise.dequantize_4bit(packed, None, absmax, out),
        below(256, 320, 1, dtype=torch.uint8),
        positive(10),
        normal(640),
    ),
    "dequantize_blockwise": Workload(
        lambda packed, absmax, code, out: blockwise.dequantize_blockwise(
            packed, None, absmax, code, out, quant_type="fp8"
        ),
        below(256, 640, dtype=torch.uint8),
        positive(10),
        torch.linspace(-1, 1, 256),
        normal(640),
    ),
    "scaled_fp8_quant": Workload(lambda x, s: fp8.scaled_fp8_quant(x, s), hidden(), positive(1)),
    "scaled_int8_quant": Workload(
        lambda x, s: int8.scaled_int8_quant(x, s), 20 * hidden(), positive(1)
    ),
    "static_scaled_int8_quant": Workload(
        lambda out, x, s: int8.static_scaled_int8_quant(out, x, s),
        below(8, TOKENS, HIDDEN, dtype=torch.int8),
        20 * hidden(),
        positive(1),
    ),
    "gelu_tanh_and_mul": Workload(lambda x: gelu.gelu_tanh_and_mul(x), hidden()),
    "silu_and_mul": Workload(lambda x: silu.silu_and_mul(x), hidden()),
    "rms_norm": Workload(lambda x, w: rms.rms_norm(x, w, 1e-6), hidden(), normal(HIDDEN)),
    "fused_add_rms_norm": Workload(
        lambda x, residual, w: rms.fused_add_rms_norm(x, residual, w, 1e-6),
        hidden(),
        hidden(),
        normal(HIDDEN),
    ),
    "gemma_rms_norm": Workload(
        lambda x, w, residual: gemma.gemma_rms_norm(x, w, 1e-6, residual),
        hidden(),
        normal(HIDDEN),
        hidden(),
    ),
    "rotary_embedding": Workload(
        lambda positions, q, k, table: rotary.rotary_embedding(positions, q, k, HEAD, table),
        below(50, TOKENS),
        normal(TOKENS, HEADS * HEAD),
        normal(TOKENS, KV_HEADS * HEAD),
        normal(50, HEAD),
    ),
    "reshape_and_cache": Workload(
        lambda k, v, k_cache, v_cache, slots: caching.reshape_and_cache(
            k, v, k_cache, v_cache, slots
        ),
        half(TOKENS, KV_HEADS, HEAD),
        half(TOKENS, KV_HEADS, HEAD),
        cache(),
        cache(),
        distinct_below(PAGES * PAGE, TOKENS),
        distinct=["slots"],
    ),
    "copy_blocks": Workload(
        lambda k_cache, v_cache, pairs: blocks.copy_blocks([k_cache], [v_cache], pairs),
        half(PAGES, HIDDEN),
        half(PAGES, HIDDEN),
        distinct_below(PAGES, 8).view(4, 2),
        distinct=["pairs"],
    ),
    "bev_pool": Workload(
        lambda x, cells, starts, lengths: bev.bev_pool(x, cells, starts, lengths, *GRID),
        normal(POINTS, CHANNELS),
        *intervals(),
        distinct=["cells", "starts", "lengths"],
    ),
    "bev_pool_backward": Workload(
        lambda gradient, cells, starts, lengths: bev.bev_pool_backward(
            gradient, cells, starts, lengths
        ),
        normal(*GRID, CHANNELS),
        *intervals(),
        distinct=["cells", "starts", "lengths"],
    ),
    "nms": Workload(lambda boxes, scores: nms.nms(boxes, scores, 0.3), boxes(), positive(POINTS)),
}
