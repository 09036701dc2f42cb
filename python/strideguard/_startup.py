"""Keeps the modules of `python -m strideguard` apart from those of the program that it runs.

Python puts the current folder first on the path, where a program's own logging.py would stand in
for the one that strideguard needs. And once strideguard has imported logging, the program would not
get its own. The package imports this module before any other.
"""

import os
import sys
from importlib.machinery import FrozenImporter, PathFinder

_loaded_before = list(sys.modules)
_module = sys.orig_argv[-len(sys.argv)] if sys.argv[:1] == ["-m"] else ""
_is_main = _module == "strideguard" or (_module[:1] == "-" and _module.endswith("mstrideguard"))
_has_folder = _is_main and not getattr(sys.flags, "safe_path", sys.flags.isolated)
_current_folder = sys.path.pop(0) if _has_folder else None


def hand_over(folder: str | None) -> None:
    """Puts the program's folder first on the path, or else the current one."""
    if _current_folder is None:
        return
    sys.path.insert(0, folder or _current_folder)
    # A script starts with the modules up to site. Python loads those after it only for -m.
    count = _loaded_before.index("site") + 1 if folder and "site" in _loaded_before else None
    _forget_rivals(sys.path[0], _loaded_before[:count])


def forget_rivals_of_program() -> None:
    """The same for a child process, whose program has not started yet."""
    is_script = sys.argv[0] not in ("", "-", "-c", "-m")
    folder = os.path.dirname(os.path.realpath(sys.argv[0])) if is_script else os.getcwd()
    _forget_rivals(folder, ["sitecustomize"])


def _forget_rivals(folder: str, kept: list[str]) -> None:
    """Drops each module for which the folder has one of the same name."""
    for name in sys.modules.keys() - kept:
        top = name.partition(".")[0]
        if top in (__package__, "__main__", *sys.builtin_module_names):
            continue
        own = None if FrozenImporter.find_spec(top) else PathFinder.find_spec(top, [folder])
        if own is not None and own.has_location:  # A bare folder of that name is no rival.
            del sys.modules[name]
