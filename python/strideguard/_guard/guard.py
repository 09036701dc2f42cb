"""What sg.guard returns."""

import itertools
from typing import Any
from weakref import WeakValueDictionary

from .._errors import Finding
from .source import Args, Kwargs, Source

# Dynamo can take a string for a constant, and not a guard.
guards_by_key: "WeakValueDictionary[str, Guard]" = WeakValueDictionary()
_keys = itertools.count()


class Guard:
    """A kernel whose launches are checked. Its public attributes are the kernel's."""

    def __init__(self, kernel: Any, source: Source) -> None:
        self._kernel, self._source = kernel, source
        self._key = str(next(_keys))
        guards_by_key[self._key] = self

    def _findings(self, args: Args, kwargs: Kwargs) -> list[Finding]:
        return self._source.findings(self._kernel, args, kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_kernel"), name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_"):
            super().__setattr__(name, value)
        else:
            setattr(self._kernel, name, value)

    def __repr__(self) -> str:
        return f"<guarded kernel {self._source.name}>"

    def __deepcopy__(self, memo: object) -> "Guard":
        """As for a function, so that a module that holds one can be copied."""
        return self
