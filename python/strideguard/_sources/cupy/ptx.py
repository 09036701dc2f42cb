"""The PTX of a RawKernel. CuPy keeps only machine code, so its source is compiled once more."""

from typing import Any


def compile_to_ptx(kernel: Any, architecture: str) -> tuple[str, str]:
    """A module, and the kernel's symbol in it. `architecture` is such as "90"."""
    from cupy._core.core import assemble_cupy_compiler_options
    from cupy.cuda.compiler import _NVRTCProgram

    options = (
        *assemble_cupy_compiler_options(tuple(kernel.options)),
        *("--device-as-default-execution-space", "-ftz=true", "-lineinfo"),
        f"-arch=compute_{architecture}",
    )
    program = _NVRTCProgram(kernel.code, "kernel.cu", name_expressions=[kernel.name])
    ptx, symbols = program.compile(options)
    return ptx.rstrip(b"\0").decode(), symbols[kernel.name]
