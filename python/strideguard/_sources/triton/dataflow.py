"""Which pointer parameters a kernel may write, from its Triton IR.

A pointer is followed through the operations that are known only to compute or read. Any other
operation that it reaches may write through it, or let it escape.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

_COMPUTES = re.compile(
    r"(arith|math)\..*|tt\.(addptr|advance|bitcast|broadcast|cat|expand_dims|int_to_ptr|join"
    r"|make_tensor_descriptor|make_tensor_ptr|ptr_to_int|reshape|splat|split|trans|unsplat)"
)
_READS = {"tt.load", "tt.descriptor_load", "tt.descriptor_gather"}
# What comes of these is a truth value, or nothing, and cannot become an address.
_LOOKS = {"arith.cmpi", "tt.print"}
_ENDS_A_BLOCK = {"scf.yield", "scf.condition"}


class _Operation(NamedTuple):
    name: str
    operands: list[int]
    results: list[int]
    regions: list[int]


class _Flow:
    """Values are known by their ids. walk() visits an operation after all that it holds."""

    def __init__(self, module: Any) -> None:
        self.sources: defaultdict[int, set[int]] = defaultdict(set)
        self.written: set[int] = set()
        self.entry: list[tuple[int, str]] = []
        self._blocks: defaultdict[int, dict[int, list[int]]] = defaultdict(dict)  # By region.
        self._types: dict[int, str] = {}
        self._yielded: dict[int, list[int]] = {}  # By region.
        self._branched: defaultdict[int, list[int]] = defaultdict(list)  # By region.
        module.walk(self._visit)

    def _visit(self, native: Any) -> None:
        block = native.get_block()
        if block is None:
            return
        region = block.get_parent().id()
        if block.id() not in self._blocks[region]:
            arguments = [block.get_argument(i) for i in range(block.get_num_arguments())]
            self._blocks[region][block.id()] = [each.id() for each in arguments]
            self._types.update((each.id(), str(each.get_type())) for each in arguments)
        operation = _Operation(
            native.get_name(),
            [native.get_operand(i).id() for i in range(native.get_num_operands())],
            [native.get_result(i).id() for i in range(native.get_num_results())],
            [native.get_region(i).id() for i in range(native.get_num_regions())],
        )
        if operation.name == "tt.func":
            self._function(operation, is_kernel=native.get_str_attr("sym_visibility") != "private")
        else:
            self._operation(operation, region)

    def _operation(self, operation: _Operation, region: int) -> None:
        name, operands, results, regions = operation
        if name in _ENDS_A_BLOCK:
            self._yielded[region] = operands[1:] if name == "scf.condition" else operands
        elif name in ("cf.br", "cf.cond_br"):
            self._branched[region] += operands
        elif name == "scf.if":
            for each in regions:
                self._pair(results, self._yielded.get(each, results))
        elif name == "scf.for":
            # Its first operands are the bounds and the step, which give the counter.
            counter, *carried = self._arguments(regions[0])
            self._mix([counter], operands[:3])
            self._pair(carried, operands[3:])
            self._pair(carried, self._yielded[regions[0]])
            self._pair(results, carried)
        elif name == "scf.while":
            before, after = regions
            self._pair(self._arguments(before), operands)
            self._pair(self._arguments(before), self._yielded[after])
            self._pair(self._arguments(after), self._yielded[before])
            self._pair(results, self._yielded[before])
        elif name in _READS:
            self._mix(results, operands[1:])
        elif name in _LOOKS:
            pass
        elif _COMPUTES.fullmatch(name):
            self._mix(results, operands)
        else:
            self.written.update(operands)
            for each in regions:
                self.written.update(self._yielded.get(each, ()), self._branched[each])

    def _function(self, operation: _Operation, is_kernel: bool) -> None:
        [body] = operation.regions
        parameters, *later_blocks = self._blocks[body].values()
        for arguments in later_blocks:
            self._mix(arguments, self._branched[body])
        if is_kernel:
            self.entry = [(each, self._types[each]) for each in parameters]

    def _arguments(self, region: int) -> list[int]:
        [arguments] = self._blocks[region].values()
        return arguments

    def _pair(self, targets: list[int], sources: list[int]) -> None:
        for target, source in zip(targets, sources, strict=True):
            self.sources[target].add(source)

    def _mix(self, targets: Iterable[int], sources: list[int]) -> None:
        for target in targets:
            self.sources[target].update(sources)


def pointers_written(module: Any) -> list[bool]:
    """For each pointer or tensor descriptor among the kernel's parameters, in order."""
    flow = _Flow(module)
    reached, pending = set(flow.written), list(flow.written)
    while pending:
        new = flow.sources[pending.pop()] - reached
        reached |= new
        pending += new
    return [
        value in reached
        for value, kind in flow.entry
        if kind.startswith(("!tt.ptr", "!tt.tensordesc"))
    ]
