"""Python runs this as it starts, in each child of a program that python -m strideguard watches.

The child may be another Python, and an older one, so this file keeps to what any of them has.
"""

import os
import sys


def _runs_strideguard() -> bool:
    """Such a child has a report of its own."""
    words = getattr(sys, "orig_argv", [])[: -len(sys.argv) + 1 or None]
    return sys.argv[:1] == ["-m"] and words[-1:] in (["strideguard"], ["-mstrideguard"])


def _watch() -> None:
    import json

    inherited = json.loads(os.environ["STRIDEGUARD_WATCH"])
    try:
        from strideguard._watch.start import start_in_child
    except (ImportError, SyntaxError):
        reason = "a child process ran this Python, which cannot import strideguard"
        event = {"event": "unwatched", "name": sys.executable, "reason": reason}
        # The first process may have ended, and another may have its number.
        if inherited["name"] in os.path.realpath(inherited["path"]):
            with open(inherited["path"], "a") as journal:
                journal.write("\n" + json.dumps(event) + "\n")
    else:
        start_in_child(inherited)


def _run_the_usual_one() -> None:
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


sys.path[:] = [each for each in sys.path if each != os.path.dirname(__file__)]
try:
    _run_the_usual_one()
finally:
    if "STRIDEGUARD_WATCH" in os.environ and not _runs_strideguard():
        _watch()
