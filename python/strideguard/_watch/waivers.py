"""Waivers from the command line and from pyproject.toml."""

import sys
from collections.abc import Sequence
from pathlib import Path

from .._errors import InvalidArgument
from .journal import Report
from .state import Waiver


def parse(text: object) -> Waiver:
    """The last colon parts the two names, since a C++ kernel's may have some."""
    kernel, _, argument = text.rpartition(":") if isinstance(text, str) else ("", "", "")
    if not kernel or not argument or kernel.endswith(":"):
        raise InvalidArgument(f"a waiver is written KERNEL:ARGUMENT, not {text!r}")
    return Waiver(kernel, argument)


def of_project(folder: Path) -> list[Waiver]:
    """Those in the nearest pyproject.toml, in this folder or above it."""
    paths = (each / "pyproject.toml" for each in (folder, *folder.parents))
    path = next((each for each in paths if each.is_file()), None)
    if path is None:
        return []
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    try:
        tools = tomllib.loads(path.read_text(encoding="utf-8-sig")).get("tool", {})
        settings = tools.get("strideguard", {})
        if not isinstance(settings, dict) or settings.keys() - {"waive"}:
            raise InvalidArgument("the only setting in [tool.strideguard] is waive")
        if not isinstance(settings.get("waive", []), list):
            raise InvalidArgument('waive is a list, such as ["kernel:x"]')
        return [parse(each) for each in settings.get("waive", [])]
    except (OSError, ValueError) as error:
        raise InvalidArgument(f"{path}: {error}") from None


def unused(waivers: Sequence[Waiver], report: Report) -> list[Waiver]:
    waived = [
        (record.name, each.argument)
        for record in report.kernels.values()
        for each in record.sightings
        if each.waived
    ]
    return [each for each in waivers if not any(each.covers(*one) for one in waived)]
