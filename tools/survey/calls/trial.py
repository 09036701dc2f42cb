"""Calls one function in every layout and under every policy, and holds each call to the truth.

The truth is what the unguarded call leaves when the same values are contiguous.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import strideguard as sg
import torch
from strideguard._watch import journal

from . import compare, launches, layouts
from .layouts import DENSE, Placed
from .records import Run
from .workload import Workload

POLICIES = ("off", "refuse", "copy")


def _repairs() -> int:
    return sum(each.launches for each in sg.stats().values())


def _ended_by(error: BaseException) -> Run:
    """A library may raise its own error from a refusal, so the causes are searched too."""
    cause: BaseException | None = error
    while cause is not None and not isinstance(cause, sg.Refusal):
        cause = cause.__cause__ or cause.__context__
    if cause is None:
        return {"outcome": "error", "message": f"{type(error).__name__}: {error}"}
    return {
        "outcome": "refused",
        "message": str(cause),
        "kernel": cause.kernel,
        "findings": [
            f"{each.argument} {each.subject}: {each.rule}: {each.message}"
            for each in cause.findings
            if each.severity == "error"
        ],
    }


@dataclass
class Trial:
    """`before_call` precedes every call of the function.

    `may_run` is asked before each step, by the step's name. It says no to a step that killed an
    earlier process, which is then recorded as a fault.
    """

    workload: Workload
    device: torch.device
    before_call: Callable[[], None] = lambda: None
    may_run: Callable[[str], bool] = lambda step: True
    _truth: compare.Values = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        inputs = self.workload.inputs
        self._dense = {name: Placed(x, DENSE) for name, x in inputs.items()}
        # The truth has other margins, so that a result that depends on them does not repeat.
        self._for_truth = {name: Placed(x, DENSE, seed=1) for name, x in inputs.items()}

    def variants(self) -> Iterator[tuple[list[str], str]]:
        """The dense call, and then in each layout each input in turn, and all of them at once."""
        yield [], DENSE
        if not self._truth and self._find_truth("dense truth", self._for_truth, self._truth):
            return
        inputs = self.workload.inputs
        # A broadcast cannot hold what is written to it, so such a call has no truth.
        written = [name for name, x in inputs.items() if compare.differs(self._truth[name], x)]
        unrepeatable = {*written, *self.workload.distinct}
        for layout in layouts.STRIDED:
            names = [
                name
                for name, x in inputs.items()
                if layouts.is_strided(x, layout)
                and not (name in unrepeatable and layouts.repeats_values(x, layout))
            ]
            yield from (([name], layout) for name in names)
            if len(names) > 1:
                yield names, layout

    def runs(self, arguments: list[str], layout: str) -> dict[str, Run]:
        """By policy. For the dense call, "off" is a repeat, which shows if the truth is steady."""
        label = f"{layout} {arguments}"
        inputs = self.workload.inputs
        strided = {name: Placed(inputs[name], layout) for name in arguments}
        truth, failure = self._truth, None
        if any(layouts.repeats_values(inputs[name], layout) for name in arguments):
            same = {name: Placed(x.view(x.memory), DENSE) for name, x in strided.items()}
            truth = {}
            failure = self._find_truth(f"{label} truth", self._for_truth | same, truth)
        elif not truth:
            failure = self._find_truth("dense truth", self._for_truth, truth)
        if failure:
            return {"off": {"outcome": "error", "message": f"on dense inputs, {failure}"}}

        placed = self._dense | strided
        before = {name: x.view(x.memory) for name, x in placed.items()}
        runs = {}
        for policy in POLICIES:
            run, values = self._run(f"{label} {policy}", placed, policy)
            if values and (wrong := compare.differences(values, truth)):
                run["outcome"], run["message"] = "wrong", f"it differs in {', '.join(wrong)}"
                run["is_unwritten"] = not {*wrong} & {*compare.differences(values, before)}
            runs[policy] = run
            if runs["off"]["outcome"] == "error":
                break
        return runs

    def _find_truth(self, step: str, inputs: dict[str, Placed], truth: compare.Values) -> str:
        """Fills in `truth`, or says why it cannot."""
        run, values = self._run(step, inputs, "off")
        truth.update(values)
        return run.get("message", "")

    def _run(self, step: str, inputs: dict[str, Placed], policy: str) -> tuple[Run, compare.Values]:
        if not self.may_run(step):
            return {"outcome": "fault", "message": "it killed its process, or hung it"}, {}
        memories = {name: x.memory.to(self.device, copy=True) for name, x in inputs.items()}
        self.before_call()
        launches.seen.clear()
        torch.manual_seed(0)
        verdicts, repairs = journal.launches(), _repairs()
        run: Run = {"outcome": "right"}
        result = None
        try:
            with sg.policy(policy):
                result = self.workload.function(*(x.view(memories[n]) for n, x in inputs.items()))
        except Exception as error:
            run = _ended_by(error)
        # After a fault on the GPU these copies raise, which ends the process within this step.
        memories = {name: memory.cpu() for name, memory in memories.items()}
        run["verdicts"] = dict(journal.launches() - verdicts)
        run["repairs"] = _repairs() - repairs
        run["launched"] = dict(launches.seen)
        if run["outcome"] != "right":
            return run, {}
        values = {f"result {i}": x.detach().cpu() for i, x in enumerate(compare.tensors_in(result))}
        for name, x in inputs.items():
            values[name] = x.view(memories[name])
            values[f"the memory around {name}"] = torch.tensor(x.has_same_margins(memories[name]))
        return run, values
