"""Judges one right kernel and each of its faults, by our tests and by two other rules."""

import warnings
from typing import NamedTuple

import torch
from strideguard import testing

from .functions import FUNCTIONS, draw_inputs
from .matmuls import MATMUL_FAULTS, draw_matmul, right_matmuls

RIGHT = "right"


class Setting(NamedTuple):
    kernel: str  # The name of a matmul or of a function.
    dtype: torch.dtype
    size: int
    mean: int
    seed: int
    device: str


class Outcome(NamedTuple):
    setting: Setting
    fault: str  # "matmul: all zeros", or "softmax: right"
    exceeds_rounding: bool
    message: str  # Of our failure. It is empty for a pass.
    fails_assert_close: bool
    fails_twice_the_baseline: bool  # FlashAttention's rule.


def settings(device, sizes, seeds):
    kernels = [(each.name, each.dtype) for each in right_matmuls(device)]
    dtypes = (torch.float32, torch.float16, torch.bfloat16)
    kernels += [(each.name, dtype) for each in FUNCTIONS for dtype in dtypes]
    return [
        Setting(name, dtype, size, mean, seed, device)
        for seed in seeds
        for name, dtype in kernels
        for size in sizes
        for mean in (0, 3)
    ]


def _failure(check, *arguments):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The kernel (cuts|adds)")
        try:
            check(*arguments)
        except AssertionError as error:
            return str(error)
    return ""


def _errors(result, truth):
    is_same = result == truth.to(result.dtype)
    errors = (result.double() - truth).abs()
    return torch.where(errors.isfinite(), errors, torch.where(is_same, 0, torch.inf))


def _exceeds_rounding(result, right, truth):
    """The errors are 1.3 times the right kernel's as a whole, or twice at their largest."""
    errors, rounding = _errors(result, truth), _errors(right, truth)
    return bool(errors.norm() > 1.3 * rounding.norm() or errors.max() > 2 * rounding.max())


def _outcome(setting, fault, message, results, rights, truths, baselines):
    return Outcome(
        setting,
        fault,
        any(map(_exceeds_rounding, results, rights, truths)),
        message,
        any(
            _failure(torch.testing.assert_close, result, truth.to(result.dtype))
            for result, truth in zip(results, truths, strict=True)
        ),
        any(
            _errors(result, truth).max() > 2 * _errors(baseline, truth).max()
            for result, truth, baseline in zip(results, truths, baselines, strict=True)
        ),
    )


def _try_matmul(setting, kernel, with_faults):
    a, b = draw_matmul(*setting[1:])
    right, truth = kernel(a, b), a.double() @ b.double()
    baseline = (a.float() @ b.float()).to(right.dtype)
    faults = {RIGHT: lambda *_: right, **(MATMUL_FAULTS if with_faults else {})}
    for name, fault in faults.items():
        result = fault(kernel, a, b)
        message = _failure(testing.assert_explained_by_rounding, result, testing.exact_matmul(a, b))
        yield _outcome(setting, f"matmul: {name}", message, [result], [right], [truth], [baseline])


def _try_function(setting, function, with_faults):
    inputs = draw_inputs(function, *setting[1:])
    cotangent = torch.randn(inputs[0].shape, generator=torch.Generator().manual_seed(-1))
    cotangent = cotangent.to(setting.device, setting.dtype)

    def with_gradients(kernel, given):
        result = kernel(*given)
        return [result.detach(), *torch.autograd.grad(result, given, cotangent.to(result.dtype))]

    truths = with_gradients(function.reference, [each.double() for each in inputs])
    baselines = with_gradients(function.reference, inputs)
    rights = with_gradients(function.kernel, inputs)
    for name, kernel in {
        RIGHT: function.kernel,
        **(function.faults if with_faults else {}),
    }.items():
        message = _failure(testing.assert_accurate, kernel(*inputs), function.reference, *inputs)
        results = with_gradients(kernel, inputs)
        fault = f"{function.name}: {name}"
        yield _outcome(setting, fault, message, results, rights, truths, baselines)


def outcomes(setting, with_faults=True):
    for function in FUNCTIONS:
        if function.name == setting.kernel:
            found = list(_try_function(setting, function, with_faults))
            torch.cuda.empty_cache()  # Other processes need the room for long attention.
            return found
    (matmul,) = (each for each in right_matmuls(setting.device) if each.name == setting.kernel)
    return list(_try_matmul(setting, matmul.run, with_faults))


def is_wrong_verdict(outcome):
    if outcome.fault.endswith(f": {RIGHT}"):
        return bool(outcome.message)
    return outcome.exceeds_rounding and not outcome.message
