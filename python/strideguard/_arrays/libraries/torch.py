from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch.autograd import forward_ad

from ... import _core, _slower
from ..._core import HOST, MANAGED, View
from ..._errors import InvalidArgument
from ..devices import first_gpu, ordinal_of
from .base import Library
from .opaque import carrier_of, is_opaque, known_or_opaque
from .words import as_words

PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)
# PyTorch for ROCm calls AMD's GPUs "cuda" too.
FIRST_GPU = first_gpu(is_rocm=torch.version.hip is not None)
_core.read_torch(*PLAIN_TYPES, FIRST_GPU)


def _keys(*names: str) -> list[Any]:
    """The dispatch keys that this PyTorch has by these names."""
    return [key for key in map(torch._C._parse_dispatch_key, names) if key is not None]


# The modes that trace before the dispatcher are on no dispatch stack, and turn the first key on
# instead. The second is that of torch.jit.trace. torch.func turns on one of the other two.
_TRACING_KEYS = _keys("PreDispatch", "Tracer")
_RECORDING_KEYS = _TRACING_KEYS + _keys(
    "FuncTorchDynamicLayerFrontMode", "FuncTorchDynamicLayerBackMode"
)
_is_on = torch._C._dispatch_tls_is_dispatch_key_included


def _lend_runtime() -> None:
    """If this PyTorch lacks a part of it, copies and reductions go through the class below."""
    # Inductor's allocation functions skip the argument parser and the dispatcher of torch.empty.
    guards = getattr(torch._C._dynamo, "guards", None)
    empty_on_host = getattr(guards, "_empty_strided_cpu", None)
    on_gpu = {
        "empty_on_gpu": getattr(guards, "_empty_strided_cuda", None),
        "current_gpu": getattr(torch._C, "_cuda_getDevice", None),
        "current_stream": getattr(torch._C, "_cuda_getCurrentRawStream", None),
    }
    is_usable = empty_on_host is not None and hasattr(forward_ad, "_current_level")
    is_usable = is_usable and _core.use_libtorch(
        [*map(int, _RECORDING_KEYS)],
        int(torch._C.DispatchKey.ADInplaceOrView),
        torch._C._len_torch_dispatch_stack,
        forward_ad,
        torch.autograd.function.FunctionCtx,
    )
    if is_usable:
        _core.use_torch_runtime(torch, empty_on_host, **on_gpu)
    if not is_usable or (torch.version.cuda and None in on_gpu.values()):
        _slower.note(
            "This PyTorch lacks the internal functions that strideguard knows",
            "repairs, copies and reductions go through Python, which is slower",
        )


_lend_runtime()


def is_traced(tensor: torch.Tensor) -> bool:
    """Whether it only stands for a tensor, in a graph that is being recorded."""
    return type(tensor) not in PLAIN_TYPES and bool(torch._subclasses.fake_tensor.is_fake(tensor))


def _require_memory(tensor: torch.Tensor) -> None:
    if tensor.layout != torch.strided or tensor.is_nested:
        raise InvalidArgument("the tensor is sparse, nested or MKL-DNN, and has no strided storage")
    if tensor.device.type not in ("cpu", "cuda"):
        raise InvalidArgument(f"the tensor is on {tensor.device}, neither the host nor CUDA")
    is_wrapper = hasattr(tensor, "__tensor_flatten__") or is_traced(tensor)
    is_wrapper = is_wrapper or torch._is_functional_tensor(tensor)
    if is_wrapper or torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        raise InvalidArgument(
            f"the {type(tensor).__name__} is a wrapper, with no memory of its own"
        )


def device_number(device: torch.device) -> int:
    """Any device but a GPU counts as the host."""
    if device.type != "cuda":
        return HOST
    return FIRST_GPU + int(torch.cuda.current_device() if device.index is None else device.index)


def torch_device(device: int) -> torch.device:
    """Memory that every GPU can reach counts as the current GPU's."""
    if device == HOST:
        return torch.device("cpu")
    ordinal = torch.cuda.current_device() if device == MANAGED else ordinal_of(device)
    return torch.device("cuda", ordinal)


def dtype_of(tensor: torch.Tensor) -> str:
    """What a view calls its dtype."""
    dtype = known_or_opaque(str(tensor.dtype), tensor.element_size())
    if is_opaque(dtype) and tensor.is_conj():
        raise InvalidArgument(
            f"the conj bit of a tensor of {tensor.dtype} is set, and that dtype is not known; call "
            "resolve_conj() first"
        )
    return dtype


def carried(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor, or its bits if PyTorch may lack even a copy for its dtype. Floats stay as they
    are, since they can have gradients and lazy bits."""
    if tensor.is_floating_point() or tensor.is_complex():
        return tensor
    dtype = dtype_of(tensor)
    return tensor.view(getattr(torch, carrier_of(dtype))) if is_opaque(dtype) else tensor


def cloned(tensor: torch.Tensor) -> torch.Tensor:
    """As detach().clone(), for any dtype."""
    bits = carried(plain := tensor.detach())
    return plain.clone() if bits is plain else bits.clone().view(tensor.dtype)


def tensor_of(view: View) -> torch.Tensor:
    """It does not keep the memory alive."""
    device, dtype = torch_device(view.device), getattr(torch, carrier_of(view.dtype))
    reach = sum((size - 1) * step for size, step in zip(view.shape, view.strides, strict=True))
    size = 0 if 0 in view.shape else (reach + 1) * view.itemsize
    storage = torch._C._construct_storage_from_data_pointer(view.address, device, size)
    tensor = torch.empty(0, dtype=dtype, device=device).set_(storage, 0, view.shape, view.strides)
    is_conj, is_neg = view.place[-2:]
    tensor = tensor.conj() if is_conj else tensor
    return torch._neg_view(tensor) if is_neg else tensor


def _positions(view: View, first: int, device: torch.device) -> torch.Tensor:
    """How many elements past the address `first` each element of the view lies."""
    positions = torch.full((), (view.address - first) // view.itemsize, device=device)
    for size, stride in zip(view.shape, view.strides, strict=True):
        positions = positions[..., None] + torch.arange(size, device=device) * stride
    return positions


class Torch(Library):
    def view(self, array: torch.Tensor) -> View:
        if type(array) not in PLAIN_TYPES:
            _require_memory(array)
        if (view := _core.torch_view(array)) is not None:
            return view
        # The dtype is not one of DLPack's, or this PyTorch cannot be read natively.
        _require_memory(array)
        if array.dtype in (torch.float32, torch.float16, torch.bfloat16):
            _slower.note(
                "This PyTorch's tensors cannot be read natively",
                "each is read through Python, which is slower",
            )
        storage = array.untyped_storage()
        return View(
            storage.data_ptr() + array.storage_offset() * array.element_size(),
            dtype_of(array),
            array.shape,
            array.stride(),
            device_number(array.device),
            storage=(storage.data_ptr(), storage.nbytes()),
            conj=array.is_conj(),
            neg=array.is_neg(),
        )

    def empty(self, shape: Sequence[int], dtype: str, device: int) -> torch.Tensor:
        kind = getattr(torch, carrier_of(dtype))
        return torch.empty(shape, dtype=kind, device=torch_device(device))

    def over(self, memory: torch.Tensor, view: View) -> torch.Tensor:
        offset = (view.address - memory.data_ptr()) // view.itemsize
        array = memory.new_empty(0, dtype=getattr(torch, carrier_of(view.dtype)))
        return array.set_(memory.untyped_storage(), offset, view.shape, view.strides)

    def readable(self, array: torch.Tensor) -> torch.Tensor:
        return array.resolve_neg()

    def is_followed(self, arrays: Sequence[torch.Tensor]) -> bool:
        is_recorded = any(map(_is_on, _RECORDING_KEYS)) or torch._C._len_torch_dispatch_stack() > 0
        return is_recorded or any(
            type(array) not in PLAIN_TYPES
            or (array.requires_grad and torch.is_grad_enabled())
            or forward_ad.unpack_dual(array).tangent is not None
            for array in arrays
        )

    def is_recording(self) -> bool:
        if torch.compiler.is_dynamo_compiling():
            # torch.compile breaks its graph at what it cannot record, and an export cannot. The
            # Dynamo of PyTorch 2.11 takes is_exporting() to be true in both, but not its flag.
            flag = getattr(torch.compiler, "_is_exporting_flag", True)
            return torch.compiler.is_exporting() and flag
        return bool(
            any(map(_is_on, _TRACING_KEYS))
            or torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.PROXY) is not None
        )

    def on(self, device: int) -> AbstractContextManager[object]:
        return nullcontext() if device == HOST else torch.cuda.device(ordinal_of(device))

    def stream(self, device: int) -> int:
        return 0 if device == HOST else int(torch._C._cuda_getCurrentRawStream(ordinal_of(device)))

    def wait(self, device: int) -> None:
        torch.cuda.current_stream(ordinal_of(device)).synchronize()

    def is_capturing(self, device: int) -> bool:
        return device != HOST and bool(torch.cuda.is_current_stream_capturing())

    def copy(self, destination: View, source: View) -> None:
        views = (destination, source)
        # As words, the bits stay as they are, and PyTorch needs no kernel for the dtype.
        is_bitwise = destination.dtype == source.dtype and not any(x.is_lazy for x in views)
        target, values = map(tensor_of, as_words(*views) if is_bitwise else views)
        target.copy_(values)

    def to_host(self, source: View) -> bytes:
        return bytes(tensor_of(source).cpu().numpy().data)

    def copy_changes(self, destination: View, source: View, baseline: View) -> None:
        if 0 in destination.shape:
            return
        target, *compared = as_words(destination, source, baseline)
        now, before = map(tensor_of, compared)
        # PyTorch's masked stores either rewrite the other elements or wait for the GPU, which a
        # graph cannot. So every word is stored by index, and the unchanged go to a spare word.
        spare = now.new_empty(())
        reach = zip(target.shape, target.strides, strict=True)
        last = target.address + sum((size - 1) * stride for size, stride in reach) * target.itemsize
        begin, end = min(target.address, spare.data_ptr()), max(last, spare.data_ptr())
        words = (end - begin) // target.itemsize + 1
        memory = tensor_of(View(begin, target.dtype, [words], [1], target.device))
        places = torch.where(
            (now != before).any(-1, keepdim=True),
            _positions(target, begin, now.device),
            (spare.data_ptr() - begin) // target.itemsize,
        )
        memory.index_put_((places,), now)
