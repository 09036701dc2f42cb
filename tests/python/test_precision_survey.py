"""A share of `python -m precision`: right kernels pass, and faults that exceed rounding fail."""

import pytest
import torch
from precision.trials import RIGHT, is_wrong_verdict, outcomes, settings

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"

# docs/precision-model.md lists these faults as missed at some sizes.
SOMETIMES_MISSED = {
    "matmul: a truncated result",
    "softmax: one term dropped from the sum",
    "attention: the last key dropped",
    "RMS norm: one dropped term",
}


def name_of(setting):
    return f"{setting.kernel}-{str(setting.dtype)[6:]}-{setting.size}-mean{setting.mean}"


def is_quick(setting):
    return setting.kernel != "attention" or setting.size <= 256


@pytest.mark.parametrize(
    "setting",
    [each for each in settings(DEVICE, [64, 256, 1024], [0]) if is_quick(each)],
    ids=name_of,
)
def test_each_verdict_is_right(setting):
    found = outcomes(setting)
    wrong = [
        each for each in found if is_wrong_verdict(each) and each.fault not in SOMETIMES_MISSED
    ]
    assert [(each.fault, each.message) for each in wrong] == []
    assert any(each.message for each in found)


def test_right_kernels_pass_with_other_seeds_and_long_sums():
    chosen = settings(DEVICE, [64], range(1, 6)) + settings(DEVICE, [16384], [1])
    found = [each for s in chosen if is_quick(s) for each in outcomes(s, with_faults=False)]
    assert {each.fault.partition(": ")[2] for each in found} == {RIGHT}
    assert [(each.setting, each.message) for each in found if each.message] == []
