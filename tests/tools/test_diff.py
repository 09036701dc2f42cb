"""stride-audit diff"""

import json

import numpy as np
import pytest
import torch
from samples import FIXTURES, GRADIENT, layout


@pytest.fixture
def diff(run, tmp_path):
    """Runs the command on two objects that torch.save writes, or on two paths."""

    def diff(a, b, *options):
        paths = []
        for name, side in (("a.pt", a), ("b.pt", b)):
            paths.append(side if hasattr(side, "exists") else tmp_path / name)
            if paths[-1] is not side:
                torch.save(side, paths[-1])
        return run("diff", *paths, *options)

    return diff


def report(result):
    return json.loads(result.text, parse_constant=pytest.fail)


def statuses(result):
    return {each["name"]: each["status"] for each in report(result)["tensors"]}


def transformer_run(wrong_layer=None, reorders=False):
    """What each step of a small transformer computes, in order."""
    torch.manual_seed(0)
    x, recorded = torch.randn(2, 16, 64) * 0.05, {}

    def linear(x, width):
        weight = torch.randn(x.shape[-1], width) * 0.02
        return x.flip(-1) @ weight.flip(0) if reorders else x @ weight

    def record(name, value):
        recorded[f"layers.{layer}.{name}"] = value
        return value

    for layer in range(4):
        epsilon = 1e-6 if layer == wrong_layer else 1e-5
        normed = record("norm", torch.nn.functional.layer_norm(x, [64], eps=epsilon))
        q, k, v = record("qkv", linear(normed, 192)).chunk(3, -1)
        x = record("attention", x + linear((q @ k.mT / 8).softmax(-1) @ v, 64))
        x = record("mlp", x + linear(linear(x, 256).relu(), 64))
    return recorded


def test_the_layer_with_a_wrong_epsilon_is_named_first(diff):
    result = diff(transformer_run(), transformer_run(wrong_layer=2))
    assert result.status == 1
    assert "The first that differs is layers.2.norm." in result.text
    both = transformer_run(wrong_layer=2, reorders=True)
    assert report(diff(transformer_run(), both, "--json"))["first"] == "layers.0.qkv"
    assert report(diff(transformer_run(), both, "--json"))["jump"] == "layers.2.norm"
    tolerant = diff(transformer_run(), both, "--json", "--tolerance", "1e-5")
    assert report(tolerant)["first"] == "layers.2.norm"


def test_another_order_of_summation_passes_under_a_tolerance(diff):
    runs = transformer_run(), transformer_run(reorders=True)
    assert diff(*runs).status == 1
    assert diff(*runs, "--tolerance", "1e-5").status == 0
    assert diff(*runs, "--tolerance", "1e-9").status == 1


def ordinals(tensor):
    words = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}[tensor.element_size()]
    codes = tensor.contiguous().view(words).numpy().astype(object)
    return np.where(codes < 0, -(codes + 2 ** (8 * tensor.element_size() - 1)), codes)


def test_the_figures_agree_with_numpy_on_random_pairs(diff):
    random = np.random.default_rng(0)
    dtypes = [torch.float32, torch.float64, torch.float16, torch.bfloat16, torch.float8_e4m3fn]
    first, second = {}, {}
    for case in range(200):
        shape = random.integers(1, 24, random.integers(1, 5)).tolist()
        scale = random.choice([1, 1e-5 if case % 5 < 4 else 0.02])
        a = torch.from_numpy(random.normal(size=shape) * scale)
        noise = random.normal(size=shape) * (random.random(shape) < random.choice([0.02, 1]))
        b = a + torch.from_numpy(noise * scale * random.choice([1e-6, 1e-2, 1]))
        order = random.permutation(len(shape)).tolist()
        first[str(case)] = a.to(dtypes[case % 5])
        stored = b.to(dtypes[case % 5]).permute(order).contiguous()
        second[str(case)] = stored.permute(np.argsort(order).tolist())
    found = report(diff(first, second, "--json"))["tensors"]
    assert sum(each["status"] == "different" for each in found) > 100
    for each in found:
        a, b = first[each["name"]], second[each["name"]]
        x, y = a.double().numpy(), b.double().numpy()
        assert (each["status"] == "different") == (x != y).any()
        if each["status"] != "different":
            continue
        where = np.argwhere(x != y)
        assert (each["differing"], each["elements"]) == (len(where), x.size)
        assert each["relative"] == pytest.approx(np.linalg.norm(y - x) / np.linalg.norm(x))
        assert each["largest"] == pytest.approx(abs(y - x).max())
        assert each["ulps"] == pytest.approx(float(abs(ordinals(a) - ordinals(b)).max()), rel=1e-15)
        assert (each["lowest"], each["highest"]) == (where.min(0).tolist(), where.max(0).tolist())
        worst = tuple(each["worst"]["index"])
        assert (each["worst"]["a"], each["worst"]["b"]) == (x[worst], y[worst])
        assert abs(y - x)[worst] == abs(y - x).max()


def test_layout_and_format_do_not_count(diff, tmp_path):
    x = torch.randn(6, 8)
    x[0, :3] = torch.tensor([torch.nan, torch.inf, 0])
    np.savez(
        tmp_path / "b.npz",
        x=np.asfortranarray(x.numpy()),
        y=x.double().numpy(),
        z=-x[0, 2:3].numpy(),
    )
    result = diff({"x": x, "y": x, "z": x[0, 2:3]}, tmp_path / "b.npz", "--json")
    assert result.status == 0
    assert statuses(result) == {
        "x": "same in another layout",
        "y": "same in another layout",
        "z": "same",
    }


@pytest.mark.parametrize(
    "path",
    [
        each
        for each in sorted(FIXTURES.iterdir())
        if each.suffix in (".pt", ".npy", ".npz", ".safetensors")
    ],
    ids=lambda path: path.name,
)
def test_every_dump_is_the_same_as_itself(diff, run, path):
    result = diff(path, path)
    assert result.status == 0 or "values to compare" in result.errors or run(path).status != 0


X = torch.randn(32, 32, generator=torch.Generator().manual_seed(1))


@pytest.mark.parametrize(
    ("a", "b", "cause"),
    [
        (X, X * 1.02, "B is A times 1.02"),
        (X.bfloat16(), (X.bfloat16() * -0.125), "B is A times -0.125"),
        (X, X * 0, "B is all zeros"),
        (X, X.mT.contiguous(), "B is A transposed"),
        (X[:8], X[:8].mT.contiguous(), "their shapes differ, and B is A transposed"),
        (X, X.view(16, 64), "their shapes differ, and B is A reshaped"),
        (X[:, :16], X.view(64, 16)[:32], "B is A read flat, as if it were contiguous"),
        (X, X.bfloat16().float(), "B is A rounded to bfloat16"),
        (X.half(), X, "A is B rounded to float16"),
        (X, X.where(X.lt(X.max()), torch.nan), "B has 1 NaN or infinite values that A lacks"),
        (X, X + torch.eye(32), None),
        (X * 1e-9, X * 0, "B is all zeros"),
        (torch.ones(32, 32), 1 + X * 1e-3, None),
        (torch.zeros(32, 32), X * 1e-6, None),
        (torch.tensor(1024), torch.tensor(1025), None),
        (torch.tensor(2.31), torch.tensor(2.5), None),
        (torch.tensor(2.31), torch.tensor(2.31).half(), "B is A rounded to float16"),
        (X[:1].expand(32, 32), X * torch.eye(32)[:, :1], None),
        (
            torch.tensor([0.1, 1e5]),
            torch.tensor([0.1, 1e5]).half(),
            "B is A rounded to float16, and B has 1 NaN or infinite values that A lacks",
        ),
        (X, X.to("meta"), "B has no values"),
    ],
)
def test_the_usual_causes_are_named(diff, a, b, cause):
    result = diff(a, b, "--json", "--tolerance", "1e-6")
    assert (result.status, report(result)["tensors"][0]["cause"]) == (1, cause)


def test_no_tolerance_excuses_a_nan_and_integers_are_exact(diff):
    assert diff(X, X.where(X.lt(X.max()), torch.inf), "--tolerance", "1e9").status == 1
    large = torch.tensor([2**62, 5])
    (found,) = report(diff(large, large + torch.tensor([1, 0]), "--json"))["tensors"]
    assert (found["largest"], found["ulps"], found["worst"]["b"]) == (1, None, 2**62 + 1)
    tiny = X.double() * 1e-200
    assert report(diff(tiny, tiny * 2, "--json"))["tensors"][0]["relative"] == pytest.approx(1)


@pytest.mark.filterwarnings("ignore")
def test_complex_sparse_and_quantised_tensors(diff):
    z = torch.complex(X, X.mT)
    assert diff(z.conj(), z.conj().resolve_conj()).status == 0
    assert report(diff(z, z.conj(), "--json"))["tensors"][0]["lowest"] == [0, 0, 1]
    assert diff(X.relu().to_sparse(), X.relu().to_sparse()).status == 0
    (found,) = report(diff(X.relu().to_sparse(), (2 * X.relu()).to_sparse(), "--json"))["tensors"]
    assert (found["part"], found["cause"]) == ("values", "B is A times 2")
    quantised = [torch.quantize_per_tensor(X * s, 0.1 * s, 0, torch.qint8) for s in (1, 2)]
    assert "scales or zero points differ" in diff(*quantised).text


def test_tensors_of_one_side_are_listed_and_fail(diff):
    result = diff({"x": X, "old": X}, {"new\x1b[2J": X, "x": X}, "--json")
    assert result.status == 1
    assert statuses(result) == {"x": "same", "old": "only in A", "new\x1b[2J": "only in B"}
    assert "\x1b" not in diff({"x": X, "old": X}, {"new\x1b[2J": X, "x": X}).text


def test_a_module_meets_its_state_dict_and_folders_meet_by_file(diff, tmp_path):
    module = torch.nn.Sequential(torch.nn.Linear(4, 4))
    assert diff(module, module.state_dict()).status == 0
    for side, factor in (("one", 1), ("two", 3)):
        (tmp_path / side).mkdir()
        np.save(tmp_path / side / "step1.npy", X.numpy())
        torch.save({"loss": X * factor}, tmp_path / side / "step2.pt")
    found = statuses(diff(tmp_path / "one", tmp_path / "two", "--json"))
    assert found == {"step1": "same", "step2.loss": "different"}


def test_steps_go_in_the_order_of_their_numbers_and_a_run_may_end_early(diff, tmp_path):
    for side, steps, wrong_from in (("good", 12, 13), ("bad", 12, 3), ("short", 1, 13)):
        (tmp_path / side).mkdir()
        for step in range(1, steps + 1):
            torch.save({"h": X + (step >= wrong_from)}, tmp_path / side / f"step{step}.pt")
    found = report(diff(tmp_path / "good", tmp_path / "bad", "--json"))
    assert (found["first"], found["jump"]) == ("step3.h", "step3.h")
    found = statuses(diff(tmp_path / "good", tmp_path / "short", "--json"))
    assert found == {f"step{i}.h": "same" if i == 1 else "only in A" for i in range(1, 13)}


def test_a_tensor_of_zeros_does_not_take_the_jump(diff):
    result = diff({"bias": X * 0, "out": X}, {"bias": X * 1e-12, "out": X * 2}, "--json")
    assert (report(result)["first"], report(result)["jump"]) == ("bias", "out")


def test_what_cannot_be_compared_is_an_error(diff, tmp_path):
    (tmp_path / "layout.json").write_bytes(layout(GRADIENT))
    vast = torch.ones(1).expand(10**12)
    for arguments, cause in [
        ((X, tmp_path / "missing.pt"), "missing.pt: cannot open it"),
        (2 * [tmp_path / "layout.json"], "values to compare"),
        ((vast, vast), "too many elements"),
        ((X, X, "--tolerance", "-1"), "not negative"),
    ]:
        result = diff(*arguments)
        assert (result.status, result.text) == (2, "")
        assert cause in result.errors
