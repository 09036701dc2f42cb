"""A stand-in for Triton's CUDA driver, so that the compiled path can be tested with no GPU.

Triton compiles each kernel for an H100 and takes its real launch path, on CPU tensors. Where the
GPU would run the kernel, Triton's interpreter runs its source on the same arguments.
"""

from contextlib import ExitStack
from types import SimpleNamespace
from unittest import mock

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

_H100 = GPUTarget("cuda", 90, 32)


def _interpreted(function):
    from triton.runtime.interpreter import InterpretedFunction

    return InterpretedFunction(function.fn)


def _interpret(function, grid, arguments):
    with ExitStack() as undo:
        call = lambda helper, *args, **kwargs: _interpreted(helper)(*args, **kwargs)  # noqa: E731
        undo.enter_context(mock.patch.object(triton.JITFunction, "__call__", call))
        # The interpreter leaves its own builtins behind when a kernel calls a helper.
        for owner in (tl, tl.core, tl.math, tl.tensor, tl.core.tensor_descriptor_base, tl.dtype):
            undo.callback(_restore, owner, dict(vars(owner)))
        from triton.runtime.interpreter import GridExecutor

        kernel = _interpreted(function)
        GridExecutor(kernel.rewrite(), kernel.arg_names, grid, [])(*arguments)


def _restore(owner, before):
    for name, value in list(vars(owner).items()):
        if name not in before:
            delattr(owner, name)
        elif value is not before[name]:
            setattr(owner, name, before[name])


def _launcher(source, _metadata):
    def launch(x, y, z, _stream, _function, _packed, _about, _enter, _exit, *arguments):
        _interpret(source.fn, (x, y, z), arguments)

    return launch


def install(target=_H100):
    utils = SimpleNamespace(
        load_binary=lambda *_: (object(), object(), 0, 0, 1024),
        unload_module=lambda _: None,
        get_device_properties=lambda _: {"max_shared_mem": 227 << 10},
    )
    triton.runtime.driver.set_active(
        SimpleNamespace(
            utils=utils,
            launcher_cls=_launcher,
            get_current_device=lambda: 0,
            get_current_stream=lambda _: 0,
            get_current_target=lambda: target,
        )
    )
