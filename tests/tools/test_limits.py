import runpy
from pathlib import Path

import pytest

# The benchmark times the same files.
CASES = runpy.run_path(Path(__file__).parents[2] / "tools/bench/oversized.py")["CASES"]


@pytest.mark.parametrize("name", CASES)
def test_input_past_a_limit_is_refused_with_the_limit(rejection, name):
    make, limit = CASES[name]
    assert limit in rejection(make())
