"""What the survey runs of triformer. The judge was not developed on this library."""

import importlib
from typing import Any

from ..workload import Workload, below, normal, with_backward

BATCH, TOKENS, HIDDEN = 3, 24, 160


def part(module: str) -> Any:
    return importlib.import_module(f"triformer.{module}")


layer_norm, rms_norm = part("layernorm").Fast_Layernorm, part("rms_norm").FastRMSNorm
softmax, swiglu = part("softmax").SoftmaxFunction, part("swiglu").FastSwigluFunction
dropout, loss = part("dropout").TritonDropout, part("cross_entropy").TritonCrossEntropyLoss


def of_shape(*shape: int) -> dict[str, Workload]:
    x, width, rows = normal(*shape), shape[-1], shape[:-1]
    forward = {
        "layer_norm": Workload(
            lambda x, w, b: layer_norm.apply(x, w, b, 1e-5), x, normal(width), normal(width)
        ),
        "rms_norm": Workload(lambda x, w: rms_norm.apply(x, w, 1e-6), x, normal(width)),
        "softmax": Workload(lambda x: softmax.apply(x, False), x),
        "causal_softmax": Workload(lambda x: softmax.apply(x, True), x),
        "swiglu": Workload(lambda e, g: swiglu.apply(e, g), x, normal(*shape)),
        "dropout": Workload(lambda x: dropout.apply(x, 0.3, 7), x),
    }
    both = {
        f"{name}_backward": with_backward(each, normal(*shape)) for name, each in forward.items()
    }
    entropy = Workload(lambda x, labels: loss(-100, "mean")(x, labels), x, below(width, *rows))
    both["cross_entropy_backward"] = with_backward(entropy, normal())
    chosen = forward | both | {"cross_entropy": entropy}
    return {f"{name}:{'x'.join(map(str, shape))}": each for name, each in chosen.items()}


WORKLOADS = of_shape(TOKENS, HIDDEN) | of_shape(BATCH, TOKENS, HIDDEN) | of_shape(32, 32)
