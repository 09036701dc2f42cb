"""Imports the libraries of one group of features and tries each feature, in a child process.

The child writes a line of JSON to a file for each step, before it takes that step and after. If it
dies or hangs, the file shows where, and another child goes on from there.
"""

import importlib
import importlib.util
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from .features import GROUPS, TRITON, Feature, Package, packages_of
from .probes import Unavailable, prepare_triton

_SECONDS = 300
# The child gets this process's path, which does not have the current folder.
_CHILD = (
    "import sys; sys.path[:] = sys.argv[3:]; import strideguard._doctor.examine as examine; "
    "examine.in_child(int(sys.argv[1]), sys.argv[2])"
)


class Outcome(NamedTuple):
    state: Literal["works", "no", "fails"]  # With "no", something is missing and nothing is broken.
    text: str  # For a package that works, its version.
    advice: str = ""
    is_rocm: bool = False


Outcomes = dict[str, Outcome]  # By the title of a package or a feature.


def _read(log: Path) -> dict[str, Outcome | None]:
    """A step that was started and not finished has None."""
    rows = map(json.loads, log.read_text().splitlines())
    return {title: Outcome(*fields) if fields else None for title, *fields in rows}


def _write(log: Path, title: str, outcome: Outcome | None) -> None:
    with log.open("a") as file:
        print(json.dumps([title, *(outcome or ())]), file=file)


def _import(package: Package) -> Outcome:
    spec = importlib.util.find_spec(package.module)
    if spec is None or spec.origin is None:  # A bare folder of that name is no package.
        return Outcome("no", "not installed")
    module = importlib.import_module(package.module)
    text = str(getattr(module, "__version__", "of an unknown version"))
    cuda, hip = (getattr(getattr(module, "version", None), key, None) for key in ("cuda", "hip"))
    if cuda or hip:
        text += f", built for ROCm {hip}" if hip else f", built for CUDA {cuda}"
    return Outcome("works", text, is_rocm=bool(hip))


def _try(feature: Feature, log: Path) -> Outcome:
    known = _read(log)
    for package in feature.needs:
        if (found := known[package.title]) is not None and found.state != "works":
            lack = "is not installed" if found.state == "no" else "cannot be imported"
            return Outcome("no", f"{package.title} {lack}.")
    try:
        if TRITON in feature.needs:
            prepare_triton()
        return Outcome("works", feature.probe())
    except Unavailable as error:
        return Outcome("no", str(error), error.advice)


def _steps(group: int, log: Path) -> dict[str, Callable[[], Outcome]]:
    features = GROUPS[group]
    imports = {each.title: partial(_import, each) for each in packages_of(features)}
    return imports | {each.title: partial(_try, each, log) for each in features}


def in_child(group: int, path: str) -> None:
    log = Path(path)
    done = _read(log)
    for title, step in _steps(group, log).items():
        if title in done:
            continue
        _write(log, title, None)
        try:
            outcome = step()
        except (Exception, SystemExit) as error:
            lines = str(error).strip().splitlines()
            outcome = Outcome("fails", ": ".join([type(error).__name__, *lines[:1]]))
        _write(log, title, outcome)


def _run_child(group: int, log: Path) -> str:
    """It returns how the child has ended."""
    command = [sys.executable, "-c", _CHILD, str(group), str(log), *sys.path]
    # A setting such as STRIDEGUARD_POLICY would change what a probe sees.
    environment = {key: x for key, x in os.environ.items() if not key.startswith("STRIDEGUARD_")}
    try:
        status = subprocess.run(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=_SECONDS,
            check=False,
        ).returncode
    except subprocess.TimeoutExpired:
        return f"It gave no answer in {_SECONDS} seconds."
    if status < 0:
        return f"It ended Python with signal {-status} ({signal.strsignal(-status)})."
    return f"It ended Python with status {status}."


def examine(group: int) -> Outcomes:
    """The outcome of each of the group's packages and features."""
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        log.touch()
        titles = list(_steps(group, log))
        while len(outcomes := {key: x for key, x in _read(log).items() if x}) < len(titles):
            ending = _run_child(group, log)
            known = _read(log)
            if unfinished := [each for each in titles if known.get(each) is None]:
                _write(log, unfinished[0], Outcome("fails", ending))
        return outcomes
