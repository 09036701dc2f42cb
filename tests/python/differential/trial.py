"""Runs one case six ways: in PyTorch, on contiguous tensors, bare, under two policies, and under a
function guard."""

import traceback
from dataclasses import dataclass, field

from . import memory
from .calls import Call, reference_effects
from .cases import draw_case
from .wrappers import WRAPPERS


@dataclass
class Outcome:
    """What became of a case. It has failures, as pairs of a kind and a detail, and counts."""

    failures: list[tuple[str, str]] = field(default_factory=list)
    counts: list[str] = field(default_factory=list)


def run_trial(name, seed):
    wrapper = WRAPPERS[name]
    try:
        return _compare(wrapper, draw_case(wrapper, seed))
    except Exception:
        # A fault leaves the GPU unusable. This then raises, which ends the worker.
        memory.wait()
        return Outcome([("error", traceback.format_exc(limit=-4).rstrip())])


def _compare(wrapper, case):
    dense = Call(wrapper, case.made_contiguous())
    bare = Call(wrapper, case)
    refuse, copy = Call(wrapper, case, "refuse"), Call(wrapper, case, "copy")
    whole = Call(wrapper, case, "function")
    memory.wait()

    if mistakes := dense.mistakes(reference_effects(wrapper, case)):
        return Outcome([("wrapper disagrees with PyTorch", mistakes)])
    expected = dense.effects()
    is_wrong = bool(bare.mistakes(expected))

    outcome = Outcome()
    if mistakes := refuse.mistakes(expected):
        outcome.failures.append(("wrong under refuse", mistakes))
    # A call that the guard misses is wrong under both policies, and is reported once.
    is_missed = mistakes and not refuse.refusal
    if (copy_mistakes := copy.mistakes(expected)) and not is_missed:
        kind = "wrong repair" if is_wrong else "right call broken by copy"
        outcome.failures.append((kind, copy_mistakes))
    if case.is_contiguous and (refusal := refuse.refusal or copy.refusal):
        outcome.failures.append(("contiguous call refused", refusal))

    if failure := whole.refusal or whole.mistakes(expected):
        outcome.failures.append(("wrong or refused under a function guard", failure))

    group = "contiguous" if case.is_contiguous else "wrong" if is_wrong else "right"
    outcome.counts.append(group)
    if refuse.refusal:
        outcome.counts += ["flagged", f"{group} flagged"]
        if not copy.refusal and not copy_mistakes:
            outcome.counts.append("repaired")
    return outcome
