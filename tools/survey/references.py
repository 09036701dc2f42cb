"""Functions of three libraries, each beside a reference in plain PyTorch."""

import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch.nn import functional

BATCH, TOKENS, HIDDEN, HEADS, HEAD = 2, 12, 128, 4, 16


class Case(NamedTuple):
    place: str  # "module:name", of a function or an autograd.Function.
    reference: Callable[..., Any]  # It takes the same arguments, and does the same work in place.
    arguments: Callable[[], list[Any]]

    def load(self) -> Any:
        module, _, name = self.place.partition(":")
        return getattr(importlib.import_module(module), name)


def normal(*shape: int) -> torch.Tensor:
    return torch.randn(shape, device="cuda")


def hidden() -> torch.Tensor:
    return normal(BATCH, TOKENS, HIDDEN)


def rows() -> torch.Tensor:
    return normal(TOKENS, HIDDEN)


def weight() -> torch.Tensor:
    return normal(HIDDEN)


def labels() -> torch.Tensor:
    return torch.randint(HIDDEN, [TOKENS], device="cuda")


def rms(x: Any, w: Any, eps: float) -> Any:
    return x * (x.square().mean(-1, keepdim=True) + eps).rsqrt() * w


def layer_norm(x: Any, w: Any, b: Any, eps: float) -> Any:
    return functional.layer_norm(x, w.shape, w, b, eps)


def gelu(x: Any) -> Any:
    return functional.gelu(x, approximate="tanh")


def gated(act: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda x: act(x.chunk(2, -1)[0]) * x.chunk(2, -1)[1]


def rotated(x: Any, cos: Any, sin: Any) -> Any:
    first, second = x.chunk(2, -1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)


def rope(q: Any, k: Any, cos: Any, sin: Any) -> Any:
    return tuple(rotated(each, cos[..., : HEAD // 2], sin[..., : HEAD // 2]) for each in (q, k))


def rope_in_place(positions: Any, q: Any, k: Any, head: int, table: Any) -> Any:
    cos, sin = table[positions, None].chunk(2, -1)
    return tuple(x.copy_(rotated(x.unflatten(-1, (-1, head)), cos, sin).flatten(1)) for x in (q, k))


def add_rms_in_place(x: Any, residual: Any, w: Any, eps: float) -> Any:
    return x.copy_(rms(residual.add_(x), w, eps)), residual


def to_int8(out: Any, x: Any, scale: Any) -> None:
    out.copy_((x / scale).clamp(-128, 127))


def into_cache(k: Any, v: Any, k_cache: Any, v_cache: Any, slots: Any) -> None:
    for new, cache in ((k, k_cache), (v, v_cache)):
        cache[slots // cache.shape[1], slots % cache.shape[1]] = new


def whole_numbers() -> torch.Tensor:
    return (20 * rows()).round()


CASES = [
    Case(
        "triformer.layernorm:Fast_Layernorm",
        layer_norm,
        lambda: [hidden(), weight(), weight(), 1e-5],
    ),
    Case("triformer.rms_norm:FastRMSNorm", rms, lambda: [hidden(), weight(), 1e-6]),
    Case(
        "triformer.softmax:SoftmaxFunction", lambda x, _: x.softmax(-1), lambda: [hidden(), False]
    ),
    Case(
        "triformer.swiglu:FastSwigluFunction",
        lambda e, g: functional.silu(e) * g,
        lambda: [hidden(), hidden()],
    ),
    Case(
        "triformer.cross_entropy:CrossEntropyLossFunction",
        lambda x, y, *_: functional.cross_entropy(x, y),
        lambda: [rows(), labels(), -100, "mean"],
    ),
    Case(
        "conch.ops.activation.silu_and_mul:silu_and_mul", gated(functional.silu), lambda: [rows()]
    ),
    Case("conch.ops.activation.gelu_tanh_and_mul:gelu_tanh_and_mul", gated(gelu), lambda: [rows()]),
    Case("conch.ops.normalization.rms_norm:rms_norm", rms, lambda: [rows(), weight(), 1e-6]),
    Case(
        "conch.ops.normalization.rms_norm:fused_add_rms_norm",
        add_rms_in_place,
        lambda: [rows(), rows(), weight(), 1e-6],
    ),
    Case(
        "conch.ops.normalization.gemma_rms_norm:gemma_rms_norm",
        lambda x, w, eps: x.copy_(rms(x, 1 + w, eps)),
        lambda: [rows(), weight(), 1e-6],
    ),
    Case(
        "conch.ops.embedding.rotary_embedding:rotary_embedding",
        rope_in_place,
        lambda: [
            labels(),
            normal(TOKENS, HEADS * HEAD),
            normal(TOKENS, 2 * HEAD),
            HEAD,
            normal(HIDDEN, HEAD),
        ],
    ),
    Case(
        "conch.ops.quantization.int8:static_scaled_int8_quant",
        to_int8,
        lambda: [rows().to(torch.int8), whole_numbers(), torch.ones(1, device="cuda")],
    ),
    Case(
        "conch.ops.vllm.reshape_and_cache:reshape_and_cache",
        into_cache,
        lambda: [
            *(normal(TOKENS, 2, HEAD) for _ in "kv"),
            *(normal(4, 16, 2, HEAD) for _ in "kv"),
            torch.randperm(64, device="cuda")[:TOKENS].clone(),
        ],
    ),
    Case("liger_kernel.ops.rms_norm:LigerRMSNormFunction", rms, lambda: [hidden(), weight(), 1e-6]),
    Case(
        "liger_kernel.ops.layer_norm:LigerLayerNormFunction",
        layer_norm,
        lambda: [hidden(), weight(), weight(), 1e-6],
    ),
    Case(
        "liger_kernel.ops.fused_add_rms_norm:LigerFusedAddRMSNormFunction",
        lambda x, r, w, eps: (rms(x + r, w, eps), x + r),
        lambda: [hidden(), hidden(), weight(), 1e-6],
    ),
    Case(
        "liger_kernel.ops.swiglu:LigerSiLUMulFunction",
        lambda a, b: functional.silu(a) * b,
        lambda: [hidden(), hidden()],
    ),
    Case(
        "liger_kernel.ops.swiglu:LigerFusedGateUpSiLUMulFunction",
        gated(functional.silu),
        lambda: [rows()],
    ),
    Case(
        "liger_kernel.ops.geglu:LigerGELUMulFunction",
        lambda a, b: gelu(a) * b,
        lambda: [hidden(), hidden()],
    ),
    Case(
        "liger_kernel.ops.softmax:LigerSoftmaxFunction", lambda x: x.softmax(-1), lambda: [hidden()]
    ),
    Case(
        "liger_kernel.ops.rope:LigerRopeFunction",
        rope,
        lambda: [
            *(normal(BATCH, n, TOKENS, HEAD) for n in (HEADS, 2)),
            *(normal(1, TOKENS, HEAD) for _ in "cs"),
        ],
    ),
    Case(
        "liger_kernel.ops.cross_entropy:LigerCrossEntropyFunction",
        lambda x, y, _: functional.cross_entropy(x, y),
        lambda: [rows(), labels(), None],
    ),
    Case(
        "liger_kernel.ops.dyt:LigerDyTFunction",
        lambda x, a, g, b: g * (a * x).tanh() + b,
        lambda: [hidden(), normal(1), weight(), weight()],
    ),
]
