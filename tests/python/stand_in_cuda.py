"""Puts Triton's real launchers on top of stand_in_cuda.cpp, so that launches end in a driver's API.

Unlike stand_in.py, this runs no kernel. It shows just what a GPU would have been given.
"""

import ctypes
import functools
import os
import re
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import triton
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia import driver as nvidia

_WORDS, _PARAMETERS = ctypes.POINTER(ctypes.c_uint64), ctypes.POINTER(ctypes.c_void_p)
_Listener = ctypes.CFUNCTYPE(ctypes.c_int, _WORDS, ctypes.c_size_t, _PARAMETERS)


@functools.cache
def _built():
    """The folder of the library, and the library, which stays loaded under the driver's name."""
    folder = tempfile.TemporaryDirectory()
    library = Path(folder.name, "libcuda.so.1")
    source, headers = Path(__file__).with_suffix(".cpp"), nvidia.include_dirs[0]
    options = ["-std=c++20", "-shared", "-fPIC", f"-I{headers}", "-Wl,-soname,libcuda.so.1"]
    subprocess.run([os.environ.get("CXX", "c++"), *options, source, "-o", library], check=True)
    return folder, ctypes.CDLL(library)


def _parameter_bytes(ptx):
    """The size of each of a kernel's parameters, by which a driver reads them."""
    declared = re.search(r"\.entry \w+\((.*?)\)", ptx, re.DOTALL)[1]
    found = re.findall(r"\.param .*?\.[a-z](\d+)\b[^,\[]*(?:\[(\d+)\])?", declared)
    return [int(bits) // 8 * int(count or 1) for bits, count in found]


class StandInCuda:
    """note(...) is called with all that the driver is given for each launch."""

    def __init__(self, note):
        self.status = 0  # The CUresult of a launch.
        self._note, self._loaded = note, {}

    @contextmanager
    def active(self):
        folder, library = _built()
        listener = _Listener(self._launch)
        with ExitStack() as undo:
            undo.enter_context(mock.patch.dict(os.environ, TRITON_LIBCUDA_PATH=folder.name))
            # Triton's modules name more functions than they call here.
            undo.callback(sys.setdlopenflags, sys.getdlopenflags())
            sys.setdlopenflags(os.RTLD_LAZY)
            undo.callback(triton.runtime.driver.set_active, triton.runtime.driver.active)
            triton.runtime.driver.set_active(
                SimpleNamespace(
                    utils=nvidia.CudaUtils(),
                    launcher_cls=nvidia.CudaLauncher,
                    get_current_device=lambda: 0,
                    get_current_stream=lambda _: 0,
                    get_current_target=lambda: GPUTarget("cuda", 90, 32),
                )
            )
            loads = triton.knobs.runtime.kernel_load_end_hook
            loads.add(self._load)
            undo.callback(loads.remove, self._load)
            library.stand_in_listen(listener)
            undo.callback(library.stand_in_listen, None)
            yield self

    @contextmanager
    def out_of_reach(self, tensor):
        hide = _built()[1].stand_in_hide
        hide(ctypes.c_uint64(tensor.data_ptr()))
        try:
            yield
        finally:
            hide(ctypes.c_uint64(0))

    def _load(self, _module, function, name, files, digest):
        self._loaded[function] = digest, _parameter_bytes(Path(files[f"{name}.ptx"]).read_text())

    def _launch(self, words, count, parameters):
        *config, function = words[:9]
        digest, sizes = self._loaded[function]
        values = [ctypes.string_at(parameters[i], size) for i, size in enumerate(sizes)]
        self._note("launch", digest, config, words[9:count], values)
        return self.status
