"""What repairs have copied."""

from dataclasses import dataclass, field

from .. import _core


@dataclass(frozen=True)
class CopyCounts:
    launches: int = 0  # That were repaired.
    copies: int = 0  # A copy in and a write-back are one each.
    bytes: int = 0


@dataclass(frozen=True)
class CopyStats(CopyCounts):
    # Recorded into a CUDA graph, whose replays cannot be counted. They are not in the counts above.
    captured: CopyCounts = field(default_factory=CopyCounts)


def stats() -> dict[str, CopyStats]:
    """The copies that guards have made in this process, by kernel name."""
    return {
        kernel: CopyStats(launches, copies, size, CopyCounts(*captured))
        for kernel, (launches, copies, size, *captured) in _core.copy_stats().items()
    }


def reset_stats() -> None:
    _core.reset_copy_stats()
