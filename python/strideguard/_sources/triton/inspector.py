"""What becomes of a Triton launch that has no contract, once its IR has been judged."""

import dataclasses
import logging
import os
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, NamedTuple
from unittest import mock

from triton.runtime.jit import JITFunction

from ... import _core
from ..._core import Other, Parameter, Role
from ..._errors import Finding, Refusal
from ..._guard.call import Call
from ..._guard.guard import callers_line
from ..._watch import report as _report
from .judges import GeneralJudges, Unreadable, judge_of_compiled
from .layers import innermost
from .specialisation import compilable, members_of


class _Plan(NamedTuple):
    parameters: list[Parameter]
    clears_constants: bool
    obstacle: str


def _message(kernel: str, event: str, findings: list[Finding]) -> str:
    filename, line = callers_line()
    headline = f"{kernel}: {event} ({os.path.basename(filename)}:{line})"
    return f"{_core.printable(headline)}\n{_core.render(findings)}"


def _refusal(kernel: str, findings: list[Finding], **additions: str) -> Refusal:
    """The additions go to the fields of the first finding that a copy might have removed."""
    first = next((each for each in findings if each.repairable), None)
    if first is not None:
        longer = {field: getattr(first, field) + text for field, text in additions.items()}
        findings = [
            dataclasses.replace(each, **longer) if each is first else each for each in findings
        ]
    _report.count_refusal(kernel)
    refusal = Refusal(_message(kernel, "launch refused", findings), findings)
    refusal.kernel, (refusal.filename, refusal.lineno) = kernel, callers_line()
    return refusal


class RolesInDoubt(Exception):
    """A tensor that overlaps itself or another may be written, so the guard must look closer."""


class NeedsRepair(Exception):
    """It takes a plan out through the autotuners and heuristics, to the guard."""

    def __init__(self, kernel: str, findings: list[Finding], plan: _Plan) -> None:
        self._kernel, self._findings, self._plan = kernel, findings, plan

    def refusal(self, obstacle: str) -> Refusal:
        words = f' sg.policy("copy") cannot repair it: {obstacle}.'
        return _refusal(self._kernel, self._findings, message=words)

    def amended(self, contract: _core.Contract, call: Call) -> _core.Contract:
        """One under which the launcher makes the planned copies."""
        planned = {each.name: each for each in self._plan.parameters}

        def amend(parameter: Parameter, fact: object) -> Parameter:
            new = planned.get(parameter.name)
            if parameter.is_tensor and new is not None and new.is_tensor:
                return new.replace(role=parameter.role)
            if parameter.role != Role.UNDECLARED or fact is Other.OMITTED:
                return parameter
            if new is not None:
                return new
            return parameter.replace(role=Role.SCALAR) if self._plan.clears_constants else parameter

        parameters = list(map(amend, contract.parameters, call.facts()))
        return _core.Contract(contract.kernel, parameters, 0)


class Inspector(dict[Any, _core.Judge | Unreadable]):
    """The judges of one kernel, by the code that Triton compiled of it.

    With no `policy` it only reports.
    """

    def __init__(
        self, kernel: Any, waived: Sequence[str], policy: Callable[[], str] | None
    ) -> None:
        self._kernel = kernel
        self._name: str = kernel.fn.__name__
        self._waived = waived
        self._policy = policy
        self._general = GeneralJudges(kernel)
        self._logged: set[object] = set()

    def inspect(self, compiled: Any, named: dict[str, Any], grid: Any) -> None:
        """Of a launch that is new, or flagged. It raises if the launch must not go on as it is."""
        judge = self._judge(compiled, named)
        record = None if _report.active is None else _report.active.record_of(self._kernel.fn)
        try:
            rulings, memo = ([], {}) if isinstance(judge, Unreadable) else judge.rule(named, grid)
        except Exception as error:  # Triton will have more to say of an argument that is so odd.
            judge = Unreadable(f"its launch cannot be read: {_core.printable(str(error))}")
        if isinstance(judge, Unreadable):
            self._log_once(
                logging.DEBUG, judge, lambda: f"{self._name} is undecided: {judge.reason}"
            )
            if record is not None:
                record.add_unreadable(judge.reason, callers_line())
            return

        errors = [
            each for _, _, each, _ in rulings if each is not None and each.severity == "error"
        ]
        waived = [each.argument for each in errors if self._is_waived(each.argument)]
        if record is not None:
            record.add(judge, rulings, waived, callers_line())
            if self._policy is None:
                record.add_errors(judge.other_errors(named, grid), callers_line())
        errors = [each for each in errors if each.argument not in waived]
        if not errors or self._policy is None:
            judge.settle(named, grid)
            return

        policy = self._policy()
        if policy == "refuse":
            raise _refusal(self._name, errors, fix=', or try sg.policy("copy")')
        if policy == "warn":
            causes = tuple((each.argument, each.rule, each.cause) for each in errors)
            self._log_once(
                logging.WARNING,
                causes,
                lambda: _message(self._name, "launched against its contract", errors),
            )
        if policy == "copy":
            if "plan" not in memo:
                memo["plan"] = self._plan(judge, named, grid, waived)
            need = NeedsRepair(self._name, errors, memo["plan"])
            raise need.refusal(memo["plan"].obstacle) if memo["plan"].obstacle else need

    def doubt_roles(self) -> None:
        raise RolesInDoubt

    def _judge(self, compiled: Any, named: dict[str, Any]) -> _core.Judge | Unreadable:
        if not hasattr(compiled, "asm"):
            return self._general.of(named)
        if compiled not in self:
            self[compiled] = judge_of_compiled(compiled, named)
        return self[compiled]

    def _is_waived(self, label: str) -> bool:
        patterns = [
            *self._waived,
            *(_report.active.waivers_of(self._name) if _report.active else ()),
        ]
        return any(
            fnmatchcase(name, each)
            for each in patterns
            for name in (label, label.partition(".")[0])
        )

    def _plan(
        self, judge: _core.Judge, named: dict[str, Any], grid: Any, waived: list[str]
    ) -> _Plan:
        plan = _Plan(*judge.plan(named, grid, waived))
        variables = tuple(
            named.get(each.name)
            for each in compilable(self._kernel).params
            if not each.is_constexpr
        )
        has_ones = any(
            type(each) is int and each == 1 for _, _, each in members_of("", (), variables)
        )
        # The code at hand may lack a stride for being 1, or count on one that 16 divides.
        if plan.obstacle or (has_ones and not plan.clears_constants):
            general = self._general.of(named)
            if not isinstance(general, Unreadable):
                other = _Plan(*general.plan(named, grid, waived))
                return plan if other.obstacle else other
        return plan

    def _log_once(self, level: int, key: object, message: Callable[[], str]) -> None:
        if key not in self._logged:
            self._logged.add(key)
            logging.getLogger("strideguard").log(level, "%s", message())

    def interpret(self, run: Callable[..., Any], /, *args: Any, grid: Any, **kwargs: Any) -> Any:
        """In place of the interpreter's run(), which compiles nothing and so has no IR."""
        formals = compilable(self._kernel).params
        named = {each.name: each.default for each in formals if each.has_default}
        named |= {each.name: value for each, value in zip(formals, args, strict=False)} | kwargs
        if all(each.name in named for each in formals):
            self.inspect(None, named, grid(named))
        return run(*args, grid=grid, **kwargs)


def run_judged(
    kernel: Any, judges: object, grid: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """`judges` is an Inspector, or None, or another object to mark the launch as guarded."""
    inner = innermost(kernel)
    if not isinstance(judges, Inspector) or isinstance(inner, JITFunction):
        marked = grid if judges is None else _core.JudgedGrid(grid, judges)
        return kernel.run(*args, grid=marked, warmup=False, **kwargs)
    with mock.patch.object(inner, "run", partial(judges.interpret, inner.run)):
        return kernel.run(*args, grid=_core.JudgedGrid(grid, object()), warmup=False, **kwargs)
