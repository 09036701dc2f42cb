"""The text that --doctor prints."""

import platform
import textwrap
from collections.abc import Iterable

from .. import _core
from .examine import Outcomes, examine
from .features import CUPY, GROUPS, NUMBA, TRITON, Package, packages_of
from .probes import cuda_text

_WIDTH = 100
_FEATURES = [feature for group in GROUPS for feature in group]
_PACKAGES = packages_of(tuple(_FEATURES))


def _wrapped(head: str, text: str) -> str:
    return textwrap.fill(
        _core.printable(text),
        _WIDTH,
        initial_indent=head,
        subsequent_indent=" " * len(head),
        break_long_words=False,
        break_on_hyphens=False,
    )


def _table(rows: list[tuple[str, str]]) -> Iterable[str]:
    width = max(len(name) for name, _ in rows)
    return (_wrapped(f"  {name:{width}}  ", text) for name, text in rows)


def _versions(outcomes: Outcomes) -> list[tuple[str, str]]:
    cuda = cuda_text(_core.CUDA_VERSION) if _core.CUDA_VERSION else "no CUDA"
    llvm = f"LLVM {_core.LLVM_VERSION}" if _core.LLVM_VERSION else "no LLVM"
    system = " ".join([platform.system(), platform.machine() + ",", *platform.libc_ver()])
    driver = _core.driver_version()
    rows = [
        ("strideguard", f"{_core.VERSION}, built with {cuda} and {llvm}"),
        ("Python", f"{platform.python_version()} on {system}"),
        ("NVIDIA's driver", f"for {cuda_text(driver)}" if driver else "not installed"),
    ]
    for package in _PACKAGES:
        state, text, *_ = outcomes[package.title]
        rows.append((package.title, f"cannot be imported. {text}" if state == "fails" else text))
    return rows


def _advice_on(package: Package, outcomes: Outcomes) -> str:
    state = outcomes[package.title].state
    if state == "works":
        return ""
    is_rocm = any(each.is_rocm for each in outcomes.values())
    if is_rocm and package in (CUPY, NUMBA) and state == "no":
        return ""  # Their usual packages are for NVIDIA's GPUs.
    if is_rocm and package in (CUPY, NUMBA, TRITON):
        return f"Install the {package.title} that goes with this PyTorch's version of ROCm."
    cuda = _core.driver_version() or _core.CUDA_VERSION
    command = package.command.format(cuda=max(cuda // 1000, 12))
    if state == "no":
        return f"For {package.title}: {command}"
    return f"{package.title} is broken. Uninstall it, and then: {command}"


def print_report() -> None:
    print("Each feature is tried on a tiny input, which can take a minute.", flush=True)
    outcomes: Outcomes = {}
    for group in range(len(GROUPS)):
        outcomes |= examine(group)
    tried = [(each.title, outcomes[each.title]) for each in _FEATURES]
    print("\nVersions", *_table(_versions(outcomes)), sep="\n")
    rows = [(f"{each.state:5}  {title}", each.text) for title, each in tried]
    print("\nWhat works here", *_table(rows), sep="\n")
    advice = [*(_advice_on(each, outcomes) for each in _PACKAGES), *(x.advice for _, x in tried)]
    if any(each.state == "fails" for _, each in tried):
        advice.append("A feature that fails has its error above. Check its library's installation.")
    lines = [_wrapped("  ", each) for each in dict.fromkeys(advice) if each]
    print("\nWhat to install for the rest", *(lines or ["  Nothing."]), sep="\n")
