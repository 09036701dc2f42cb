"""What the survey runs of torchaudio: each function that has CUDA kernels."""

import importlib

import torch

from ..workload import Workload, below, normal, positive, with_backward

functional = importlib.import_module("torchaudio.functional")


def of_shape(batch: int, frames: int, classes: int) -> dict[str, Workload]:
    length = 4
    poles = torch.cat([torch.ones(3, 1), 0.2 * positive(3, 2)], 1)
    filtered = Workload(
        lambda x, a, b: functional.lfilter(x, a, b, clamp=False),
        normal(batch, 3, frames),
        poles,
        normal(3, 3),
        distinct=["a"],
    )
    transducer = Workload(
        lambda logits, targets, frames, lengths: functional.rnnt_loss(
            logits, targets, frames, lengths, reduction="none"
        ),
        normal(batch, frames, length + 1, classes),
        below(classes - 1, batch, length, dtype=torch.int32),
        torch.full((batch,), frames, dtype=torch.int32),
        torch.full((batch,), length, dtype=torch.int32),
    )
    aligned = Workload(
        lambda emissions, targets: functional.forced_align(emissions, targets),
        normal(1, frames, classes).log_softmax(-1),
        1 + below(classes - 1, 1, length, dtype=torch.int32),
    )
    workloads = {
        "lfilter": filtered,
        "lfilter_backward": with_backward(filtered, normal(batch, 3, frames)),
        "rnnt_loss": transducer,
        "rnnt_loss_backward": with_backward(transducer, normal(batch)),
        "forced_align": aligned,
    }
    return {f"{name}:{batch}x{frames}x{classes}": each for name, each in workloads.items()}


WORKLOADS = of_shape(2, 20, 7) | of_shape(3, 16, 16)
