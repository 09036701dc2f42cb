"""The short ways by which python -m strideguard counts a launch, each held to the long way."""

import textwrap

import pytest
import torch
from watched.running import HERE, printed, watch

pytestmark = pytest.mark.llvm


def test_a_launch_is_counted_alike_whatever_has_passed_before(extension, tmp_path):
    done = watch(tmp_path, "--waive=flat:y", HERE / "similar_calls.py", path=[extension / "ptx"])
    pairs = printed(done)
    assert [i for i, (here, anew) in enumerate(pairs) if here != anew] == []
    assert {anew for _, anew in pairs} == {"WRONG", "SUSPECT", "WAIVED", "UNDECIDED", "SAFE"}


@pytest.mark.skipif(torch.cuda.is_available(), reason="the real compiler is tested instead")
def test_a_launch_of_inductors_that_differs_in_one_thing_is_judged_again(tmp_path):
    program = """
    import json, torch
    from strideguard import _core
    from watched.tuner import tuner
    both = torch.zeros(4000)
    x, out = both[:960].view(24, 40), both[2000:2960].view(24, 40)
    right = dict(x=x, out=out, cols=40, rows=24)
    changes = {
        "nothing": {},
        "another place": dict(x=both[1024:1984].view(24, 40)),
        "strides": dict(x=both[:960].view(40, 24).t()),
        "shape": dict(x=x[:20]),
        "a lazy bit": dict(x=x._neg_view()),
        "an integer": dict(cols=48),
        "the grid": dict(rows=25),
        "overlap": dict(out=both[64:1024].view(24, 40)),
    }
    def is_flagged(x, out, cols, rows):
        before = _core.failures()
        tuner.run(x, out, cols, rows, 1, 1, stream=0)
        return _core.failures() > before
    flagged = []
    for name, change in changes.items():
        assert not any(is_flagged(**right) for _ in range(3))
        flagged += [name for _ in range(2) if is_flagged(**right | change)]
    print(json.dumps(flagged))
    """
    (tmp_path / "use.py").write_text(textwrap.dedent(program))
    done = watch(tmp_path, "use.py")
    wrong = ["strides", "shape", "a lazy bit", "an integer", "the grid", "overlap"]
    assert printed(done) == [name for name in wrong for _ in range(2)]
    assert done.report["launches"]["safe"] == 8 * 3 + 4


OPERATORS = """\
import json, os, torch
from strideguard import _core
through_python, wrap = [], _core.ExtensionFunction
def counting(kernel, names, name):
    function = wrap(kernel, names, name)
    return lambda *args, **kwargs: through_python.append(name) or function(*args, **kwargs)
_core.ExtensionFunction = counting
import extension
ops = torch.ops.watched
x = torch.randn(40, 40, device="cuda" if os.path.exists("/dev/nvidiactl") else "cpu")
def outcome(call):
    try: return torch.equal(call(), 2 * x.t())
    except (ValueError, RuntimeError) as error: return str(error).partition(" (")[0]
print(json.dumps([[
    outcome(lambda: ops.flat(x.t().contiguous())),
    outcome(lambda: ops.flat_of_either(3, None, second=x.t())),
    outcome(lambda: ops.flat_of_either(3, x.t(), second=x + 1)),
    outcome(lambda: ops.flat_of_either(-1, None, second=x)),
    outcome(lambda: ops.flat_of_first([x.t(), x + 1])),
], through_python, x._use_count()]))
"""


@pytest.mark.parametrize("options", [[], ["--policy=warn"]])
def test_an_operator_is_judged_alike_with_and_without_python(extension, tmp_path, options):
    (tmp_path / "use.py").write_text(OPERATORS)
    done = watch(tmp_path, *options, "use.py", path=[extension / "ptx"])
    outcomes, through_python, owners = printed(done)
    assert (outcomes, owners) == ([True, False, False, "a negative number", False], 1)
    lines = {each["argument"]: each["line"] for each in done.report["findings"]}
    assert lines.keys() == {"second", "first", "all"}
    # Only Python can look into a list, follow a policy, or serve a release that is not checked.
    has_shortcut = not options and torch.__version__ < "2.17"
    assert len(through_python) == (1 if has_shortcut else 5)
    if has_shortcut:  # A call through Python is at the line that counts it.
        assert (lines["second"], lines["first"]) == (16, 17)
