#!python
"""Starts the stride-audit that is inside the package, wherever pip has put that."""

import importlib.util
import os
import signal
import sys

package = importlib.util.find_spec("strideguard")
if package is None or package.origin is None:
    sys.exit("stride-audit: the package strideguard is not on Python's path")
for each in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and exec would keep that.
    signal.signal(each, signal.SIG_DFL)
os.execv(os.path.join(os.path.dirname(package.origin), "bin", "stride-audit"), sys.argv)
