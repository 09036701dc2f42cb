"""The code of a Triton kernel, for the judge: its LLVM IR, and where each parameter comes from."""

import copy
import re
import weakref
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from triton.runtime import driver

from ... import _core, _slower
from ..._core import Trust, View
from ..._guard.call import Call, Node, TensorDescriptor, members_of
from ..._guard.source import require_nvidia
from .compiler import Compilation, Path
from .handles import unguarded

_SCRATCH_POINTERS = 2


def compile_for(
    kernel: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any], kind: Any = None
) -> Any:
    """The compiled kernel that this call would run. Triton keeps it for the launch."""
    if kernel.pre_run_hooks:  # They are to run once, with the launch.
        # The kernel works these out at its first launch, and a copy would keep them to itself.
        _ = kernel.cache_key, kernel.device_caches[driver.active.get_current_device()]
        kernel = copy.copy(kernel)
        kernel.pre_run_hooks = []
    compiled = (kind or type(kernel)).run(kernel, *args, grid=None, warmup=True, **kwargs)
    return unguarded(compiled.result() if hasattr(type(compiled), "result") else compiled)


def _paths(node: Node, path: Path) -> Iterator[tuple[Path, Node]]:
    """Triton's path to each leaf. The leaves of a descriptor all have the descriptor's."""
    if node.members is None or isinstance(node.stand_in, TensorDescriptor):
        yield from ((path, leaf) for leaf in node.leaves())
    else:
        for index, member in enumerate(node.members):
            yield from _paths(member, (*path, index))


class CodeReader:
    """Reads the code for calls of one form. It holds neither the kernel nor the call's tensors."""

    def __init__(self, kernel: Any, call: Call, trust: list[Trust]) -> None:
        self._kernel, self._trust = weakref.ref(kernel), trust
        leaves = [each for index, node in enumerate(call.nodes) for each in _paths(node, (index,))]
        self._paths = [path for path, _ in leaves]
        self._names = [leaf.name for _, leaf in leaves]
        self._tensors = [i for i, (_, leaf) in enumerate(leaves) if isinstance(leaf.stand_in, View)]

    def of_compiled(self, compiled: Any, options: Mapping[str, Any]) -> _core.Code:
        require_nvidia(compiled.metadata.target.backend)
        source = compiled.src
        compilation = Compilation(source.signature, source.constants, source.attrs, options)
        if "llir" in compiled.asm:
            return self._with_general(compilation, compiled.asm["llir"])
        _slower.note("This Triton keeps no LLVM IR", "each kernel is compiled twice")
        return self.of(compilation)

    def of(self, compilation: Compilation) -> _core.Code:
        return self._with_general(compilation, compilation.llvm_ir(self._kernel()))

    def unreadable(self, reason: str) -> _core.Code:
        places = [(self._names[position], position) for position in self._tensors]
        return _core.Code.unreadable(reason, places, self._trust)

    def _with_general(self, compilation: Compilation, llvm_ir: str) -> _core.Code:
        known: dict[tuple[int, ...], _core.Code | None] = {}

        def general(positions: Sequence[int]) -> _core.Code | None:
            key = tuple(positions)
            if key not in known:
                try:
                    other = compilation.generalised(self._paths[each] for each in key)
                    known[key] = self._read(other, other.llvm_ir(self._kernel()))
                except Exception:  # The kernel needs one of them as a constant.
                    known[key] = None
            return known[key]

        code = self._read(compilation, llvm_ir)
        code.general = general  # type: ignore[assignment]  # The stub leaves out None.
        return code

    def _read(self, compilation: Compilation, llvm_ir: str) -> _core.Code:
        blocks = compilation.options.get("num_ctas") or 1
        return _core.Code(llvm_ir, list(self._places(compilation, llvm_ir)), self._trust, blocks)

    def _places(self, compilation: Compilation, llvm_ir: str) -> Iterator[tuple[str, int | None]]:
        """The name of each parameter of the IR, and the position of the argument that it is."""
        given = [
            (self._paths.index(path), kind)
            for index, kinds in enumerate(compilation.signature.values())
            for _, path, kind in members_of("", (index,), kinds)
            if kind != "constexpr"
        ]
        ranks = [_rank_of(kind) for _, kind in given if kind.startswith("tensordesc")]
        # A descriptor comes with its sizes and strides. Below sm_90 it is a pointer, those once
        # more, and some flags, whose number depends on Triton's version.
        more = _parameter_count(llvm_ir) - len(given) - 2 * sum(ranks) if ranks else 0
        flags = (more - 2 * sum(ranks)) // len(ranks) if more else 0
        for position, kind in given:
            if kind.startswith("tensordesc"):
                count = 1 + (4 if more else 2) * _rank_of(kind) + flags
                yield from [(self._names[position], None)] * count
            else:
                yield self._names[position], position


def _rank_of(descriptor: str) -> int:
    """Of a type such as "tensordesc<fp16[16, 32]>"."""
    return descriptor[: descriptor.index("]")].count(",") + 1


def _parameter_count(llvm_ir: str) -> int:
    line = next(each for each in llvm_ir.splitlines() if re.match("define .*ptx_kernel", each))
    return line.count(" %") - _SCRATCH_POINTERS
