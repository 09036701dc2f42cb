"""The libraries that are surveyed by call. To add one, add a module here.

A module has `WORKLOADS`, a dict of `Workload` by name. A name is that of the library's function,
with a note after a colon if the function is called in several ways. The slowest to compile come
first, so that no process starts a long one when the others are ending.

If the library keeps compiled kernels and launches them directly, the module also has
`forget_kernels()`, which makes it go through Triton's launcher again.
"""

import pkgutil

NAMES = [each.name for each in pkgutil.iter_modules(__path__)]
OF_TRITON = [each for each in NAMES if each not in ("extension", "torchaudio", "torchvision")]
