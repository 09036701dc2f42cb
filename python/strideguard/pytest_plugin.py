"""pytest --strideguard guards every Triton kernel that the tests launch, and ends with a report."""

import argparse
from typing import Any

import pytest

from ._errors import Error
from ._watch import start as _watch
from ._watch.report import Report

_REPORT = pytest.StashKey[Report]()
_OF_WORKERS = pytest.StashKey[list[str]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("strideguard")
    group.addoption(
        "--strideguard", action="store_true", help="judge every Triton launch, and report"
    )
    group.addoption("--strideguard-policy", choices=_watch.POLICIES, help=_watch.POLICY_HELP)
    group.addoption(
        "--strideguard-waive",
        action="append",
        default=[],
        metavar="KERNEL:ARGUMENT",
        help=_watch.WAIVE_HELP,
    )


def pytest_configure(config: pytest.Config) -> None:
    policy, waivers = config.option.strideguard_policy, config.option.strideguard_waive
    if not (config.option.strideguard or policy or waivers):
        return
    try:
        config.stash[_REPORT] = _watch.start(policy, [_watch.waiver(each) for each in waivers])
    except (Error, argparse.ArgumentTypeError) as error:
        raise pytest.UsageError(f"strideguard: {error}") from None


def pytest_sessionfinish(session: pytest.Session) -> None:
    """A worker of pytest-xdist sends its report to the controller."""
    config = session.config
    if _REPORT in config.stash and hasattr(config, "workeroutput"):
        config.workeroutput["strideguard"] = config.stash[_REPORT].text()


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node: Any) -> None:
    if text := getattr(node, "workeroutput", {}).get("strideguard"):
        node.config.stash.setdefault(_OF_WORKERS, []).append(text)


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    if _REPORT in config.stash:
        terminalreporter.section("strideguard")
        for text in config.stash.get(_OF_WORKERS, None) or [config.stash[_REPORT].text()]:
            terminalreporter.line(text)
