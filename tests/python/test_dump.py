"""sg.dump"""

import numpy as np
import pytest
import strideguard as sg
import torch
from libraries import each_library

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def test_strides_sharing_and_values_are_kept(tmp_path):
    base = torch.randn(64, 48, device=DEVICE, requires_grad=True)
    given = {"path": base[3:, ::2], "t": base.mT, "wide": base[:, :1].expand(64, 9)}
    sg.dump(tmp_path / "x.pt", **given, other=base.bfloat16(), absent=None)
    loaded = torch.load(tmp_path / "x.pt")
    assert list(loaded) == [*given, "other"]
    for name, tensor in given.items():
        assert loaded[name].stride() == tensor.stride()
        assert torch.equal(loaded[name], tensor.cpu())
    assert loaded["path"].data_ptr() - loaded["t"].data_ptr() == 3 * 48 * 4
    assert torch.equal(loaded["other"], base.bfloat16().cpu())


def test_a_gradient_is_saved_as_the_backward_pass_sees_it(tmp_path):
    y = torch.ones(8, 4, device=DEVICE, requires_grad=True) * 2
    y.register_hook(lambda gradient: sg.dump(tmp_path / "g.pt", gradient=gradient))
    y.sum(1).square().sum().backward()
    assert torch.load(tmp_path / "g.pt")["gradient"].stride() == (1, 0)


@each_library
def test_any_library(convert, tmp_path):
    values = np.arange(24, dtype=np.float32).reshape(4, 6).T[::2]
    sg.dump(str(tmp_path / "x.pt"), x=convert(values))
    loaded = torch.load(tmp_path / "x.pt")["x"]
    assert (loaded.stride(), loaded.tolist()) == ((2, 6), values.tolist())


def test_what_is_lost_warns_and_what_is_wrong_raises(tmp_path):
    with pytest.warns(UserWarning, match="no negative strides"):
        sg.dump(tmp_path / "x.pt", x=np.arange(3.0)[::-1])
    with pytest.raises(TypeError, match="step is a int"):
        sg.dump(tmp_path / "y.pt", x=torch.ones(1), step=3)
    with pytest.raises(OSError, match="No such file"):
        sg.dump(tmp_path / "missing/y.pt", x=torch.ones(1))
    assert [each.name for each in tmp_path.iterdir()] == ["x.pt"]
