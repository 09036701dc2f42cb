"""Inductor's autotuner for a user's kernel, with the stand-in driver in place of its launcher."""

import torch
import triton
from torch._inductor.runtime import triton_heuristics as heuristics
from torch._inductor.runtime.hints import DeviceProperties

from . import ways

_meta = {
    "signature": {"x": "*fp32", "out": "*fp32", "cols": "i32", "BLOCK": "constexpr"},
    "constants": {"BLOCK": 64},
    "device": DeviceProperties("cuda", 0, 132, 90, 9),
}
_grid = heuristics.FixedGrid.setup_grid_as_args()
tuner = heuristics.user_autotune([], _meta, None, _grid, custom_kernel=True)(ways.double)


def _launcher(x, out, cols, *grid, stream):
    ways._handle().run._launcher(*grid, *[None] * 6, x, out, cols, 64)


vars(_launcher).update(config=triton.Config({}), cache_hash="", store_cubin=False)
tuner.launchers = [_launcher]


def through_tuner(x):
    tuner.run(x, out := torch.empty(x.shape), 40, 24, 1, 1, stream=0)
    return out
