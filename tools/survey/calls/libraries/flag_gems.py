"""What the survey runs of FlagGems, through the functions that it registers with PyTorch.

Most of its backward passes are functions of their own, whose first input is the gradient.
"""

import gc
import importlib
import os
import tempfile
from typing import Any

import torch

from ..workload import Workload, below, distinct_below, half, mask, normal, positive, with_backward

# Each process has its own tuning database and generated code, since FlagGems locks neither.
os.environ["FLAGGEMS_CACHE_DIR"] = tempfile.mkdtemp()
os.environ.setdefault("GEMS_VENDOR", "nvidia")
gems: Any = importlib.import_module("flag_gems")
LibEntry: Any = importlib.import_module("flag_gems.utils.libentry").LibEntry

ROWS, COLUMNS, INNER = 24, 40, 56
MATRIX, CUBE, IMAGE, VOLUME = (ROWS, COLUMNS), (4, 6, COLUMNS), (2, 4, 10, 12), (2, 3, 4, 6, 8)
HEADS, HEAD, PAGES, PAGE = 3, 32, 5, 16
EVERY_GRADIENT = [True, True, True]

_entries: list[Any] = []


def forget_kernels() -> None:
    """Clears what each `libentry` keeps, which is the compiled kernel of each first launch."""
    if not _entries:
        _entries.extend(each for each in gc.get_objects() if type(each) is LibEntry)
        initialise = LibEntry.__init__

        def noting(entry: Any, *args: Any, **kwargs: Any) -> None:
            initialise(entry, *args, **kwargs)
            _entries.append(entry)

        LibEntry.__init__ = noting  # Generated code makes more of them at its first call.
    for entry in _entries:
        for cache in entry.kernel_cache:
            cache.clear()


def one(name: str, x: torch.Tensor, *args: Any, **kwargs: Any) -> dict[str, Workload]:
    """A function whose only tensor is its first argument."""
    function = getattr(gems, name.split(":")[0])
    return {name: Workload(lambda x: function(x, *args, **kwargs), x)}


def two(
    name: str, x: torch.Tensor, y: torch.Tensor, *args: Any, **kwargs: Any
) -> dict[str, Workload]:
    """A function whose only tensors are its first two arguments."""
    function = getattr(gems, name.split(":")[0])
    return {name: Workload(lambda x, y: function(x, y, *args, **kwargs), x, y)}


def matrix() -> torch.Tensor:
    return normal(*MATRIX)


def cube() -> torch.Tensor:
    return normal(*CUBE)


def image() -> torch.Tensor:
    return normal(*IMAGE)


def row() -> torch.Tensor:
    return normal(COLUMNS)


def pooled_indices() -> torch.Tensor:
    return torch.nn.functional.max_pool2d(image(), 2, return_indices=True)[1]


ATTENTION = {
    "scaled_dot_product_attention": with_backward(
        Workload(
            lambda q, k, v: gems.scaled_dot_product_attention(q, k, v, is_causal=True),
            *(half(2, HEADS, 128, 64) for _ in "qkv"),
        ),
        half(2, HEADS, 128, 64),
    ),
    "apply_rotary_pos_emb": Workload(
        lambda q, k, cos, sin, positions: gems.apply_rotary_pos_emb(q, k, cos, sin, positions),
        normal(2, 10, 4, HEAD),
        normal(2, 10, HEADS, HEAD),
        normal(ROWS, HEAD // 2),
        normal(ROWS, HEAD // 2),
        below(ROWS, 2, 10),
    ),
    "reshape_and_cache_flash": Workload(
        lambda k, v, k_cache, v_cache, slots, scale: gems.reshape_and_cache_flash(
            k, v, k_cache, v_cache, slots, "auto", scale, scale
        ),
        *(normal(ROWS, HEADS, HEAD) for _ in "kv"),
        *(normal(PAGES, PAGE, HEADS, HEAD) for _ in "kv"),
        distinct_below(PAGES * PAGE, ROWS),
        positive(1),
        distinct=["slots"],
    ),
    "concat_and_cache_mla": Workload(
        lambda latent, rope, cache, slots, scale: gems.concat_and_cache_mla(
            latent, rope, cache, slots, "auto", scale
        ),
        normal(ROWS, HEAD),
        normal(ROWS, 16),
        normal(PAGES, PAGE, HEAD + 16),
        distinct_below(PAGES * PAGE, ROWS),
        positive(1),
        distinct=["slots"],
    ),
}

PRODUCTS = {
    "conv2d": with_backward(
        Workload(
            lambda x, w, bias: gems.conv2d(x, w, bias, padding=1),
            image(),
            normal(6, 4, 3, 3),
            normal(6),
        ),
        normal(2, 6, 10, 12),
    ),
    **two("conv3d", normal(*VOLUME), normal(5, 3, 2, 3, 3)),
    "baddbmm": with_backward(
        Workload(
            lambda bias, a, b: gems.baddbmm(bias, a, b),
            normal(3, *MATRIX),
            normal(3, ROWS, INNER),
            normal(3, INNER, COLUMNS),
        ),
        normal(3, *MATRIX),
    ),
    "addmm": Workload(
        lambda bias, a, b: gems.addmm(bias, a, b),
        matrix(),
        normal(ROWS, INNER),
        normal(INNER, COLUMNS),
    ),
    **two("mm", half(ROWS, 33), half(33, 33)),
    **two("mm:aligned", half(ROWS, INNER), half(INNER, COLUMNS)),
    **two("bmm", normal(3, ROWS, INNER), normal(3, INNER, COLUMNS)),
    "addmv": Workload(lambda bias, a, v: gems.addmv(bias, a, v), normal(ROWS), matrix(), row()),
    "addr": Workload(lambda x, u, v: gems.addr(x, u, v), matrix(), normal(ROWS), row()),
    "outer": with_backward(Workload(lambda u, v: gems.outer(u, v), normal(ROWS), row()), matrix()),
    **two("mv", matrix(), row()),
    **two("dot", normal(300), normal(300)),
    **two("vdot", normal(300), normal(300)),
    **two("kron", normal(6, 10), normal(4, 7)),
    "hadamard_transform": with_backward(
        Workload(lambda x: gems.hadamard_transform(x), normal(ROWS, 64)), normal(ROWS, 64)
    ),
}

SORTING = {
    **one("sort", matrix()),
    **one("topk", matrix(), 5),
    **two("quantile", matrix(), torch.tensor([0.2, 0.5, 0.9]), dim=1),
    **one("_unique2", below(50, *MATRIX), return_inverse=True, return_counts=True),
    **one("unique_consecutive", below(3, 300), return_inverse=True),
    **two("isin", below(50, *MATRIX), below(50, 12)),
    **two("bincount", below(20, 300), positive(300)),
    **one("nonzero", mask(*MATRIX)),
}

NORMS = {
    "instance_norm": with_backward(
        Workload(lambda x, w, b: gems.instance_norm(x, w, b), cube(), normal(6), normal(6)), cube()
    ),
    "rms_norm": with_backward(
        Workload(lambda x, w: gems.rms_norm(x, [COLUMNS], w), cube(), row()), cube()
    ),
    "weight_norm": with_backward(
        Workload(lambda v, g: gems.weight_norm(v, g, 1), cube(), positive(1, 6, 1)), cube()
    ),
    **two("weight_norm_interface", matrix(), positive(ROWS, 1)),
    "weight_norm_interface_backward": Workload(
        lambda gradient, v, g, norms: gems.weight_norm_interface_backward(gradient, v, g, norms, 0),
        matrix(),
        matrix(),
        positive(ROWS, 1),
        positive(ROWS, 1),
    ),
    "layer_norm": Workload(
        lambda x, w, b: gems.layer_norm(x, [COLUMNS], w, b), cube(), row(), row()
    ),
    "layer_norm_backward": Workload(
        lambda gradient, x, mean, rstd, w, b: gems.layer_norm_backward(
            gradient, x, [COLUMNS], mean, rstd, w, b, EVERY_GRADIENT
        ),
        matrix(),
        matrix(),
        normal(ROWS),
        positive(ROWS),
        row(),
        row(),
    ),
    "group_norm": Workload(
        lambda x, w, b: gems.group_norm(x, w, b, *CUBE, 3), cube(), normal(6), normal(6)
    ),
    "group_norm_backward": Workload(
        lambda gradient, x, mean, rstd, w: gems.group_norm_backward(
            gradient, x, mean, rstd, w, *CUBE, 3, EVERY_GRADIENT
        ),
        cube(),
        cube(),
        normal(4, 3),
        positive(4, 3),
        normal(6),
    ),
    "batch_norm": Workload(
        lambda x, w, b, mean, variance: gems.batch_norm(x, w, b, mean, variance, True),
        image(),
        *(positive(4) for _ in range(4)),
    ),
    "batch_norm_backward": Workload(
        lambda gradient, x, w, mean, rstd: gems.batch_norm_backward(
            gradient, x, w, None, None, mean, rstd, True, output_mask=EVERY_GRADIENT
        ),
        image(),
        image(),
        *(positive(4) for _ in range(3)),
    ),
    "fused_add_rms_norm": Workload(
        lambda x, residual, w: gems.fused_add_rms_norm(x, residual, [COLUMNS], w),
        matrix(),
        matrix(),
        row(),
    ),
    "skip_layer_norm": Workload(
        lambda x, residual, w, b: gems.skip_layer_norm(x, residual, [COLUMNS], w, b),
        matrix(),
        matrix(),
        row(),
        row(),
    ),
}

SOFTMAXES = {
    **one("softmax", cube(), -1),
    **one("softmax:middle axis", cube(), 1),
    **two("softmax_backward", cube(), cube().softmax(-1), -1, torch.float32),
    **two("softmax_backward:middle axis", cube(), cube().softmax(1), 1, torch.float32),
    **one("log_softmax", cube(), -1),
    **two("log_softmax_backward", cube(), cube().log_softmax(-1), -1, torch.float32),
    **one("_safe_softmax", cube()),
    **one("scaled_softmax_forward", half(2, *CUBE), 0.5),
    **two("scaled_softmax_backward", half(2, *CUBE), half(2, *CUBE).softmax(-1), 0.5),
    "topk_softmax": Workload(
        lambda weights, experts, places, gates: gems.topk_softmax(weights, experts, places, gates),
        normal(ROWS, 3),
        *(below(16, ROWS, 3, dtype=torch.int32) for _ in range(2)),
        normal(ROWS, 16),
    ),
}

LOSSES = {
    "cross_entropy_loss": with_backward(
        Workload(
            lambda x, target, w: gems.cross_entropy_loss(x, target, w, "none"),
            cube(),
            below(6, 4, COLUMNS),
            positive(6),
        ),
        normal(4, COLUMNS),
    ),
    "cross_entropy_loss:probabilities": with_backward(
        Workload(
            lambda x, target: gems.cross_entropy_loss(x, target, None, "none"),
            matrix(),
            matrix().softmax(1),
        ),
        normal(ROWS),
    ),
    "nll_loss_forward": Workload(
        lambda x, target, w: gems.nll_loss_forward(x, target, w, 0),
        matrix(),
        below(COLUMNS, ROWS),
        positive(COLUMNS),
    ),
    "nll_loss_backward": Workload(
        lambda gradient, x, target, w: gems.nll_loss_backward(gradient, x, target, w, 0),
        normal(ROWS),
        matrix(),
        below(COLUMNS, ROWS),
        positive(COLUMNS),
    ),
    "nll_loss2d_forward": Workload(
        lambda x, target, w: gems.nll_loss2d_forward(x, target, w, 0),
        image(),
        below(4, 2, 10, 12),
        positive(4),
    ),
    "nll_loss2d_backward": Workload(
        lambda gradient, x, target, w: gems.nll_loss2d_backward(gradient, x, target, w, 0),
        normal(2, 10, 12),
        image(),
        below(4, 2, 10, 12),
        positive(4),
    ),
    "nll_loss_nd_forward": Workload(
        lambda x, target, w: gems.nll_loss_nd_forward(x, target, w, 0),
        cube(),
        below(6, 4, COLUMNS),
        positive(6),
    ),
    "nll_loss_nd_backward": Workload(
        lambda gradient, x, target, w: gems.nll_loss_nd_backward(gradient, x, target, w, 0),
        normal(4, COLUMNS),
        cube(),
        below(6, 4, COLUMNS),
        positive(6),
    ),
    **two("mse_loss", matrix(), matrix()),
    **two("soft_margin_loss", matrix(), matrix().sign()),
    "margin_ranking_loss": Workload(
        lambda x, y, target: gems.margin_ranking_loss(x, y, target, 0.5, 0),
        matrix(),
        matrix(),
        matrix().sign(),
    ),
}

INDEXING = {
    "gather": Workload(lambda x, index: gems.gather(x, 1, index), matrix(), below(COLUMNS, 20, 9)),
    "gather_backward": Workload(
        lambda gradient, x, index: gems.gather_backward(gradient, x, 1, index, False),
        normal(20, 9),
        matrix(),
        below(COLUMNS, 20, 9),
    ),
    "scatter": Workload(
        lambda x, index, source: gems.scatter(x, 1, index, source),
        matrix(),
        distinct_below(COLUMNS, 20, 9),
        normal(20, 9),
        distinct=["index"],
    ),
    "scatter_": Workload(
        lambda x, index, source: gems.scatter_(x, 1, index, source, reduce="add"),
        matrix(),
        below(COLUMNS, 20, 9),
        normal(20, 9),
    ),
    "scatter_add_": Workload(
        lambda x, index, source: gems.scatter_add_(x, 1, index, source),
        matrix(),
        below(COLUMNS, 20, 9),
        normal(20, 9),
    ),
    "index": Workload(
        lambda x, i, j: gems.index(x, [i, j]), cube(), below(4, 5, 3), below(6, 5, 3)
    ),
    "index_put": Workload(
        lambda x, index, values: gems.index_put(x, [index], values),
        matrix(),
        distinct_below(ROWS, 9),
        normal(9, COLUMNS),
        distinct=["index"],
    ),
    "index_put_": Workload(
        lambda x, index, values: gems.index_put_(x, [index], values, True),
        matrix(),
        below(ROWS, 9),
        normal(9, COLUMNS),
    ),
    "index_add": Workload(
        lambda x, index, source: gems.index_add(x, 1, index, source),
        matrix(),
        distinct_below(COLUMNS, 9),
        normal(ROWS, 9),
        distinct=["index"],
    ),
    "index_add_": Workload(
        lambda x, index, source: gems.index_add_(x, 0, index, source),
        matrix(),
        distinct_below(ROWS, 9),
        normal(9, COLUMNS),
        distinct=["index"],
    ),
    "index_select": Workload(
        lambda x, index: gems.index_select(x, 1, index), matrix(), below(COLUMNS, 9)
    ),
    **two("embedding", matrix(), below(ROWS, 4, 6)),
    **two("embedding_backward", cube(), below(ROWS, 4, 6), ROWS),
    **two("embedding_dense_backward", cube(), below(ROWS, 4, 6), ROWS, -1, False),
    **two("masked_select", matrix(), mask(*MATRIX)),
    "masked_scatter": Workload(
        lambda x, where, source: gems.masked_scatter(x, where, source),
        matrix(),
        mask(*MATRIX),
        matrix(),
    ),
    "masked_scatter_": Workload(
        lambda x, where, source: gems.masked_scatter_(x, where, source),
        matrix(),
        mask(*MATRIX),
        matrix(),
    ),
    **two("select_scatter", cube(), normal(4, COLUMNS), 1, 2),
    **two("slice_scatter", matrix(), normal(ROWS, 10), 1, 4, 24, 2),
    **one("select_backward", normal(4, COLUMNS), CUBE, 1, 2),
    **one("slice_backward", normal(ROWS, 10), MATRIX, 1, 4, 24, 2),
    **one("unfold_backward", normal(ROWS, 13, 4), MATRIX, 1, 4, 3),
    **one("one_hot", below(10, 4, 6), 10),
    **one("repeat_interleave_tensor", below(4, ROWS) + 1),
}

WINDOWS = {
    **one("avg_pool2d", image(), 3, 2, 1),
    **two("avg_pool2d_backward", normal(2, 4, 5, 6), image(), 3, 2, 1, False, True, None),
    **one("max_pool2d_with_indices", image(), 2),
    "max_pool2d_backward": Workload(
        lambda gradient, x, indices: gems.max_pool2d_backward(
            gradient, x, indices, 2, 2, 0, 1, False
        ),
        normal(2, 4, 5, 6),
        image(),
        pooled_indices(),
    ),
    **one("upsample_nearest1d", cube(), [70]),
    **one("upsample_nearest2d", image(), [15, 20]),
    **one("upsample_nearest3d", normal(*VOLUME), [6, 9, 12]),
    **one("_upsample_nearest_exact1d", cube(), [70]),
    **one("upsample_linear1d", cube(), [70], False),
    **one("upsample_bicubic2d", image(), [15, 20]),
    **one("_upsample_bicubic2d_aa", image(), [15, 20]),
    **one("_upsample_bicubic2d_aa_backward", normal(2, 4, 15, 20), [15, 20], IMAGE, False),
    **one("pixel_unshuffle", image(), 2),
    **one("constant_pad_nd", cube(), [1, 2, 3, 0], 0.5),
    **one("pad", image(), [1, 2, 3, 0], "reflect"),
    **one("reflection_pad1d", cube(), [2, 3]),
    **one("reflection_pad2d", image(), [1, 2, 3, 1]),
    **one("replication_pad1d", cube(), [2, 3]),
    **one("replication_pad3d", normal(*VOLUME), [1, 2, 0, 1, 1, 0]),
}

REDUCTIONS = {
    **one("sum", cube()),
    **one("sum_dim", cube(), [1]),
    **one("sum_dim:last axis", cube(), [2]),
    **one("mean", cube()),
    **one("mean_dim", cube(), [1]),
    **one("prod", 1 + matrix() / 50),
    **one("prod_dim", positive(*CUBE), 1),
    **one("max", cube()),
    **one("max_dim", cube(), 1),
    **one("min", cube()),
    **one("min_dim", cube(), 2),
    **one("amax", cube(), [1]),
    **one("aminmax", cube(), 2),
    # FlagGems takes an argmax or an argmin along an axis only if its size is a power of two.
    **one("argmax", normal(4, 8, COLUMNS), 1),
    **one("argmin", normal(4, 8, 64), 2),
    **one("argmax:all axes", cube()),
    **one("all_dim", mask(*CUBE, share=0.9), 1),
    **one("any_dim", mask(*CUBE, share=0.02), 2),
    **one("count_nonzero", below(3, *CUBE), 1),
    **one("std", cube(), [2]),
    **one("var", cube()),
    **one("var_mean", cube(), [1]),
    **one("vector_norm", cube(), 2, [2]),
    **one("vector_norm:all axes", cube()),
    **one("trace", matrix()),
    **one("cumsum", cube(), 1),
    **one("normed_cumsum", positive(*MATRIX)),
    **one("cummax", cube(), 2),
    **one("cummin", cube(), 1),
    **two("moe_sum", cube(), normal(4, COLUMNS)),
}

REARRANGING = {
    "cat": Workload(lambda x, y: gems.cat([x, y], 1), cube(), normal(4, 3, COLUMNS)),
    "stack": Workload(lambda x, y: gems.stack([x, y], 1), matrix(), matrix()),
    "hstack": Workload(lambda x, y: gems.hstack([x, y]), matrix(), normal(ROWS, 9)),
    "vstack": Workload(lambda x, y: gems.vstack([x, y]), matrix(), normal(9, COLUMNS)),
    **one("repeat", matrix(), [2, 3]),
    **one("tile", matrix(), [3, 2]),
    **one("roll", cube(), 3, 2),
    **one("diag", matrix(), 1),
    **one("diag:vector", row()),
    **one("tril", cube()),
    **one("triu", matrix(), 1),
    **one("triu_", cube()),
    **one("t_copy", matrix()),
    **one("alias_copy", cube()),
    **one("lift_fresh_copy", cube()),
}

HAND_WRITTEN_POINTWISE = {
    **one("absolute", cube()),
    **one("arcsinh", cube()),
    **one("arcsinh_", cube()),
    **one("arctanh_", cube().tanh() / 2),
    **one("asinh_", cube()),
    **one("conj_physical", normal(*MATRIX) + 1j * normal(*MATRIX)),
    **one("digamma_", positive(*CUBE)),
    **one("floor_", 5 * cube()),
    **one("hardsigmoid", cube()),
    **one("hardswish_", cube()),
    **one("i0", cube()),
    **one("i0_", cube()),
    **one("log1p_", positive(*CUBE)),
    **one("logit", cube().sigmoid()),
    **one("logit_", cube().sigmoid()),
    **one("relu6", cube()),
    **one("round", 5 * cube()),
    **one("round_", 5 * cube()),
    **one("selu", cube()),
    **one("selu_", cube()),
    **one("sgn_", cube()),
    **one("sinh_", cube()),
    **one("softshrink", cube()),
    **one("special_i0e", cube()),
    **one("special_i1", cube()),
    **one("zero_", cube()),
    **one("fill_scalar_", cube(), 2.5),
    **two("fmin", cube(), cube()),
    **two("hypot", cube(), cube()),
    **two("prelu", cube(), normal(6)),
    **one("dropout", cube(), 0.3),
    **two("dropout_backward", cube(), mask(*CUBE), 1.5),
    **one("geglu", cube()),
    **two("dgeglu", normal(4, 6, COLUMNS // 2), cube()),
    **one("reglu", cube()),
    **two("dreglu", normal(4, 6, COLUMNS // 2), cube()),
    **one("swiglu", cube()),
    **two("dswiglu", normal(4, 6, COLUMNS // 2), cube()),
    **one("per_token_group_quant_fp8", normal(ROWS, 128), 64),
    "apply_repetition_penalties": Workload(
        lambda x, prompt, output, penalties: gems.apply_repetition_penalties(
            x, prompt, output, penalties
        ),
        matrix(),
        mask(*MATRIX),
        mask(*MATRIX),
        positive(ROWS),
    ),
}

# These all come from one generator, `pointwise_dynamic`, so a dozen stand for the rest.
GENERATED_POINTWISE = {
    "gelu_and_mul": with_backward(
        Workload(lambda x, y: gems.gelu_and_mul(x, y), matrix(), matrix()), matrix()
    ),
    "where_self": Workload(
        lambda where, x, y: gems.where_self(where, x, y), mask(*MATRIX), matrix(), matrix()
    ),
    **two("add", cube(), cube()),
    **two("mul_", matrix(), row()),
    **two("lt", matrix(), matrix()),
    **two("masked_fill", matrix(), mask(*MATRIX), 0.5),
    **two("silu_backward", matrix(), matrix()),
    **one("exp", cube()),
    **one("relu_", cube()),
    **one("flip", cube(), [1]),
    **one("glu", matrix()),
    **one("diag_embed", matrix()),
}

WORKLOADS = {
    **ATTENTION,
    **PRODUCTS,
    **SORTING,
    **INDEXING,
    **NORMS,
    **SOFTMAXES,
    **LOSSES,
    **WINDOWS,
    **GENERATED_POINTWISE,
    **REDUCTIONS,
    **REARRANGING,
    **HAND_WRITTEN_POINTWISE,
}
