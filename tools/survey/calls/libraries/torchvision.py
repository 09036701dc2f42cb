"""What the survey runs of torchvision: each operator that has CUDA kernels."""

import importlib
from collections.abc import Callable
from typing import Any

import torch

from ..workload import Workload, normal, positive, with_backward

ops = importlib.import_module("torchvision.ops")


def boxes(count: int, side: int) -> torch.Tensor:
    corners = torch.rand(count, 2) * side / 2
    return torch.cat([corners, corners + 1 + torch.rand(count, 2) * side / 2], 1)


def of_shape(batch: int, channels: int, height: int, width: int) -> dict[str, Workload]:
    x, count = normal(batch, channels, height, width), 6
    regions = torch.cat([torch.zeros(count, 1), boxes(count, height)], 1)
    workloads: dict[str, Workload] = {}
    for name, depth in (("roi_align", 1), ("roi_pool", 1), ("ps_roi_align", 4), ("ps_roi_pool", 4)):
        pool = getattr(ops, name)
        forward = Workload(pooling(pool), x, regions, distinct=["regions"])
        gradient = normal(count, channels // depth, 2, 2)
        workloads |= {name: forward, f"{name}_backward": with_backward(forward, gradient)}
    convolution = Workload(
        lambda x, offset, weight, bias, mask: ops.deform_conv2d(
            x, offset, weight, bias, padding=1, mask=mask
        ),
        x,
        normal(batch, 18, height, width),
        normal(5, channels, 3, 3),
        normal(5),
        positive(batch, 9, height, width),
    )
    workloads["deform_conv2d"] = convolution
    workloads["deform_conv2d_backward"] = with_backward(
        convolution, normal(batch, 5, height, width)
    )
    workloads["nms"] = Workload(
        lambda boxes, scores: ops.nms(boxes, scores, 0.3),
        boxes(10 * width, 40),
        positive(10 * width),
    )
    return {f"{name}:{batch}x{channels}x{height}x{width}": each for name, each in workloads.items()}


def pooling(pool: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, regions: pool(x, regions, 2)


WORKLOADS = of_shape(2, 8, 10, 12) | of_shape(4, 4, 8, 8)
