"""The code of a Triton kernel, for the judge: its LLVM IR, and where each parameter comes from."""

import copy
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from triton.runtime import driver

from ... import _core, _slower
from ..._errors import Error
from ..._guard.call import Call, members_of
from .specialisation import Specialisation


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
    return compiled.result() if hasattr(type(compiled), "result") else compiled


def _labels(signature: Mapping[str, Any], named: Mapping[str, Any]) -> Iterator[tuple[str, bool]]:
    """Each parameter of the IR, and whether it is the argument of that name as it was given."""
    for name, kinds in signature.items():
        if kinds == "constexpr":
            continue
        members = zip(members_of(name, (), named[name]), members_of(name, (), kinds), strict=True)
        for (label, _, value), (_, _, kind) in members:
            if kind.startswith("tensordesc"):
                # The descriptor, its sizes and its strides.
                yield from [(label, False)] * (1 + 2 * len(value.block_shape))
            elif kind != "constexpr":
                yield label, True


def _reader(compiled_for: Any, call: Call, waivers: Sequence[str]) -> "partial[_core.Code]":
    """What makes a Code of IR that has this signature and these constants."""
    positions = {leaf.name: index for index, leaf in enumerate(call.leaves())}
    labels = _labels(compiled_for.signature, call.given())
    constants = members_of("", (), tuple(compiled_for.constants.values()))
    values = (getattr(each, "value", each) for _, _, each in constants)
    return partial(
        _core.Code,
        places=[(label, positions.get(label) if is_given else None) for label, is_given in labels],
        arguments=len(positions),
        constants=[each for each in values if type(each) is int and abs(each) < 2**63],
        waivers=waivers,
    )


def _unless_it_fails(compile_now: Callable[[], _core.Code]) -> _core.Code | None:
    with suppress(Exception):
        return compile_now()
    return None


class Codes:
    """Reads the code of one kernel's calls.

    General code is compiled with no assumption about any integer or address, and only to be judged.
    It stands in for an interpreted kernel, and shows strides that were compiled in for being 1.
    """

    def __init__(self, waivers: Sequence[str]) -> None:
        self._waivers = waivers
        self._general: dict[object, _core.Code] = {}

    def of_compiled(self, kernel: Any, compiled: Any, call: Call) -> _core.Code:
        if compiled.metadata.num_ctas != 1:
            raise Error("each of its programs spans several blocks")
        if "llir" not in compiled.asm:
            _slower.note("This Triton keeps no LLVM IR", "each kernel is compiled twice")
            return self.general(kernel, call)()
        code = _reader(compiled.src, call, self._waivers)(compiled.asm["llir"])
        named = call.given()
        variables = tuple(named[each.name] for each in kernel.params if not each.is_constexpr)
        members = (each for *_, each in members_of("", (), variables))
        code.has_folded_ones = any(type(each) is int and each == 1 for each in members)
        with suppress(Exception):  # The code that runs is enough for a verdict.
            general = partial(_unless_it_fails, self.general(kernel, call))
            code.general = general  # type: ignore[assignment]  # The stub leaves out None.
        return code

    def general(self, kernel: Any, call: Call) -> Callable[[], _core.Code]:
        """A function that compiles it. That holds neither the kernel nor the call's tensors."""
        known, owner = self._general, weakref.ref(kernel)
        types = Specialisation(kernel, call.given())
        read, key = (
            _reader(types, call, self._waivers),
            (types.key(), *(leaf.name for leaf in call.leaves())),
        )

        def compile_now() -> _core.Code:
            if key not in known:
                known[key] = read(types.llvm_ir(owner()))
            return known[key]

        return compile_now
