"""Triton's compiler, run as far as LLVM IR and with no need of a GPU."""

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import torch
import triton
from triton._C.libtriton import ir
from triton.backends.compiler import GPUTarget
from triton.compiler.compiler import ASTSource, make_backend
from triton.runtime.jit import JITFunction, create_function_from_signature, mangle_type

from ..._guard.containers import tuple_like
from ..._guard.source import require_nvidia

_HOPPER = GPUTarget("cuda", 90, 32)
_FUSION = {"enable_fp_fusion": True}  # Triton warns if it is left unset.

Path = tuple[int, ...]  # The number of a parameter, and the indices into its tuples.


def compilable(kernel: Any) -> JITFunction:
    if isinstance(kernel, JITFunction):
        return kernel
    from . import interpreter

    return interpreter.twin(kernel)


def _backend_of(kernel: Any) -> Any:
    on_gpu = isinstance(kernel, JITFunction) and torch.cuda.is_available()
    return make_backend(triton.runtime.driver.active.get_current_target() if on_gpu else _HOPPER)


def _source_class(kernel: Any) -> Any:
    if not compilable(kernel).is_gluon():
        return ASTSource
    from triton.experimental.gluon._runtime import GluonASTSource

    return GluonASTSource


def _with_type(kinds: Any, path: Path, kind: Any) -> Any:
    if not path:
        return kind
    members = list(kinds)
    members[path[0]] = _with_type(members[path[0]], path[1:], kind)
    return tuple_like(kinds, members)


class Compilation(NamedTuple):
    """All that the compiler is told besides the kernel. It holds neither that nor any tensor."""

    signature: dict[str, Any]
    constants: dict[Path, Any]
    hints: dict[Path, Any]  # Such as that an integer is a multiple of 16.
    options: Mapping[str, Any]

    @classmethod
    def of_call(
        cls, kernel: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]
    ) -> "Compilation":
        """What Triton would compile for this call on a GPU."""
        function, backend = compilable(kernel), _backend_of(kernel)
        bind = create_function_from_signature(function.signature, function.params, backend)
        bound, kinds, options = bind(*args, **kwargs)
        _, signature, constants, hints = function._pack_args(
            backend, _FUSION, bound, kinds, options
        )
        return cls(signature, constants, hints, options)

    def generalised(self, paths: Iterable[Path]) -> "Compilation":
        """With the integers at these paths as parameters, and with loops left unpipelined."""
        names = list(self.signature)
        signature, constants = dict(self.signature), dict(self.constants)
        for path in paths:
            if path not in constants:  # It is a member of a tuple that is constant as a whole.
                _split_constant(signature, constants, path)
            number = constants.pop(path)
            kind = mangle_type(int(getattr(number, "value", number)))
            signature[names[path[0]]] = _with_type(signature[names[path[0]]], path[1:], kind)
        return Compilation(signature, constants, self.hints, {**self.options, "num_stages": 1})

    def _prepare(self, kernel: Any) -> tuple[Any, Any, Any]:
        backend = _backend_of(kernel)
        options = backend.parse_options({**_FUSION, **self.options})
        source = _source_class(kernel)(
            compilable(kernel), self.signature, self.constants, self.hints
        )
        return backend, options, source

    def triton_ir(self, kernel: Any) -> tuple[Any, Any]:
        """A module, and the context that it must not outlive."""
        backend, options, source = self._prepare(kernel)
        context = ir.context()
        ir.load_dialects(context)
        backend.load_dialects(context)
        scope: AbstractContextManager[None] = nullcontext()
        if not isinstance(kernel, JITFunction):
            from . import interpreter

            scope = interpreter.compiling()
        with scope:
            functions = backend.get_codegen_implementation(options)
            modules = backend.get_module_map()
            return source.make_ir(backend.target, options, functions, modules, context), context

    def llvm_ir(self, kernel: Any) -> str:
        backend, options, source = self._prepare(kernel)
        require_nvidia(backend.target.backend)
        stages: dict[str, Any] = {}
        backend.add_stages(stages, options, source.language)
        module, _context = self.triton_ir(kernel)
        metadata = {"target": backend.target, **vars(options)}
        for name in list(stages)[: list(stages).index("llir") + 1]:
            module = stages[name](module, metadata)
        return str(module)


def _split_constant(signature: dict[str, Any], constants: dict[Path, Any], path: Path) -> None:
    """Makes a constant of each member of the tuples on the way to this path."""
    name = list(signature)[path[0]]
    for length in range(1, len(path)):
        if (whole := constants.pop(path[:length], None)) is not None:
            kinds = tuple_like(whole, ["constexpr"] * len(whole))
            signature[name] = _with_type(signature[name], path[1:length], kinds)
            constants.update({(*path[:length], index): each for index, each in enumerate(whole)})
