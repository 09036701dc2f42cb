"""pytest --strideguard watches every kernel launch, and fails the tests that have findings."""

from collections import Counter
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from . import _core
from ._errors import Error
from ._modes import start as _modes
from ._watch import children, journal, state, text
from ._watch import start as _watch

_REPEATED = (
    "  This kernel has had findings in earlier tests too. A finding keeps the details of its first "
    "launch, so run this test alone to see its own."
)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("strideguard")
    group.addoption(
        "--strideguard",
        action="store_true",
        help="judge every kernel launch, fail the tests that have findings, and report",
    )
    group.addoption("--strideguard-policy", choices=_watch.POLICIES, help=_watch.POLICY_HELP)
    group.addoption(
        "--strideguard-waive",
        action="append",
        default=[],
        metavar="KERNEL:ARGUMENT",
        help=_watch.WAIVE_HELP,
    )
    group.addoption("--strideguard-verify", action="store_true", help=_watch.VERIFY_HELP)
    group.addoption("--strideguard-dump", type=Path, metavar="FOLDER", help=_watch.DUMP_HELP)
    group.addoption("--strideguard-provoke", action="store_true", help=_watch.PROVOKE_HELP)
    group.addoption(
        "--strideguard-provoke-torch", action="store_true", help=_watch.PROVOKE_TORCH_HELP
    )
    group.addoption("--strideguard-report", type=Path, metavar="FILE", help=_watch.REPORT_HELP)
    group.addoption(
        "--strideguard-exit-zero", action="store_true", help="let no finding fail a test"
    )


def pytest_configure(config: pytest.Config) -> None:
    if any(value for name, value in vars(config.option).items() if name.startswith("strideguard")):
        try:
            config.pluginmanager.register(_Watcher(config), "strideguard-watcher")
        except Error as error:
            raise pytest.UsageError(f"strideguard: {error}") from None


class _Watcher:
    def __init__(self, config: pytest.Config) -> None:
        options = config.option
        self._config, self._fails = config, not options.strideguard_exit_zero
        self._is_worker = hasattr(config, "workerinput")
        self._path = None
        if options.strideguard_report and not self._is_worker:
            self._path = config.invocation_params.dir / options.strideguard_report
            _watch.claim(self._path)
        children.start_family()
        modes = state.Modes.of(
            options.strideguard_verify,
            options.strideguard_provoke,
            options.strideguard_provoke_torch,
            options.strideguard_dump,
        )
        _watch.start(options.strideguard_policy, options.strideguard_waive, config.rootpath, modes)
        _core.prepare_to_fail_at_exit()
        self._failures_at_start = self._failures_seen = _core.failures()
        self._failed: Counter[Any] = Counter()  # By kernel, in this family.
        self._of_workers: list[journal.Snapshot] = []
        self._text = ""

    def _new_findings(self) -> str:
        """The text for the kernels that have had findings since this was last asked."""
        if not self._fails or (failures := _core.failures()) == self._failures_seen:
            return ""
        self._failures_seen = failures
        kernels = journal.report_of([_watch.snapshot()], children.family).kernels
        before = self._failed
        self._failed = Counter({key: each.counts["failed"] for key, each in kernels.items()})
        lines: list[str] = []
        for key in self._failed - before:
            lines += text.error_lines(kernels[key])
            lines += [_REPEATED] * (before[key] > 0)
        return "\n".join(map(_core.printable, lines))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self) -> Generator[None, Any, None]:
        self._new_findings()  # Those of imports are no test's, and fail the run as a whole.
        yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, None]:
        """A test that has failed by itself keeps its own error. One that skips does not."""
        report = (yield).get_result()
        if report.when == "call":
            _modes.settle()
        if report.when != "setup" and (findings := self._new_findings()) and not report.failed:
            report.outcome = "failed"
            report.longrepr = f"strideguard flagged a launch:\n{findings}"
            vars(report).pop("wasxfail", None)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._is_worker:
            _watch.last_look()
            if children.owns_journal():  # It runs on another machine.
                self._config.workeroutput["strideguard"] = _watch.snapshot()  # type: ignore[attr-defined]
            return
        self._text = _watch.finish(self._path, self._config.rootpath, self._of_workers)
        has_failed = _core.failures() > self._failures_at_start
        if self._fails and has_failed and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if snapshot := getattr(node, "workeroutput", {}).get("strideguard"):
            self._of_workers.append(snapshot)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.section("strideguard")
        terminalreporter.line(self._text)
