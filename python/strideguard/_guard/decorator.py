"""guard() and check(), which choose by the kind of kernel."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar, overload

from .. import _core
from .._arrays.libraries import describe
from .._errors import Finding
from .call import Call, Formal
from .contract import Contract, ContractLike, Declared, as_contract
from .declare import Declaration
from .guard import Guard
from .policy import Settings, follow_backward_passes
from .resolve import Resolver

Kernel = TypeVar("Kernel")
Keyword: TypeAlias = "Declared | str | int | Sequence[str] | None"


@overload
def guard(
    contract: ContractLike | None = None, /, **keywords: Keyword
) -> Callable[[Kernel], Kernel]: ...
@overload
def guard(
    kernel: Kernel, contract: ContractLike | None = None, /, **keywords: Keyword
) -> Kernel: ...
def guard(first: Any = None, contract: Any = None, /, **keywords: Any) -> Any:
    """Checks each launch of a kernel of Triton, CuPy or Numba, and refuses or repairs it.

    It does the same for each call of a function, an autograd.Function or a custom operator.

        @sg.guard                         # what the kernel needs is read from its code
        @sg.guard(x=sg.in_(layout="rows"), pitch=sg.stride_of("x", -2), policy="copy")
        @sg.guard("rms_norm.json")

    Keywords declare parameters by name, and add to a contract. Two more, `policy` and
    `max_copy_bytes`, beat those of an sg.policy() block. Declarations add to what is inferred,
    and `waive` names the tensors whose findings are to be let through.
    """
    is_contract = first is None or isinstance(first, Contract | Mapping | str | os.PathLike)
    if is_contract and contract is not None:
        raise TypeError("guard() takes one contract")
    given = first if is_contract else contract
    # A kernel may have a parameter of either name, which a declaration would be about.
    settings = Settings(
        *(
            None if isinstance(keywords.get(key), Declaration | tuple) else keywords.pop(key, None)
            for key in Settings._fields
        )
    )
    settings.require_valid()
    waived = _take_waivers(keywords)
    from_contract = {} if given is None else as_contract(given).declarations
    declared = Contract(**{**from_contract, **keywords})

    def decorate(kernel: Any) -> Any:
        return _make_guard(kernel, declared, settings, waived)

    return decorate if is_contract else decorate(first)


def _take_waivers(keywords: dict[str, Any]) -> tuple[str, ...]:
    given = keywords.get("waive")
    names = [given] if isinstance(given, str) else given
    if not isinstance(names, list | tuple | set) or not all(
        isinstance(each, str) for each in names
    ):
        return ()
    del keywords["waive"]
    return tuple(names)


def _make_guard(
    kernel: Any, contract: Contract, settings: Settings, waived: tuple[str, ...]
) -> Any:
    if isinstance(kernel, Guard):
        raise TypeError("the kernel is guarded already; give one sg.guard every declaration")
    follow_backward_passes()
    packages = {base.__module__.partition(".")[0] for base in type(kernel).__mro__}
    if "triton" in packages and hasattr(kernel, "run"):
        from .._sources.triton.guard import TritonGuard
        from .._sources.triton.source import TritonSource

        return TritonGuard(kernel, TritonSource(kernel, contract, settings, waived))
    if "cupy" in packages and callable(kernel) and hasattr(kernel, "code"):
        from .._sources.cupy.guard import RawKernelGuard, RawKernelSource

        return RawKernelGuard(kernel, RawKernelSource.of(kernel, contract, settings), waived)
    if "numba" in packages and hasattr(kernel, "forall"):
        from .._sources.numba.guard import NumbaGuard

        if contract.declarations:
            raise TypeError(
                "Numba compiles for each array's layout, so there is nothing to declare"
            )
        return NumbaGuard(kernel, settings, waived)
    if callable(kernel) or isinstance(kernel, classmethod):
        from .._functions.kinds import Options, guard_function

        return guard_function(kernel, Options(contract, settings, waived))
    raise TypeError(
        "sg.guard takes a function, or a kernel of Triton, CuPy or Numba, "
        f"not {type(kernel).__name__}"
    )


def check(contract: ContractLike | Any, /, *args: Any, **kwargs: Any) -> list[Finding]:
    """Every way in which the arguments break a contract, or a guarded kernel's, and any notes.

    Nothing is launched or refused. Scalars, strides and sizes may be left out.
    """
    if isinstance(contract, Guard):
        return contract._findings(args, kwargs)
    if callable(contract) and (source := getattr(contract, "_strideguard", None)):
        return list(source.findings(contract, args, kwargs))
    contract = as_contract(contract)
    kernel, names = _core.printable(contract.kernel), list(contract.declarations)
    for name in kwargs.keys() - names:
        raise TypeError(f"{kernel} has no parameter {name!r}{_core.did_you_mean(name, names)}")
    formals = [Formal(name) for name in names]
    resolver = Resolver(kernel, formals, contract, none_is_safe=False)
    call = Call(kernel, formals, args, kwargs, describe)
    resolver.make_room(call)
    return _core.check(resolver.resolve(call), call.facts())
