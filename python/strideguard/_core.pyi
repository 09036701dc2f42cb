"""The C++ library. A device is a GPU's ordinal, HOST or MANAGED, and a stream is a cudaStream_t."""

import enum
import os
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, TypeVar

from ._errors import Finding

_Array = TypeVar("_Array")

__version__: str
HOST: int
MANAGED: int
STATE_WORDS: int

# Views.

class View:
    """Strides count elements. `storage` is an address and a size in bytes."""

    def __init__(
        self,
        address: int,
        dtype: str,
        shape: Sequence[int],
        strides: Sequence[int],
        device: int,
        *,
        storage: tuple[int, int] | None = None,
        read_only: bool = False,
        conj: bool = False,
        neg: bool = False,
        owner: object = None,
    ) -> None: ...
    address: int
    dtype: str
    itemsize: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    device: int
    is_contiguous: bool
    is_lazy: bool  # Its conj or neg bit is set.
    def as_strided(self, shape: Sequence[int], strides: Sequence[int], /) -> View: ...

def allocate(size: int, device: int, /) -> View: ...
def itemsize(dtype: str, /) -> int: ...
def contiguous_strides(shape: Sequence[int], /) -> tuple[int, ...]: ...
def read_torch(tensor_type: type, parameter_type: type, /) -> None:
    """From now on, objects of just these types are read without any Python code, if they can be."""

def torch_view(tensor: Any, /) -> View | None:
    """None if it cannot be read that way."""

def exchanged_view(array: Any, /) -> View | None:
    """None if its type has no DLPack exchange API."""

def capsule_view(capsule: Any, /) -> View: ...
def to_dlpack(view: View, /) -> Any: ...

# Contracts.

class Other(enum.Enum):
    """What stands for a value that is neither a tensor nor a number."""

    PLAIN = 0  # It cannot be a stride.
    OPAQUE = 1  # It could hold anything.
    OMITTED = 2
    TRACED = 3  # It stands for a tensor or a number in a graph.

class Role(enum.Enum):
    IN = 0
    OUT = 1
    INOUT = 2
    SCALAR = 3
    STRIDE = 4
    SIZE = 5
    UNDECLARED = 6

class Parameter:
    name: str
    role: Role
    is_list: bool
    of: list[str]
    axis: int
    scale: int
    is_tensor: bool
    is_derived: bool
    has_dtypes: bool
    shape_names: list[str]
    named_tensors: list[str]
    def replace(
        self,
        *,
        name: str | None = None,
        role: Role | None = None,
        is_list: bool | None = None,
        optional: bool | None = None,
        inferred: bool | None = None,
        axis: int | None = None,
        dtype: str | None = None,
        value_type: str | None = None,
    ) -> Parameter: ...

class Contract:
    kernel: str
    parameters: list[Parameter]
    def __init__(
        self, kernel: str, parameters: Sequence[Parameter], list_length: int, /
    ) -> None: ...

def parse_parameter(json: str, place: str, /) -> Parameter: ...
def parse_contract(json: str, /) -> Contract: ...
def read_contract(path: str | os.PathLike[str], /) -> Contract: ...
def check(contract: Contract, facts: list[Any], /) -> list[Finding]: ...
def result_type(facts: list[Any], /) -> str | None: ...
def printable(text: str, /) -> str: ...
def did_you_mean(word: str, known: Sequence[str], /) -> str: ...

# Launches.

class Signature:
    """A kernel's parameters, and what has been learnt of its calls. _guard/source.py has more."""

    def __init__(
        self,
        kernel: str,
        identity: int,
        names: tuple[str, ...],
        defaults: tuple[Any, ...],
        is_constant: dict[str, bool],
        variadic: int | None,
        describe: Callable[[Any], Any],
        is_torch: bool,
        infers: bool,
        forecasts: bool,
        has_tuples: bool,
    ) -> None: ...
    def launch(
        self,
        source: object,
        kernel: Any,
        run: Callable[..., Any] | None,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        grid: Any,
        block: Any,
        may_copy: bool,
        /,
    ) -> Any: ...

class Code:
    """A kernel's code, for calls that have `arguments` values once they are laid flat."""

    serial: int
    blind_spot: str | None
    has_folded_ones: bool
    general: Callable[[], Code | None]
    def __init__(
        self,
        llvm_ir: str,
        places: Sequence[tuple[str, int | None]],
        arguments: int,
        constants: Sequence[int],
        waivers: Sequence[str],
    ) -> None:
        """`places` has the name of each of the IR's parameters, and its argument's position."""
    def judge(
        self, facts: list[Any], grid: Sequence[int], /
    ) -> tuple[str, list[tuple[str, str, Finding | None, bool, bool]]]:
        """The worst verdict, and a row for each pointer as KernelRecord.add() takes it."""

def can_read_ir() -> bool: ...
def running_source() -> Any:
    """The source whose kernel this thread is launching, or None."""

def start_reporting() -> None:
    """From now on, each launch is counted in its source's record()."""

def call_between(before: Any, after: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Calls mark = before(), then the function, and last after(mark, None), even if it raised."""

def default_policy() -> str: ...
def require_policy(name: str, /) -> None: ...
def copy_stats() -> dict[str, list[int]]:
    """Launches, copies and bytes; and then the same under capture."""

def reset_copy_stats() -> None: ...

# Copies and reductions.

class Sums:
    """The checked inputs of a reduction, with the shape and dtype of its result."""

    shape: tuple[int, ...]
    kept_shape: tuple[int, ...]  # With a 1 for each reduced axis.
    dtype: str
    def __init__(
        self, x: View, y: View | None, axes: Sequence[int] | None, stream: int
    ) -> None: ...

def has_gpu() -> bool: ...
def synchronize(stream: int, /) -> None: ...
def overlaps(a: View, b: View, /) -> bool: ...
def copy(destination: View, source: View, stream: int, /) -> None: ...
def reducible(dtype: str, /) -> str:
    """Its usual name. Raises InvalidArgument unless a sum can be rounded to it."""

def reduce_into(
    values: View, bounds: View | None, sums: Sums, method: str, scratch: object
) -> None: ...
def accumulate(state: View, sums: Sums, /) -> None: ...
def round_into(value: View, state: View, stream: int, /) -> None: ...
def use_torch_runtime(
    torch: ModuleType,
    recorders: tuple[Callable[[], object], ...],
    empty_on_host: Any,
    empty_on_gpu: Callable[..., Any] | None,
    current_gpu: Callable[[], int] | None,
    current_stream: Callable[[int], int] | None,
) -> None:
    """Turns the next two on. Each `empty` takes a shape, strides and a dtype."""

def torch_contiguous(x: _Array, /) -> _Array | None:
    """None unless it is a plain tensor that PyTorch need not follow, on the host or current GPU."""

def torch_reduce(
    arrays: tuple[Any, ...],
    axes: Sequence[int] | None,
    method: str,
    dtype: str | None,
    keepdims: bool,
    with_bound: bool,
    /,
) -> list[Any] | None:
    """The values, and the bounds if they are wanted. None unless all are such tensors."""

# For tests.

class Comparison:
    """str() of it gives the verdict, and the element that decides it."""

    explanation: str  # "rounding only", "inconclusive" or "not explained by rounding"
    elements: int
    inconclusive: int
    not_explained: int
    most_ulps: float
    most_ulps_text: str

def odd_layouts(model: View, /) -> list[tuple[str, tuple[int, ...], int, int]]: ...
def compare(
    result: View, sums: Sums, accumulator: str | None, depth: int | None, products: str | None
) -> Comparison: ...
def condition_numbers(sums: Sums, /) -> list[float]: ...
def fill_ill_conditioned(x: View, y: View | None, condition: float, seed: int) -> float: ...
