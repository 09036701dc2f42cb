"""A guarded function, as the launcher sees it."""

import inspect
from collections.abc import Sequence
from dataclasses import replace
from types import FrameType
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias
from weakref import WeakValueDictionary

from .. import _core
from .._arrays.libraries import is_tensor, is_torch_capturing
from .._core import Trust
from .._errors import Finding
from .._guard.call import Call, Formal
from .._guard.caller import callers_line
from .._guard.containers import swapped
from .._guard.contract import Contract, Declared
from .._guard.declare import tensor
from .._guard.omitted import left_out_of
from .._guard.origins.flow import Launch
from .._guard.origins.resolve import Judged, origins_of
from .._guard.origins.sites import CallSite
from .._guard.origins.values import Starred, Value
from .._guard.policy import Settings
from .._guard.resolve import is_glob
from .._guard.source import Args, Kwargs, Source
from .._watch.importing import only_inlined, uncompiled
from . import staging, values
from .plan import STALE_GRAD, WRITTEN_BROADCAST, CannotCopy, Plan, Stage, Writes, WrittenBack

if TYPE_CHECKING:
    from .attributes import Attributes

# What the copies have on loan from the caller's arguments, besides their values.
_Lenders: TypeAlias = "tuple[staging.Containers, Attributes | None]"
_ALIGNMENT = 16
# Dynamo can take a string for a constant, and not a source.
sources_by_key: "WeakValueDictionary[str, FunctionSource]" = WeakValueDictionary()


def _aligned(declared: "Declared | None") -> Any:
    """A tensor that is to be contiguous is also aligned as a new one is, unless it says."""
    if isinstance(declared, tuple):
        return tuple(map(_aligned, declared))
    if declared is None or declared.keys is None or not declared.parameter.is_tensor:
        return declared
    if declared.keys.get("layout", "contiguous") != "contiguous":
        return declared
    keys = {"align": _ALIGNMENT, **declared.keys}
    return replace(declared, parameter=declared.unless_said(align=_ALIGNMENT), keys=keys)


def _formal_of(parameter: inspect.Parameter) -> Formal:
    """A default is the function's own business, so it counts as left out."""
    return Formal(parameter.name, is_variadic=parameter.kind is parameter.VAR_POSITIONAL)


class FunctionSource(Source):
    """With `takes_gradients`, the tensors are autograd's, and no write to one is handed back."""

    describe = staticmethod(values.describe)
    none_is_safe = True

    def __init__(
        self,
        name: str,
        parameters: Sequence[inspect.Parameter],
        contract: Contract,
        settings: Settings,
        waivers: Sequence[str],
        *,
        takes_gradients: bool = False,
    ) -> None:
        declared = {key: _aligned(each) for key, each in contract.declarations.items()}
        super().__init__(name, [*map(_formal_of, parameters)], Contract(**declared), settings)
        self.declared, self.waivers, self.takes_gradients = contract, waivers, takes_gradients
        self.resolver.undeclared = tensor(align=_ALIGNMENT)
        self.resolver.require_parameters(
            each.partition(".")[0] for each in waivers if not is_glob(each)
        )
        self._rest = next((each.name for each in parameters if each.kind is each.VAR_KEYWORD), None)
        self._keywords = {
            each.name
            for each in parameters
            if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
        }
        self.key, self.left_out = str(self.identity), left_out_of(contract)
        sources_by_key[self.key] = self
        has_to_bind = self._rest is not None or self.resolver.has_tuples
        self.native = _core.GuardedFunction(
            self.signature, values.holds_no_array, bool(declared), has_to_bind, settings.policy
        )

    def read_only(self, kernel: Any, call: Call) -> frozenset[str]:
        return frozenset(call.tensors())

    def rebuild(self, old: Any, new: Any) -> Any:
        return new

    def device(self) -> None:
        return None

    def _contract_for(self, call: Call) -> _core.Contract:
        """A tensor with no declared role is held to the rules for an input, and is `inferred`."""
        parameters = self.resolver.resolve(call, call.tensors()).parameters
        trust = self.resolver.trust(call, self.waivers)
        changed = [
            each.replace(
                any_memory=True,
                any_layout=each.is_tensor and word == Trust.ALL,
                inferred=each.inferred and not self.takes_gradients,
            )
            for each, word in zip(parameters, trust, strict=True)
        ]
        return _core.Contract(self.name, changed, 0)

    def findings(self, kernel: Any, args: Args, kwargs: Kwargs) -> list[Finding]:
        call = self.bind(args, self.bound(kernel, args, kwargs)[1])
        found = _core.check(self._contract_for(call), call.facts())
        return [each for each in found if each.rule != "aliasing"]

    def plan(self, args: Args, kwargs: Kwargs, assumed: str | None, site: Any = None) -> Plan:
        """With `assumed`, that policy holds, and nothing is logged or refused."""
        return Plan.of(self.native.plan(self, args, kwargs, assumed, site))

    def refuse_copy(self, argument: str, error: CannotCopy) -> NoReturn:
        finding = Finding("layout", "error", str(error), error.fix, argument, "", None, False)
        file, line = callers_line()
        head = _core.printable(f"{self.name}: call refused ({file.rpartition('/')[2]}:{line})")
        self.refuse(f"{head}\n  {_core.printable(argument)}: {error} Fix: {error.fix}.", [finding])

    def count(self, sizes: Sequence[int]) -> None:
        """Counts a repaired call, given the bytes of each copy in and each write-back."""
        if sizes:
            _core.count_copies(self.name, is_torch_capturing(), len(sizes), sum(sizes))

    # What the native side asks.

    @uncompiled
    def learn(self, args: Args, kwargs: Kwargs) -> tuple[_core.Contract, tuple[str, ...], Any]:
        _, names, _ = super().learn(args, kwargs)
        return self._contract_for(self.bind(args, kwargs)), names, None

    @uncompiled
    def bound(self, function: Any, args: Args, kwargs: Kwargs) -> tuple[Any, Kwargs]:
        """The call with its other keywords in one dict, and a function that takes it so."""
        if (rest := self._rest) is None or not kwargs.keys() - self._keywords:
            return function, self.with_room(args, kwargs)

        def spreading(*given: Any, **named: Any) -> Any:
            others = named.pop(rest)
            return function(*given, **named, **others)

        named = {key: each for key, each in kwargs.items() if key in self._keywords}
        others = {key: each for key, each in kwargs.items() if key not in named}
        return spreading, self.with_room(args, named | {rest: others})

    @uncompiled
    def origins(
        self, site: CallSite | None, frame: FrameType | None, _: bool, args: Args, kwargs: Kwargs
    ) -> Judged:
        def with_receiver(launch: Launch) -> Launch:
            """A method gets `self` first, and an autograd.Function its context."""
            is_spread = any(isinstance(each, Starred) for each in launch.args)
            if is_spread or len(launch.args) + 1 != len(args):
                return launch
            return Launch([Value(), *launch.args], launch.keywords, launch.variables, frozenset())

        call = self.bind(args, kwargs)
        return origins_of(
            site,
            frame,
            self.formals,
            call,
            is_direct=True,
            added={},
            pick=with_receiver,
            has_judge=False,
        ).for_judge()

    def refuse_written_broadcast(self, argument: str) -> NoReturn:
        self.refuse_copy(argument, CannotCopy(*WRITTEN_BROADCAST))

    @uncompiled
    def with_originals(self, pairs: Sequence[Any], args: Args, result: Any) -> Any:
        """For copies that were made and written back natively."""
        stages = [WrittenBack(given, copy, Writes(writes)) for given, copy, writes in pairs]
        return self._handed_back(stages, (), args, result, has_failed=False)

    @uncompiled
    def finish(self, made: Sequence[Any], args: Args, result: Any, has_failed: bool) -> Any:
        """For copies that were made natively, and that got more than new values."""
        from .attributes import hand_back_new_grad
        from .torch_geometry import Geometry
        from .torch_stage import Before, TorchStage

        stages, stale = [], []
        for name, given, copy, baseline, writes, history, view, version in made:
            buffers = (given, copy, baseline)
            before = Before(0, (history,), Geometry(given.shape, given.dtype, view))
            stages.append(TorchStage(name, Writes(writes), buffers, [(given, copy)], [before]))
            if version is not None:
                stages[-1].has_own_storage, stages[-1].writes_to_original = True, version
            if hand_back_new_grad(given, copy):
                stale.append(name)
        return self._handed_back(stages, stale, args, result, has_failed=has_failed)

    def _handed_back(
        self,
        stages: Sequence[Stage],
        stale: Sequence[str],
        args: Args,
        result: Any,
        *,
        has_failed: bool,
    ) -> Any:
        """`stale` names the tensors whose copies have had a stale `.grad`."""
        if self.takes_gradients:
            stages = [each for each in stages if each.writes != Writes.NONE]
        staging.write_back(stages, self.refuse_copy, has_failed=has_failed)
        if stale and not has_failed:
            self.refuse_copy(stale[0], CannotCopy(*STALE_GRAD))
        return staging.handed_back(stages, result, args)

    @only_inlined
    def call_with_copies(self, function: Any, args: Args, kwargs: Kwargs, planned: Any) -> Any:
        plan = planned if isinstance(planned, Plan) else Plan.of(planned)
        stages, lenders, (new_args, new_kwargs) = self._staged(args, kwargs, plan)
        try:
            result = function(*new_args, **new_kwargs)
        except BaseException:
            self._finish(stages, lenders, args, None, has_failed=True)
            raise
        return self._finish(stages, lenders, args, result, has_failed=False)

    @uncompiled
    def _finish(
        self,
        stages: Sequence[Stage],
        lenders: _Lenders,
        args: Args,
        result: Any,
        *,
        has_failed: bool,
    ) -> Any:
        containers, attributes = lenders
        containers.hand_back(stages)
        stale = [] if attributes is None else attributes.hand_back(stages)
        result = swapped(result, containers.pairs)
        return self._handed_back(stages, stale, args, result, has_failed=has_failed)

    @uncompiled
    def _staged(
        self, args: Args, kwargs: Kwargs, plan: Plan
    ) -> tuple[list[Stage], _Lenders, tuple[Args, Kwargs]]:
        call = self.bind(args, kwargs)
        leaves = values.leaves_in(call)
        if any(is_tensor(leaves[each.position]) for each in plan.tensors):
            from .attributes import Attributes, with_gradients

            stages = staging.stages_for(*with_gradients(plan, leaves), self.refuse_copy)
            attributes = Attributes(stages)
        else:
            stages, attributes = staging.stages_for(plan, leaves, self.refuse_copy), None
        ways = {Writes.CHANGES: 2}
        self.count([s.bytes for s in stages if s.bytes for _ in range(ways.get(s.writes, 1))])
        copies = {id(given): new for stage in stages for given, new in stage.pairs}
        is_planned = {each.position for each in plan.tensors}
        new = [
            copies.get(id(each), each) if position in is_planned else each
            for position, each in enumerate(leaves)
        ]
        for position, value in plan.integers:
            new[position] = value
        made: list[tuple[Any, Any]] = []
        taken = iter(new)
        changed = [values.rebuilt(node, node.value, taken.__next__, made) for node in call.nodes]
        return stages, (staging.Containers(made), attributes), call.with_values(changed)
