"""A source of kernels, as the launcher sees it.

A source describes launches and runs them. It decides nothing. The native side asks each question
below once for a form or a specialisation, and remembers the answer.
"""

import functools
import itertools
import logging
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from types import MethodType
from typing import Any, NoReturn, TypeAlias

from .. import _core
from .._arrays.libraries import Library
from .._arrays.libraries.scratch import Scratch
from .._errors import Error, Finding, Refusal
from .._watch import state
from . import policy
from .call import Call, Describe, Formal
from .caller import callers_line
from .contract import Contract
from .resolve import Resolver

Args: TypeAlias = tuple[Any, ...]
Kwargs: TypeAlias = dict[str, Any]

_identities = itertools.count(1)


@functools.lru_cache(1024)
def _warn_once(message: str) -> None:
    logging.getLogger("strideguard").warning("%s", message)


def cause_of(error: Exception) -> str:
    """The last line of an error's text, which is where a compiler says what is wrong."""
    return _core.printable(str(error).strip().rpartition("\n")[2] or type(error).__name__)


class _OtherTarget(Error):
    """A kernel is compiled for a kind of GPU whose code the judge does not read."""


def require_nvidia(target: str) -> None:
    """Raises unless code for this target can be read. It is named as Triton names it."""
    if target != "cuda":
        kind = "AMD's GPUs (ROCm)" if target == "hip" else f"the target {target!r}"
        raise _OtherTarget(f"it is compiled for {kind}, and only code for NVIDIA's GPUs is read")


def warn_of_unreadable(kernel: str, consequence: str, error: Exception) -> str:
    """Logs that a kernel's code cannot be read, and returns the cause."""
    cause = cause_of(error)
    if isinstance(error, _OtherTarget):  # It holds for every kernel, so none is named.
        _warn_once(
            f"Inference cannot read any kernel here: {cause}. For each kernel, {consequence}."
        )
        return cause
    logging.getLogger("strideguard").warning(
        "The code of %s cannot be read, so %s. The cause: %s", kernel, consequence, cause
    )
    return cause


class Source(ABC):
    """It is handed its kernel at each call and never holds it, so that it keeps none alive.

    launch(kernel, run, args, kwargs, grid, block, may_copy, call_site) has the launcher decide, and
    returns what run(*args, grid=grid, warmup=False, **kwargs) gives. With no `run` it only reports.
    It returns NotImplemented if an argument is being traced. The origins of the arguments are read
    at `call_site`. That is a CallSite, or a frame or None to have the stack searched from there or
    from its top, or True for the site of the launch that this one is part of.

    Sources with one `identity` log a finding once between them.
    """

    library: Library
    is_torch = False  # Its copies are PyTorch's tensors.
    describe: Describe
    defined_at: state.Line | None = None
    none_is_safe: bool  # The kernel cannot use a tensor that is None.
    has_heuristics = False  # Functions see the tensors on their way to the kernel.
    has_hooks = False  # Functions see them that may also write them.
    _has_warned = False

    def __init__(
        self,
        name: str,
        formals: Sequence[Formal],
        contract: Contract,
        settings: policy.Settings,
        *,
        infers: bool = False,
        forecasts: bool = False,
        scalars: Iterable[str] = (),
        identity: int = 0,
    ) -> None:
        self.name, self.formals, self.own_settings = name, formals, settings
        self.identity = identity or next(_identities)
        self._rows: dict[int | None, _core.Row] = {}  # By the serial number of the code.
        self.resolver = Resolver(
            name,
            formals,
            contract,
            none_is_safe=self.none_is_safe,
            any_layout=infers,
            scalars=scalars,
        )
        self.signature = signature = _core.Signature(
            name,
            self.identity,
            names=tuple(each.name for each in formals),
            defaults=tuple(each.default for each in formals),
            is_constant={each.name: each.is_constant for each in formals},
            variadic=next((i for i, each in enumerate(formals) if each.is_variadic), None),
            describe=self.describe,
            is_torch=self.is_torch,
            infers=infers,
            forecasts=forecasts,
            has_tuples=self.resolver.has_tuples,
            shows_tensors=self.has_hooks or self.has_heuristics,
            has_hooks=self.has_hooks,
        )
        self.launch: Callable[..., Any] = MethodType(signature.launch, self)
        # The same for a launch that may be repaired, and has no block: (..., grid, frame).
        self.launch_from: Callable[..., Any] = MethodType(signature.launch_from, self)

    def findings(self, kernel: Any, args: Args, kwargs: Kwargs) -> list[Finding]:
        return _core.check(self.roles(kernel, args, kwargs), self.bind(args, kwargs).facts())

    def bind(self, args: Args, kwargs: Kwargs, describe: Describe | None = None) -> Call:
        call = Call(self.name, self.formals, args, kwargs, describe or self.describe)
        self.resolver.make_room(call)
        return call

    def contract_with_roles(self, kernel: Any, call: Call) -> _core.Contract:
        """It spares the look at the kernel's code if the user has given every role."""
        if_read = self.resolver.resolve(call, call.tensors())
        if_written = self.resolver.resolve(call)
        if all(
            a.role == b.role for a, b in zip(if_read.parameters, if_written.parameters, strict=True)
        ):
            return if_written
        return self.resolver.resolve(call, self.read_only(kernel, call))

    def code_of_ptx(self, ptx: str, symbol: str, call: Call, waivers: Sequence[str]) -> _core.Code:
        """For a kernel that has one parameter for each leaf of the call."""
        leaves = list(call.leaves())
        places = [(leaf.name, position) for position, leaf in enumerate(leaves)]
        pointers = [i for i, leaf in enumerate(leaves) if isinstance(leaf.stand_in, _core.View)]
        return _core.Code.of_ptx(ptx, symbol, places, pointers, self.trust(call, waivers))

    def trust(self, call: Call, waivers: Sequence[str]) -> list[_core.Trust]:
        return self.resolver.trust(call, [*waivers, *state.waivers_of(self.name)])

    def unjudged_row(self, reason: str) -> _core.Row:
        return state.row_of(self.name, self.defined_at, _core.printable(reason))

    def report_on(
        self,
        kernel: Any,
        args: Args,
        kwargs: Kwargs,
        grid: Any,
        block: Any = None,
        site: Any = None,
    ) -> _core.Tally | None:
        """Judges a launch that has been made. If it passes, the result can count others like it."""
        try:
            tally = self.launch(kernel, None, args, kwargs, grid, block, True, site)
        except Exception as error:  # It is no error of the program's.
            self.unjudged_row(f"its arguments cannot be read ({error})").count_unjudged()
            return None
        return tally if isinstance(tally, _core.Tally) else None

    # What each source has to say of its own kernels.

    @abstractmethod
    def read_only(self, kernel: Any, call: Call) -> frozenset[str]:
        """The tensors of this call that the kernel's own code proves it does not write."""

    @abstractmethod
    def rebuild(self, old: Any, new: Any) -> Any:
        """A value like `old`, for a new array, number or tuple."""

    @abstractmethod
    def device(self) -> int | Callable[[], int] | None:
        """Where it runs: always there, wherever a function says, or where its tensors are."""

    def identify(self, value: Any) -> int:
        """A number that is the same for two values only if the kernel compiles alike for both."""
        return 0

    # What the native side asks.

    def learn(self, args: Args, kwargs: Kwargs) -> tuple[_core.Contract, tuple[str, ...], Any]:
        call = self.bind(args, kwargs)
        contract = self.resolver.resolve(call)
        for warning in contract.warnings():
            _warn_once(warning)
        return contract, tuple(leaf.name for leaf in call.leaves()), self.device()

    def roles(self, kernel: Any, args: Args, kwargs: Kwargs, grid: Any = None) -> _core.Contract:
        return self.contract_with_roles(kernel, self.bind(args, kwargs))

    def rebuilt(self, args: Args, kwargs: Kwargs, changes: Kwargs) -> tuple[Args, Kwargs]:
        return self.bind(args, kwargs).with_changes(changes, self.rebuild)

    def with_room(self, args: Args, kwargs: Kwargs) -> Kwargs:
        call = Call(self.name, self.formals, args, kwargs, self.describe)
        return kwargs | self.resolver.make_room(call)

    def refuse(self, message: str, findings: list[Finding]) -> NoReturn:
        refusal = Refusal(message, findings)
        refusal.kernel, (refusal.filename, refusal.lineno) = self.name, callers_line()
        try:
            raise refusal
        finally:
            del refusal  # Or this frame and the error would hold each other, and the tensors.

    def goes_on_without(self, error: object) -> bool:
        """Whether a launch is made unchecked, now that its arguments cannot be described."""
        chosen = self.settings()[0] or _core.default_policy()
        if chosen == "warn" and not self._has_warned:
            self._has_warned = True
            reason = _core.printable(str(error))
            logging.getLogger("strideguard").warning(
                "%s is launched unchecked: %s", self.name, reason
            )
        if chosen in ("warn", "off") and _core.has_journal():
            self.unjudged_row(f"its arguments cannot be read ({error})").count_unjudged()
        return chosen in ("warn", "off")

    def settings(self) -> tuple[str | None, int | None]:
        return policy.current(self.own_settings)

    def caller(self) -> tuple[bytes, int]:
        filename, line = callers_line()
        return os.fsencode(filename), line

    def scratch(self, device: int) -> Scratch:
        return Scratch(self.library, device)

    def row(self, code: _core.Code | None) -> _core.Row:
        """Where the journal counts the launches of this code."""
        serial = None if code is None else code.serial
        if serial not in self._rows:
            self._rows[serial] = state.row_of(self.name, self.defined_at)
            if code is not None and code.blind_spot is not None:
                self._rows[serial].note(code.blind_spot)
        return self._rows[serial]
