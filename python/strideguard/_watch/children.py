"""Carries the watch over to a program's child processes.

A forked child simply keeps the journal and the hooks. A child that starts a new Python finds
site/sitecustomize.py on its path, and that reads an environment variable which names the journal.

A *family* is a process with its children. Under pytest-xdist each worker has its own, so that a
test is not failed for the launches of another worker's test.
"""

import json
import os
import uuid
from typing import Any

from .. import _core
from . import state

VARIABLE = "STRIDEGUARD_WATCH"
_SITE = os.path.join(os.path.dirname(__file__), "site")

_journal: dict[str, str] = {}  # Its path and its name.
_file: int | None = None  # Only in the process that made it.
family = ""


def create_journal() -> None:
    """It is a file with no name on any disk, so that nothing is left behind after a crash."""
    global _file
    name = f"strideguard-{uuid.uuid4().hex}"
    _file = _core.create_journal_file(name)
    _core.open_journal(_file)
    _journal.update(path=f"/proc/{os.getpid()}/fd/{_file}", name=name)


def join_journal(inherited: dict[str, Any]) -> None:
    """If the first process has ended, this one starts a journal of its own, to print findings."""
    global family
    _core.set_family(family := inherited["family"])
    try:
        # Another process may have taken the first one's number.
        if inherited["name"] not in os.readlink(inherited["path"]):
            raise FileNotFoundError
        with open(inherited["path"], "r+b") as file:
            _core.open_journal(file.fileno())
    except OSError:
        create_journal()
    else:
        _journal.update(path=inherited["path"], name=inherited["name"])


def owns_journal() -> bool:
    return _file is not None


def start_family() -> None:
    global family
    _core.set_family(family := uuid.uuid4().hex)


def pass_on(policy: str | None) -> None:
    os.environ[VARIABLE] = json.dumps(
        {
            **_journal,
            "family": family,
            "policy": policy,
            "waivers": state.waivers,
            "modes": state.modes,
        }
    )
    path = os.environ.get("PYTHONPATH")
    if _SITE not in (path or "").split(os.pathsep):
        os.environ["PYTHONPATH"] = f"{_SITE}{os.pathsep}{path}" if path else _SITE


def late_events() -> bytes:
    """What children that cannot import strideguard have added past the journal's end."""
    try:
        if _file is None or _journal["name"] not in os.readlink(_journal["path"]):
            return b""
        return os.pread(_file, 1 << 20, _core.JOURNAL_BYTES)
    except OSError:  # The program has closed it.
        return b""
