"""A guarded function under torch.compile.

Dynamo traces call(), and the function's body with it. The copies and their write-back are steps of
the graph that Dynamo does not look into, and that a later pass turns into PyTorch's own operators.
Which tensors are copied is settled when the graph is traced. If the call had findings then, one
more operator applies the policy each time that the graph runs.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import torch

from .._errors import Error
from .._guard import policy as _policy
from .._guard.omitted import LeftOut, forecast
from .._guard.origins.sites import CallSite
from .._guard.origins.traced import traced_site
from .._guard.source import Args, Kwargs
from .._watch.importing import only_inlined
from . import compiled_contexts, staging, values
from .compiled_containers import hand_back, put_together, take_apart, with_tensors
from .plan import CannotCopy, Plan
from .source import FunctionSource, sources_by_key
from .torch_stage import TorchStage

_STAGE = "_strideguard_stage"  # The attribute by which a copy leads to its stage.


class _Site(NamedTuple):
    """The part of a call that no graph can hold."""

    source: FunctionSource
    outline: Any  # From take_apart().
    blocks: tuple[Any, ...]  # The policy blocks that were entered inside the compiled function.
    call_site: CallSite


_sites: dict[str, _Site] = {}
_numbers = itertools.count()


@torch.compiler.assume_constant_result
def _site_name(key: str, outline: Any, blocks: Any) -> str:
    source = sources_by_key[key]
    name = f"{source.name}.{next(_numbers)}"
    callee = source.name.removesuffix(".forward").rpartition(".")[2]
    _sites[name] = _Site(source, outline, tuple(blocks), traced_site(callee))
    return name


def _bound(site: _Site, tensors: Sequence[Any], integers: Sequence[Any]) -> tuple[Args, Kwargs]:
    args, kwargs = put_together(site.outline, iter(tensors), iter(integers))
    return args, site.source.bound(None, args, kwargs)[1]


def _plan_for_graph(site: _Site, args: Args, kwargs: Kwargs) -> Plan:
    """Under `refuse` the copies are never reached. They are planned all the same, since the graph
    may run again under `copy`."""
    own = site.source.own_settings.policy or next((each[0] for each in site.blocks), None)
    return site.source.plan(args, kwargs, own if own in ("warn", "off") else "copy")


@torch.compiler.allow_in_graph
def _enter(name: str, tensors: list[torch.Tensor], integers: list[Any]) -> list[torch.Tensor]:
    return _stage_all(name, tensors, integers)  # type: ignore[no-any-return]


@torch.compiler.disable  # After a graph break, Dynamo would trace what an allowed function calls.
def _stage_all(name: str, tensors: list[torch.Tensor], integers: list[Any]) -> list[torch.Tensor]:
    site = _sites[name]
    args, kwargs = _bound(site, tensors, integers)
    plan = _plan_for_graph(site, args, kwargs)
    leaves = values.leaves_in(site.source.bind(args, kwargs))
    stages = staging.stages_for(plan, leaves, site.source.refuse_copy)
    sizes = (size for each in tensors for size in (*each.shape, *each.stride()))
    may_vary = not all(isinstance(each, int) for each in (*sizes, *integers))
    if plan.has_findings or (may_vary and site.source.declared.declarations):
        copied = [each.position for each in plan.tensors if each.copy]
        detached = [each.detach() for each in tensors]
        torch.ops.strideguard.check_call(detached, integers, name, copied)
    copies: dict[int, torch.Tensor] = {}
    for stage in stages:
        if isinstance(stage, TorchStage):
            stage.is_in_graph = True
        for given, new in stage.pairs:
            copy = copies.setdefault(id(given), new)
            if not site.source.takes_gradients:
                setattr(copy, _STAGE, stage)
    return [copies.get(id(each), each) for each in tensors]


@torch.compiler.allow_in_graph
def _leave(
    name: str, tensors: list[torch.Tensor], staged: list[torch.Tensor], has_failed: bool
) -> None:
    _write_all_back(name, tensors, staged, has_failed)


@torch.compiler.disable
def _write_all_back(
    name: str, tensors: list[torch.Tensor], staged: list[torch.Tensor], has_failed: bool
) -> None:
    source = _sites[name].source
    copies = [new for old, new in zip(tensors, staged, strict=True) if new is not old]
    if not all(hasattr(each, _STAGE) for each in copies):
        raise Error(f"torch.compile has broken its graph inside {source.name}, and lost its copies")
    stages = [getattr(each, _STAGE) for each in copies]
    for each in copies:
        vars(each).pop(_STAGE, None)

    def refuse_when_run(argument: str, error: CannotCopy) -> None:
        """An exception here would reach the caller as an error of the compiler's."""
        detached = [each.detach() for each in tensors]
        torch.ops.strideguard.refuse_call(detached, name, argument, str(error), error.fix)

    staging.write_back(list(dict.fromkeys(stages)), refuse_when_run, has_failed=has_failed)


@only_inlined
def call(about: tuple[Any, ...], function: Any, args: Args, kwargs: Kwargs) -> Any:
    """If the function breaks the graph, this runs as it is. It then makes the call as an uncompiled
    guard does, so that no break parts the copies from their write-back."""
    key, names, left_out, takes_gradients = about
    if not torch.compiler.is_dynamo_compiling():
        source = sources_by_key[key]
        return source.native.call(source, function, args, kwargs)
    tensors: list[Any] = []
    integers: list[Any] = []
    outline = take_apart((args, kwargs), tensors, integers)
    site = _site_name(key, outline, tuple([tuple(each) for each in _policy.traced.blocks]))
    staged = _enter(site, tensors, integers)
    every = [(tensors[i], staged[i]) for i in range(len(tensors))]
    copied = [(old, new) for old, new in every if old is not new]
    made: list[Any] = []

    # A backend that runs the steps as they are may copy more than the trace did, such as a
    # gradient. A container is made anew only if it is known to need that.
    def staged_for(value: Any) -> Any:
        is_loose = takes_gradients or isinstance(value, torch.Tensor)
        return with_tensors(value, every if is_loose else copied, made)[0]

    args = tuple([staged_for(each) for each in args])
    kwargs = {name: staged_for(each) for name, each in kwargs.items()}
    args, kwargs = _with_strides(names, left_out, args, kwargs)
    if takes_gradients:
        return compiled_contexts.call_backward(site, function, args, kwargs)
    back = [(new, old) for old, new in every]
    has_failed = True
    try:
        result = function(*args, **kwargs)
        has_failed = False
    finally:
        _leave(site, tensors, staged, has_failed)
        hand_back(made, back)
    compiled_contexts.note_copies(args, result, copied)
    return with_tensors(result, back, [])[0]


def _with_strides(
    names: Sequence[str], left_out: Sequence[LeftOut], args: Args, kwargs: Kwargs
) -> tuple[Args, Kwargs]:
    """The call with each declared stride and size taken from the tensors that it now has."""
    named = {**{names[i]: args[i] for i in range(min(len(names), len(args)))}, **kwargs}
    positional, keywords = list(args), dict(kwargs)
    only_tensors = {name: each for name, each in named.items() if isinstance(each, torch.Tensor)}
    for name, value in forecast(left_out, only_tensors).items():
        if name in names[: len(args)]:
            positional[names.index(name)] = value
        else:
            keywords[name] = value
    return tuple(positional), keywords


@torch.compiler.disable
def _check_call(
    tensors: list[torch.Tensor], integers: list[int], name: str, copied: list[int]
) -> None:
    site = _sites[name]
    source, (args, kwargs) = site.source, _bound(site, tensors, integers)
    with ExitStack() as stack:
        for policy, limit in reversed(site.blocks):
            stack.enter_context(_policy.policy(policy, max_copy_bytes=limit))
        plan = source.plan(args, kwargs, None, site.call_site)
    declared = [each.name for each in source.left_out]
    leaves = source.bind(args, kwargs).leaves()
    for position, _ in plan.integers:
        if (stale := leaves[position].name).partition(".")[0] not in declared:
            reason = "it is a stride that a copy changes, and a compiled graph has fixed its value."
            source.refuse_copy(stale, CannotCopy(reason, "declare it with sg.stride_of()"))
    staged = [each for each in plan.tensors if each.copy]
    for each in staged:
        if each.position not in copied:
            reason = "it needs a copy, and the graph was compiled for a layout that needs none."
            source.refuse_copy(each.name, CannotCopy(reason, "compile with dynamic=False"))
    source.count([math.prod(each.view.shape) * each.view.itemsize for each in staged])


@torch.compiler.disable
def _refuse_call(_: list[torch.Tensor], name: str, argument: str, reason: str, fix: str) -> None:
    _sites[name].source.refuse_copy(argument, CannotCopy(reason, fix))


_library = torch.library.Library("strideguard", "FRAGMENT")


def _define(name: str, parameters: str, function: Callable[..., None]) -> None:
    """Defines an operator that has no result, and that a compiler has to keep all the same. Its
    first parameter is a list of tensors."""
    _library.define(f"{name}({parameters}) -> ()", tags=[torch.Tag.needs_exact_strides])
    _library.impl(name, function, "CompositeExplicitAutograd")
    for key in ("Conjugate", "Negative"):
        _library.impl(name, torch.library.fallthrough_kernel, key)
    torch.library.register_fake(f"strideguard::{name}", lambda *arguments: None, lib=_library)
    operator = getattr(torch.ops.strideguard, name).default
    torch.fx.node.has_side_effect(operator)

    def on_first_slice(_: Any, axes: Any, tensors: list[Any], *others: Any) -> tuple[None, None]:
        """Each slice of a batch has the same layout."""
        batched = zip(tensors, axes[0], strict=True)
        operator([x if axis is None else x.select(axis, 0) for x, axis in batched], *others)
        return None, None

    torch.library.register_vmap(operator, on_first_slice, lib=_library)


_define("check_call", "Tensor[] tensors, SymInt[] integers, str site, int[] copied", _check_call)
_define(
    "refuse_call", "Tensor[] tensors, str site, str argument, str reason, str fix", _refuse_call
)
torch.fx.node.has_side_effect(_leave)
