"""How a worker finds a function that the program has: by its module, its library or its name."""

import functools
import importlib
import importlib.util
import sys
from typing import Any, NamedTuple

import torch


class Reference(NamedTuple):
    """What to load, and then the attributes that lead from the last of it to the function."""

    loads: tuple[tuple[str | None, str | None], ...]  # A module's name, its file, or both.
    path: str

    def resolve(self) -> Any:
        loaded = [_load(*each) for each in self.loads]
        return functools.reduce(getattr, self.path.split("."), loaded[-1])


def _load(name: str | None, file: str | None) -> Any:
    if name is None:
        return torch.ops.load_library(file)
    try:
        return importlib.import_module(name)
    except ImportError:
        spec = importlib.util.spec_from_file_location(name, file) if file else None
        if spec is None or spec.loader is None:
            raise
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def in_module(name: str, path: str) -> Reference | None:
    """The program's own script cannot be imported again."""
    if name == "__main__" or "<" in path:
        return None
    return Reference(((name, getattr(sys.modules.get(name), "__file__", None)),), path)
