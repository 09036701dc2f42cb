"""Runs --provoke on real libraries, and holds its findings to references in plain PyTorch.

Each function is called once on contiguous tensors under --provoke. Another process then gives it
every layout that --provoke tries. A layout is *wrong* if the function faults on it, or if it
differs from the reference in float64 in some value on which the two agree for contiguous tensors.
"""

import collections
import inspect
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from references import CASES, Case
from strideguard._trials.twins import odd_layouts, twin


def _is_float(value: Any) -> bool:
    return bool(torch.is_tensor(value) and value.is_floating_point())


def effects(function: Any, arguments: list[Any], gradients: list[Any] | None) -> list[Any]:
    """The results, what is left in the arguments, and then their gradients, if there are any."""
    leaves = [
        each.requires_grad_() for each in arguments if _is_float(each) and gradients is not None
    ]
    result = function(*arguments)
    results = [x for x in (result if isinstance(result, tuple) else [result]) if torch.is_tensor(x)]
    values = [each.detach().clone() for each in (*results, *arguments) if torch.is_tensor(each)]
    if gradients:
        values += torch.autograd.grad(
            results[: len(gradients)], leaves, gradients, allow_unused=True
        )
    return values


def agree(actual: Any, expected: Any) -> bool:
    if actual is None or expected is None or actual.shape != expected.shape:
        return actual is expected
    error = (actual.double() - expected.double()).abs().max()
    return bool(error <= 2e-3 * expected.double().abs().max() + 1e-5)


class Checked:
    def __init__(self, case: Case) -> None:
        torch.manual_seed(0)
        loaded, self.case, self.inputs = case.load(), case, case.arguments()
        self.function, self.count = getattr(loaded, "apply", loaded), len(self.inputs)
        self.has_backward = hasattr(loaded, "apply")
        names = [*inspect.signature(getattr(loaded, "forward", loaded)).parameters]
        self.names = names[self.has_backward :][: self.count]
        if self.has_backward:
            result = self.function(*self.laid_out(-1, None)[: self.count])
            ours = case.reference(*case.arguments())
            for i, each in enumerate(ours if isinstance(ours, tuple) else [ours]):
                self.inputs.append(torch.randn_like(each))
                self.names.append(
                    f"the gradient of the result{f'[{i}]' * isinstance(result, tuple)}"
                )

    def laid_out(self, position: int, layout: Any) -> list[Any]:
        return [
            twin(each, layout if i == position else None) if torch.is_tensor(each) else each
            for i, each in enumerate(self.inputs)
        ]

    def _effects(self, function: Any, inputs: list[Any]) -> list[Any]:
        gradients = inputs[self.count :] if self.has_backward else None
        return effects(function, inputs[: self.count], gradients)

    def verdict(self, position: int, layout: Any) -> str:
        def copies(*, is_wide: bool) -> list[Any]:
            inputs = (twin(x) if torch.is_tensor(x) else x for x in self.laid_out(position, layout))
            return [each.double() if is_wide and _is_float(each) else each for each in inputs]

        expected = self._effects(self.case.reference, copies(is_wide=True))
        dense = self._effects(self.function, copies(is_wide=False))
        try:
            actual = self._effects(self.function, self.laid_out(position, layout))
        except (AssertionError, ValueError, RuntimeError):
            torch.cuda.synchronize()  # After a fault this raises, which ends the process.
            return "raises"
        compared = zip(actual, dense, expected, strict=True)
        return "wrong" if any(agree(b, c) and not agree(a, c) for a, b, c in compared) else "right"

    def variants(self) -> Iterator[tuple[int, Any]]:
        """No function can write to a broadcast, and a list of indices is not made one."""
        after = self.laid_out(-1, None)
        self._effects(self.function, after)
        for position, each in enumerate(self.inputs):
            for layout in odd_layouts(each) if torch.is_tensor(each) else ():
                is_written = position < self.count and not torch.equal(each, after[position])
                if 0 not in layout.strides or not (is_written or each.dtype == torch.int64):
                    yield position, layout


def print_verdicts(case: Case, skipped: int) -> None:
    checked = Checked(case)
    for position, layout in list(checked.variants())[skipped:]:
        print(json.dumps([checked.names[position], layout.name]), end="\t", flush=True)
        print(checked.verdict(position, layout), flush=True)


def call_once(case: Case) -> None:
    loaded, arguments = case.load(), case.arguments()
    for each in filter(_is_float, arguments):
        each.requires_grad_(hasattr(loaded, "apply"))
    getattr(loaded, "apply", loaded)(*arguments)


def _python(*arguments: object) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def verdicts_of(number: int) -> dict[tuple[str, ...], str]:
    lines: list[str] = []
    while True:
        done = _python(__file__, "--check", number, len(lines))
        lines += (new := [each for each in done.stdout.splitlines() if "\t" in each])
        if done.returncode == 0:
            break
        if not new:
            raise RuntimeError(f"{CASES[number].place} cannot be checked:\n{done.stderr[-1500:]}")
    parts = (each.split("\t") for each in lines)
    return {tuple(json.loads(key)): verdict or "wrong" for key, verdict in parts}


def findings_of(number: int) -> tuple[set[Any], list[str]]:
    """Each argument and layout that is named, and the reasons if nothing was provoked."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "report.json")
        done = _python(
            "-m", "strideguard", "--provoke", "--report", path, __file__, "--call", number
        )
        report = json.loads(path.read_text())
    named = {(x["argument"], each) for x in report["findings"] for each in x.get("layouts", ())}
    reasons = [each["reason"] for each in report["unjudged"]] or [done.stderr[-1500:]]
    return named, [] if report["provoked"] else reasons


def main() -> None:
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        found = [pool.submit(findings_of, each) for each in range(len(CASES))]
        truths = [pool.submit(verdicts_of, each) for each in range(len(CASES))]
    totals: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for case, finding, truth in zip(CASES, found, truths, strict=True):
        if error := truth.exception():
            print(error)
            continue
        (named, untried), verdicts = finding.result(), truth.result()
        wrong = {key for key, verdict in verdicts.items() if verdict == "wrong"}
        arguments = {each[0] for each in named}
        totals[case.place.partition(".")[0]].update(
            {
                "functions": 1,
                "not provoked": bool(untried),
                "with a finding": bool(named),
                "arguments named": len(arguments),
                "arguments confirmed": len(arguments & {each[0] for each in wrong}),
                "layouts checked": len(verdicts),
                "layouts named": len(named),
                "layouts confirmed": len(named & wrong),
                "wrong layouts missed": len(wrong - named),
            }
        )
        print(f"{case.place}: {sorted(arguments)}", *untried)
        for title, keys in {"not confirmed": named - wrong, "missed": wrong - named}.items():
            for key in sorted(keys):
                print(f"  {title}: {' '.join(key)} ({verdicts.get(key, 'not checked')})")
    for library, counts in totals.items():
        print(f"{library}: {dict(counts)}")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--check"]:
        print_verdicts(CASES[int(sys.argv[2])], int(sys.argv[3]))
    elif sys.argv[1:2] == ["--call"]:
        call_once(CASES[int(sys.argv[2])])
    else:
        main()
