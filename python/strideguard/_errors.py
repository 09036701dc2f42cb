"""The exceptions of the C++ library, and its findings."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    """One way in which a call breaks its contract."""

    rule: str
    severity: str  # "error" or "note"
    message: str
    fix: str
    argument: str  # Its name; empty for a finding about the launch as a whole.
    subject: str  # What was passed: "float32 [2048, 8], strides (1, 0)".
    cause: str | None  # Of a layout finding: "broadcast", "transposed" and so on.
    repairable: bool  # A copy of the argument would remove it.


class Error(RuntimeError):
    """The base of strideguard's exceptions."""


class InvalidArgument(Error, ValueError):
    """An array, contract or setting that makes no sense, whatever it is used for."""


class CudaError(Error):
    """A CUDA call failed, or there is no GPU to make it on. `code` is a cudaError_t."""

    def __init__(self, message: str, code: int = 0) -> None:
        super().__init__(message)
        self.code = code


class Refusal(Error):
    """A launch, copy or reduction that was not started. A launch has its kernel and line."""

    kernel: str | None = None
    filename: str | None = None
    lineno: int | None = None

    def __init__(self, message: str, findings: Iterable[Finding] = ()) -> None:
        super().__init__(message)
        self.findings = list(findings)


def require_name(noun: str, name: object) -> None:
    """Refuses what cannot reach C++ as a name, since nanobind would not say which argument."""
    if not isinstance(name, str):
        raise TypeError(f"a {noun} is named by a str, not by {type(name).__name__}") from None
    try:
        name.encode()
    except UnicodeEncodeError:
        raise InvalidArgument(f"no {noun} is called {name[:80]!r}") from None
