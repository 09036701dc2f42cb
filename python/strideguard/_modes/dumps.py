"""Saves a launch that --verify has named, for stride-audit."""

import itertools
import os
import re
import sys
from pathlib import Path
from typing import Any

from .._arrays.dump import write_views
from .._arrays.libraries import library_of
from .._errors import Error
from .._watch import state
from . import memory
from .launch import Launch

_saved_for_later: set[tuple[int, str]] = set()


def _fresh_path(folder: Path, kernel: str) -> Path:
    stem = re.sub(r"[^A-Za-z0-9]+", "_", kernel[:100]).strip("_") or "kernel"
    paths = (folder / f"{stem}-{os.getpid()}-{number}.pt" for number in itertools.count())
    return next(each for each in paths if not each.exists())


def save(launch: Launch, before: dict[str, Any]) -> dict[str, str]:
    """The tensors are as the launch has left them. `before` has what some of them held until then.
    It returns what to add to a finding, which is nothing unless launches are dumped."""
    if state.modes.dumps is None:
        return {}
    views = [(each.name, each.view) for each in launch.operands]
    views += [(f"{name} before", library_of(each).view(each)) for name, each in before.items()]
    options = dict(launch.audit_options)
    try:
        Path(state.modes.dumps).mkdir(parents=True, exist_ok=True)
        path = _fresh_path(Path(state.modes.dumps), launch.kernel)
        if launch.code:
            is_ptx = ".version" in launch.code[:4096]
            code = path.with_suffix(".ptx" if is_ptx else ".ll")
            code.write_text(launch.code)
            options["file"] = str(code)
            if not is_ptx:  # Triton's code fixes its block.
                del options["block"]
        elif launch.library and launch.is_seen_whole:
            options["file"] = launch.library
        write_views(path, views, options, memory.bytes_of)
    except (ImportError, OSError, Error) as error:
        print(f"strideguard: a launch cannot be dumped: {error}", file=sys.stderr)
        return {}
    return {"dump": str(path)}


def save_for_later(launch: Launch, name: str) -> dict[str, str]:
    """For a launch that may yet be named, when its other tensors will be gone. Only the first that
    leaves each argument of a kernel open is saved."""
    key = (launch.row.index, name)
    if key in _saved_for_later:
        return {}
    _saved_for_later.add(key)
    return save(launch, {})
