"""Starts the stride-audit that is inside the package.

This module lies beside the package, since importing that would take longer than a small audit.
"""

import os
import signal
import sys


def main() -> None:
    for each in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and exec would keep that.
        signal.signal(each, signal.SIG_DFL)
    os.execv(os.path.join(os.path.dirname(__file__), "strideguard/bin/stride-audit"), sys.argv)
