"""Runs a program in a folder of its own, as a user would."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent


def run_python(folder, *arguments, path=(), **variables):
    paths = [*path, HERE.parent, *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | {
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "TRITON_INTERPRET": "0",
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONPATH": os.pathsep.join(map(str, paths)),
        **variables,
    }
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, check=False
    )


def watch(folder, *arguments, **options):
    """The finished process, with its JSON report as `report`."""
    done = run_python(folder, "-m", "strideguard", "--report=report.json", *arguments, **options)
    done.report = json.loads((folder / "report.json").read_text() or "null")
    print(done.stderr[-6000:])  # pytest shows it if the test fails.
    return done


def printed(done):
    """The JSON that a program has printed last."""
    assert done.stdout, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def squeezed(text):
    return re.sub(r"\s+", " ", text)
