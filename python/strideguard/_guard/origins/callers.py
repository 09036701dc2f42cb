"""Follows the parameters of a launching function into the functions that called it.

Libraries often take the strides in one function and launch in another:

    def scale(x, out):
        _launch(x, out, x.stride(0))

So each caller's source is read in turn, from the outermost, and its arguments become the parameters
of the next. The source cannot show that a call leads straight to the next frame, since a partial or
a method may add arguments on the way. The frames' own variables have to bear that out.
"""

import ast
import dataclasses
import inspect
import itertools
from types import CodeType, FrameType
from typing import Any

from .flow import Launch, Variables, read_launch, scope_of
from .sites import Part, site_of, variables_of
from .values import VARIES, Members, Starred, Value, members

MAX_CALLERS = 4  # python/src/caller.cpp looks as far.
_MAX_KEPT = 1024

_known: dict[tuple[tuple[CodeType, int], ...], Launch | None] = {}


def frames_from(frame: FrameType) -> list[FrameType]:
    frames = [frame]
    while len(frames) <= MAX_CALLERS and frames[-1].f_back is not None:
        frames.append(frames[-1].f_back)
    return frames


def launch_with_callers(frames: list[FrameType]) -> Launch | None:
    """The call that the first frame is making, with what the others know of its parameters."""
    key = tuple((each.f_code, each.f_lasti) for each in frames)
    if key not in _known:
        if len(_known) >= _MAX_KEPT:
            _known.clear()
        _known[key] = _read(frames, 0)
    return _known[key]


def _read(frames: list[FrameType], depth: int) -> Launch | None:
    call = site_of(frames[depth]).call
    alone = None if call is None else read_launch(call, {})
    if call is None or alone is None:
        return None
    alone.variables = {depth: alone.variables[0]}
    if not any(each.is_from_caller for each in (*alone.args, *alone.keywords.values())):
        return alone
    above = (i for i in range(depth + 1, len(frames)) if site_of(frames[i]).part != Part.PASSES_ON)
    caller_depth = next(above, None)
    outer = None if caller_depth is None else _read(frames, caller_depth)
    if outer is None or caller_depth is None:
        return alone
    given = _bound(outer, frames[caller_depth], caller_depth, frames[depth], call)
    inner = read_launch(call, given)
    return inner and dataclasses.replace(
        inner, variables={**outer.variables, depth: inner.variables[0]}
    )


def _bound(
    outer: Launch, caller: FrameType, depth: int, callee: FrameType, call: ast.Call
) -> Variables:
    """The callee's parameters, or none if the frames do not show that it got these arguments."""
    code, function = callee.f_code, scope_of(call)
    if (
        function is None
        or not code.co_flags & inspect.CO_OPTIMIZED
        or code.co_name.endswith("comp>")
    ):
        return {}
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    stores = (each for each in ast.walk(function) if isinstance(each, ast.Name))
    rebound = {each.id for each in stores if isinstance(each.ctx, ast.Store)}
    theirs, ours = caller.f_globals | variables_of(caller), variables_of(callee)
    objects: dict[Value, Any] = {}
    for name, value in outer.variables[depth].items():
        found = objects[value] = theirs.get(name, VARIES)
        if isinstance(value, Members) and type(found) is tuple and len(found) == len(value.members):
            objects |= dict(zip(value.members, found, strict=True))
    args = list(itertools.takewhile(lambda each: not isinstance(each, Starred), _flat(outer.args)))
    is_whole = len(args) == len(_flat(outer.args))
    variadic = (
        function.args.vararg.arg
        if isinstance(function, ast.FunctionDef) and function.args.vararg
        else None
    )
    for added in (0, 1):  # A method gets `self`, and an autograd.Function its context.
        given = dict(zip(names[added : code.co_argcount], args, strict=False))
        given |= {name: each for name, each in outer.keywords.items() if name in names}
        pairs = [(value, ours.get(name)) for name, value in given.items() if name not in rebound]
        more = args[code.co_argcount - added :] if added <= code.co_argcount else None
        if more is None or (more and variadic is None):
            continue
        if variadic is not None and variadic not in rebound and is_whole:
            if len(more) != len(ours[variadic]):
                continue
            given[variadic] = members(more)
            pairs += zip(more, ours[variadic], strict=True)
        known = [(objects.get(value, value.constant), found) for value, found in pairs]
        agreements = [_is_same(*pair) for pair in known if pair[0] is not VARIES]
        if agreements and all(agreements):
            return given
    return {}


def _flat(args: list[Value]) -> list[Value]:
    """With the members of each `*sequence` in its place, if they are known."""
    return [
        one
        for each in args
        for one in (
            _flat(each.sequence.members)
            if isinstance(each, Starred) and isinstance(each.sequence, Members)
            else [each]
        )
    ]


def _is_same(first: object, second: object) -> bool:
    return first is second or (type(first) is type(second) is int and first == second)
