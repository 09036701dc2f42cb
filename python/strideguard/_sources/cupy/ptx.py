"""The PTX of a RawKernel. CuPy keeps only machine code, so its source is compiled once more."""

from typing import Any

from ..._guard.source import require_nvidia


def compile_to_ptx(kernel: Any, architecture: str) -> str:
    """The module that has the kernel. `architecture` is such as "90"."""
    from cupy.cuda import runtime

    require_nvidia("hip" if runtime.is_hip else "cuda")

    from cupy._core.core import assemble_cupy_compiler_options
    from cupy.cuda.compiler import _NVRTCProgram

    options = (
        *assemble_cupy_compiler_options(tuple(kernel.options)),
        *("--device-as-default-execution-space", "-ftz=true", "-lineinfo"),
        f"-arch=compute_{architecture}",
    )
    instances = kernel.__getstate__()["name_expressions"] or ()
    ptx, _ = _NVRTCProgram(kernel.code, "kernel.cu", name_expressions=instances).compile(options)
    text: str = ptx.rstrip(b"\0").decode()
    return text
