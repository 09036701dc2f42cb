"""A guarded launch as one operator of a graph, for torch.compile.

The compiler is told only which tensors are written. The operator calls the guard when the graph
runs, with the real tensors and under the policy of that moment, so no layout can slip past it.
"""

import ast
import hashlib
import itertools
import json
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import torch
import triton.language as tl

from ...._core import Other
from ...._errors import Error
from ...._guard import policy as _policy
from ...._guard.guard import guards_by_key
from ...._guard.omitted import forecast
from ...._guard.origins.sites import CallSite
from ...._guard.origins.traced import traced_site
from ..layers import additions
from ..values import SYMBOLS
from .grids import CONSTANTS, NUMBERS, Foreseen, foresee, recall


class _Site(NamedTuple):
    """The part of a launch that no graph can hold."""

    guard: Any
    outline: Any  # From _take_apart().
    call_site: CallSite


_sites: dict[str, _Site] = {}


_OPERANDS = (torch.Tensor, *NUMBERS)


def _fits_a_graph(value: Any) -> bool:
    if isinstance(value, (tuple, list)):
        return all(_fits_a_graph(member) for member in value)
    return isinstance(value, (*_OPERANDS, *CONSTANTS, tl.constexpr)) or hasattr(
        value, "block_shape"
    )


@torch.compiler.disable(reason="this launch has an argument that a graph cannot hold")
def _launch_outside(guard: Any, grid: Any, args: Any, kwargs: Any) -> None:
    guard[grid](*args, **kwargs)


def _take_apart(value: Any, operands: list[Any]) -> Any:
    """Moves tensors and numbers to `operands`, and returns an outline of the rest."""
    if isinstance(value, _OPERANDS):
        operands.append(value)
        return ("operand",)
    if isinstance(value, (tuple, list)):
        kind = type(value) if hasattr(value, "_fields") else None
        return ("tuple", kind, tuple([_take_apart(member, operands) for member in value]))
    if isinstance(value, tl.constexpr):
        return ("tuple", tl.constexpr, (_take_apart(value.value, operands),))
    if not isinstance(value, CONSTANTS):
        fields = tuple(value.__dataclass_fields__)
        members = [_take_apart(getattr(value, field), operands) for field in fields]
        return ("descriptor", type(value), tuple(members))
    return ("constant", value)


def _put_together(outline: Any, operands: Iterator[Any]) -> Any:
    if outline[0] == "operand":
        return next(operands)
    if outline[0] == "constant":
        return outline[1]
    tag, kind, outlines = outline
    members = [_put_together(each, operands) for each in outlines]
    if tag == "descriptor":
        return kind(*(list(each) if isinstance(each, tuple) else each for each in members))
    return tuple(members) if kind is None else kind(*members)


@torch.compiler.assume_constant_result
def _site_name(guard_key: str, outline: Any) -> str:
    """The same in every process, since PyTorch keeps the graph of a triton_op on disk."""
    guard: Any = guards_by_key[guard_key]
    declared = [
        (name, getattr(each, "keys", None))
        for name, each in guard._source.declared.declarations.items()
    ]
    call_site = traced_site()
    described = repr((guard.__module__, guard._source.own_settings, declared, outline))
    # Two launches that are otherwise alike may differ in which of their numbers are strides.
    if (launch := call_site.launch) and call_site.call is not None:
        uses_layouts = any(each.layouts for each in (*launch.args, *launch.keywords.values()))
        described += ast.unparse(call_site.call) if uses_layouts else ""
    digest = hashlib.sha256(described.encode()).hexdigest()[:16]
    names = (f"{guard.__name__}.{digest}.{number}" for number in itertools.count())
    site = _Site(guard, outline, call_site)
    return next(name for name in names if _sites.setdefault(name, site)[::2] == site[::2])


def record(guard: Any, grid: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """Dynamo traces this, and so follows the user's grid function and what it closes over."""
    grids: list[Foreseen] = [((), grid)]
    if callable(grid):
        named = {each.name: each.default for each in guard._source.formals}
        named = {**named, **dict(zip(named, args, strict=False)), **kwargs}
        named = {name: each for name, each in named.items() if each is not Other.OMITTED}
        named = {**named, **forecast(guard._source.left_out, named)}
        grids = [
            foresee(grid, {**named, **added}) for added in additions(guard._source.layers, named)
        ]
    if not _fits_a_graph((args, list(kwargs.values()), grids)):
        _launch_outside(guard, grid, args, kwargs)
        return
    operands: list[Any] = []
    blocks = [tuple(each) for each in _policy.traced.blocks]
    outline = _take_apart((args, list(kwargs.items()), grids, blocks), operands)
    _add_to_graph(_site_name(guard._key, outline), operands)


@torch.compiler.allow_in_graph
def _add_to_graph(site: str, operands: list[Any]) -> None:
    _call_operator(site, operands)


@torch.compiler.disable  # After a graph break, Dynamo would trace what an allowed function calls.
def _call_operator(site: str, operands: list[Any]) -> None:
    guard, outline, _ = _sites[site]
    args, kwargs, _, _ = _put_together(outline, iter(operands))
    writes = guard._tensors_written(args, dict(kwargs))
    written: list[torch.Tensor] = []
    read: list[torch.Tensor] = []
    integers = []
    plan: list[str | float] = []
    for operand in operands:
        if isinstance(operand, torch.Tensor):
            is_written = any(operand is each for each in writes)
            (written if is_written else read).append(operand)
            plan.append("written" if is_written else "read")
        elif isinstance(operand, torch.SymInt):
            integers.append(operand)
            plan.append("integer")
        elif isinstance(operand, SYMBOLS):
            plan.append(bool(operand) if isinstance(operand, torch.SymBool) else float(operand))
        else:
            plan.append(operand)
    torch.ops.strideguard.launch(written, read, integers, site, json.dumps(plan))


@torch.compiler.disable
def _launch(
    written: list[torch.Tensor], read: list[torch.Tensor], integers: list[int], site: str, plan: str
) -> None:
    if site not in _sites:
        raise Error(
            f"the launch of {site.partition('.')[0]} has changed since PyTorch cached this graph. "
            "Empty that cache, or set TORCHINDUCTOR_AUTOGRAD_CACHE=0."
        )
    guard, outline, call_site = _sites[site]
    lists = {"written": iter(written), "read": iter(read), "integer": iter(integers)}
    operands = (next(lists[each]) if isinstance(each, str) else each for each in json.loads(plan))
    args, kwargs, grids, blocks = _put_together(outline, operands)
    grid = partial(recall, guard.__name__, grids)
    with ExitStack() as stack:
        for name, limit in reversed(blocks):
            stack.enter_context(_policy.policy(name, max_copy_bytes=limit))
        guard._launch_at(call_site, grid if grids[0][0] else grids[0][1], args, dict(kwargs))


_library = torch.library.Library("strideguard", "FRAGMENT")
_library.define(
    "launch(Tensor(a!)[] written, Tensor[] read, SymInt[] integers, str site, str plan) -> ()",
    tags=[torch.Tag.needs_exact_strides],
)
_library.impl("launch", _launch, "CompositeExplicitAutograd")
# Autograd does not see a bare Triton launch either.
_library.impl("launch", torch.library.fallthrough_kernel, "Autograd")
torch.library.register_fake("strideguard::launch", lambda *arguments: None, lib=_library)
