"""A launch that the program makes by itself, and that a patch has caught."""

from collections.abc import Callable
from typing import Any, NamedTuple

from .. import _core
from .._guard import policy
from .._guard.source import cause_of
from .._watch import state


def settings() -> policy.Settings:
    """For the source of such launches. With no policy they are only reported."""
    return policy.OF_WATCH if policy.of_program else policy.Settings("off")


class Described(NamedTuple):
    """A launch in the terms of Source.launch."""

    source: Any
    kernel: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    grid: Any
    block: Any = None
    site: Any = None
    # Makes the launch with other arguments. If it is None, the launch cannot be repaired.
    start_with: Callable[..., Any] | None = None


def count_unreadable(kernel: str, error: Exception) -> None:
    """Lists a launch as not judged, since its kernel could not be described."""
    state.row_of(kernel, None, f"its code cannot be read ({cause_of(error)})").count_unjudged()


def launch(start: Callable[[], Any], describe: Callable[[], Described], name: str) -> Any:
    """`start` makes the launch as the program asked. One that cannot be described is made as it is,
    and listed as not judged."""

    def described() -> Described | None:
        try:
            return describe()
        except Exception as error:
            count_unreadable(name, error)
            return None

    if not state.judges_first:
        result = _core.call_accounted_for(start)
        if call := described():
            call.source.report_on(*call[1:7])
        return result
    if (call := described()) is None:
        return _core.call_accounted_for(start)
    source, kernel, args, kwargs, grid, block, site, start_with = call

    def run(*given: Any, grid: Any, warmup: bool, **keywords: Any) -> Any:
        pairs = zip((*given, *keywords.values()), (*args, *kwargs.values()), strict=True)
        if start_with is None or all(new is old for new, old in pairs):
            return start()
        return start_with(*given, **keywords)

    return source.launch(kernel, run, args, kwargs, grid, block, start_with is not None, site)
