"""What is noted of each call. Processes exchange it as JSON, and it is saved as such."""

from typing import Literal, TypedDict

# A "fault" killed its process or hung it. An "error" is any exception but a refusal.
Outcome = Literal["right", "wrong", "fault", "refused", "error"]


class Run(TypedDict, total=False):
    """One call under one policy."""

    outcome: Outcome
    message: str  # What differs from the truth, or the text of the exception.
    is_unwritten: bool  # It is wrong only in that inputs which it should write are unchanged.
    kernel: str | None  # The one that was refused.
    findings: list[str]  # Those of the refusal.
    verdicts: dict[str, int]  # How many launches got each.
    repairs: int
    launched: dict[str, list[str]]  # For each kernel that ran, its tensors that are not contiguous.


class Record(TypedDict):
    """One call under every policy. If the library itself rejects it, there is only "off"."""

    library: str
    function: str
    arguments: list[str]  # Those that have the layout. With none, this is the dense call.
    layout: str
    runs: dict[str, Run]
