"""What the survey runs of Liger-Kernel and flash-linear-attention, through their public calls."""

import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

BATCH, TOKENS, HEADS, KEY, VALUE = 2, 200, 3, 64, 128
HIDDEN, VOCABULARY = 768, 5000
SEQUENCE_STARTS = [0, 37, 165, 400]


class Workload(NamedTuple):
    function: Callable[..., Any]
    inputs: list[torch.Tensor]


def normal(*shape: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    return torch.randn(shape, device="cuda").to(dtype)


def liger(module: str, name: str, inputs: list[torch.Tensor], *options: Any) -> Workload:
    function = getattr(
        importlib.import_module(f"liger_kernel.ops.{module}"), f"Liger{name}Function"
    )
    return Workload(lambda *tensors: function.apply(*tensors, *options), inputs)


def hidden() -> torch.Tensor:
    return normal(BATCH, TOKENS, HIDDEN)


def weight() -> torch.Tensor:
    return normal(HIDDEN)


def logits() -> torch.Tensor:
    return normal(TOKENS, VOCABULARY, dtype=torch.float32)


def rope() -> Workload:
    q, k = (normal(BATCH, heads, TOKENS, KEY) for heads in (6, HEADS))
    return liger("rope", "Rope", [q, k, normal(1, TOKENS, KEY), normal(1, TOKENS, KEY)])


def attention(name: str, extras: str, *, packed: bool) -> Workload:
    """`extras` has G for a gate on each key, g for one on each head, and b for beta."""
    function = getattr(importlib.import_module("fla.ops"), name)
    lead = (1, BATCH * TOKENS, HEADS) if packed else (BATCH, TOKENS, HEADS)
    made = {
        "G": -normal(*lead, KEY, dtype=torch.float32).abs() / 16,
        "g": -normal(*lead, dtype=torch.float32).abs() / 16,
        "b": normal(*lead).sigmoid(),
    }
    keywords = ["beta" if letter == "b" else "g" for letter in extras]
    starts = torch.tensor(SEQUENCE_STARTS, device="cuda") if packed else None
    sequences = len(SEQUENCE_STARTS) - 1 if packed else BATCH

    def call(q: Any, k: Any, v: Any, state: Any, *more: Any) -> Any:
        named = dict(zip(keywords, more, strict=True))
        return function(
            q, k, v, initial_state=state, output_final_state=True, cu_seqlens=starts, **named
        )

    qkv = [normal(*lead, KEY) / 8, normal(*lead, KEY) / 8, normal(*lead, VALUE)]
    state = normal(sequences, HEADS, KEY, VALUE, dtype=torch.float32)
    return Workload(call, [*qkv, state, *(made[letter] for letter in extras)])


WORKLOADS: dict[str, Callable[[], Workload]] = {
    "rms_norm": lambda: liger("rms_norm", "RMSNorm", [hidden(), weight()], 1e-6),
    "layer_norm": lambda: liger("layer_norm", "LayerNorm", [hidden(), weight(), weight()], 1e-6),
    "add_rms_norm": lambda: liger(
        "fused_add_rms_norm", "FusedAddRMSNorm", [hidden(), hidden(), weight()], 1e-6
    ),
    "group_norm": lambda: liger(
        "group_norm", "GroupNorm", [normal(4, 12, 200), normal(12), normal(12)], 12, 3, 1e-6
    ),
    "rope": rope,
    "swiglu": lambda: liger("swiglu", "SiLUMul", [hidden(), hidden()]),
    "geglu": lambda: liger("geglu", "GELUMul", [hidden(), hidden()]),
    "softmax": lambda: liger("softmax", "Softmax", [hidden()]),
    "cross_entropy": lambda: liger(
        "cross_entropy",
        "CrossEntropy",
        [logits(), torch.randint(VOCABULARY, (TOKENS,), device="cuda")],
        None,
    ),
    "kl_div": lambda: liger("kl_div", "KLDivLoss", [logits().log_softmax(1), logits().softmax(1)]),
    "simple_gla": lambda: attention("chunk_simple_gla", "", packed=False),
    "simple_gla_packed": lambda: attention("chunk_simple_gla", "", packed=True),
    "gla": lambda: attention("chunk_gla", "G", packed=False),
    "gla_packed": lambda: attention("chunk_gla", "G", packed=True),
    "delta_rule": lambda: attention("chunk_delta_rule", "b", packed=False),
    "delta_rule_packed": lambda: attention("chunk_delta_rule", "b", packed=True),
    "gated_delta_rule": lambda: attention("chunk_gated_delta_rule", "gb", packed=False),
    "gated_delta_rule_packed": lambda: attention("chunk_gated_delta_rule", "gb", packed=True),
    "recurrent_gla": lambda: attention("fused_recurrent_simple_gla", "g", packed=False),
}
