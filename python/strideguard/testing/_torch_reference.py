"""Runs a reference that is written in PyTorch, with its gradients."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from .._guard.containers import mapped, values_in
from ._reference import Runner

# With a seed that tests use, a random gradient would be a copy of one of their inputs.
_SEED = 0x9E3779B9
_HALVES = (torch.float16, torch.bfloat16)
_WORKING = (*_HALVES, torch.float32, torch.float64)
_CASTS = {"float", "half", "bfloat16", "double"}
# These sum over one of the last two axes, forward and backward.
_MATMULS = {"matmul", "__matmul__", "__rmatmul__", "mm", "bmm", "addmm", "baddbmm", "mv", "addmv"}
_MATMULS |= {"scaled_dot_product_attention", "multi_head_attention_forward"}
# These may sum over several axes at once.
_CONTRACTIONS = {"linear", "einsum", "tensordot", "conv1d", "conv2d", "conv3d"}


def _as_tf32(tensor: torch.Tensor) -> torch.Tensor:
    """Truncated, which errs more than rounding does. Gradients pass through."""
    plain = tensor.detach()
    return tensor + ((plain.view(torch.int32) & -(1 << 13)).view(torch.float32) - plain)


def _is_float32(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.dtype == torch.float32


def _longest_sum(name: str, tensor: torch.Tensor) -> int:
    if name in _CONTRACTIONS and tensor.dim() and tensor.numel():
        return int(max(tensor.shape[-1], tensor.numel() // tensor.shape[-1]))
    return max(tensor.shape[-2:], default=0)


class _InOneDtype(TorchFunctionMode):
    """Runs every operation in one floating dtype. That takes in a module's weights, and undoes the
    casts that a reference makes, such as `x.float()`."""

    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self.dtype = dtype

    def _cast(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor) and value.dtype in _WORKING:
            return value.to(self.dtype)
        return self.dtype if isinstance(value, torch.dtype) and value in _WORKING else value

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name = getattr(func, "__name__", "")
        kwargs = kwargs or {}
        if name in _CASTS:
            return args[0].to(self.dtype)
        if name in ("__get__", "view"):
            return func(*args, **kwargs)
        # A tensor that is written must stay the caller's own.
        is_in_place = name == "__setitem__" or (name.endswith("_") and not name.endswith("__"))
        written = args[:1] if is_in_place else ()
        options = {key: each if key == "out" else self._cast(each) for key, each in kwargs.items()}
        return func(*written, *mapped(args[len(written) :], self._cast), **options)


class _FusedSoftmax(torch.autograd.Function):
    """A softmax whose gradient is that of fused attention. Such a kernel takes each row's sum of
    probabilities times gradients from its own output, which has been rounded to 16 bits."""

    @staticmethod
    def forward(context: Any, scores: Any, probabilities: Any, axis: int, half: torch.dtype) -> Any:
        context.save_for_backward(probabilities)
        context.axis, context.half = axis, half
        return probabilities.clone()

    @staticmethod
    def backward(context: Any, *incoming: Any) -> Any:
        probabilities, gradient = context.saved_tensors[0].float(), incoming[0].float()
        total = (probabilities * gradient).sum(context.axis, keepdim=True).to(context.half)
        return probabilities * (gradient - total), None, None, None


class _OnTensorCores(TorchFunctionMode):
    """Rounds what a kernel on tensor cores must round, such as the factors of each matrix product.
    A reference that widens its inputs would else be more exact than any fast kernel can be."""

    def __init__(self, half: torch.dtype | None, tf32: bool) -> None:
        super().__init__()
        self.half = half
        self.tf32 = tf32
        self.longest_sum = 0

    def _narrow(self, value: Any) -> Any:
        return value.to(self.half) if _is_float32(value) and self.half else value

    def _round(self, value: Any) -> Any:
        if not _is_float32(value):
            return value
        return _as_tf32(value) if self.tf32 else self._narrow(value).float()

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name == "softmax" and self.half and self.longest_sum:
            return self._softmax(func, args, kwargs)
        if name not in _MATMULS and name not in _CONTRACTIONS:
            return func(*args, **kwargs)
        tensors = [each for each in values_in((args, kwargs)) if isinstance(each, torch.Tensor)]
        self.longest_sum = max([self.longest_sum, *(_longest_sum(name, each) for each in tensors)])
        if name == "scaled_dot_product_attention" and self.half:
            args, kwargs = mapped((args, kwargs), self._narrow)
            return func(*args, **kwargs).to(tensors[0].dtype)
        result = func(*mapped(args, self._round), **kwargs)
        if isinstance(result, torch.Tensor) and result.requires_grad:
            result.register_hook(self._round)
        return result

    def _softmax(self, func: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        axis = args[1] if len(args) > 1 else kwargs.get("dim")
        if axis is None or not args:
            return func(*args, **kwargs)
        probabilities = func(*args, **kwargs).detach()
        return _FusedSoftmax.apply(args[0], probabilities, axis, self.half)


@contextmanager
def _default_dtype(dtype: torch.dtype) -> Iterator[None]:
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


def _gradients(results: Sequence[Any], cotangents: Sequence[Any], inputs: list[Any]) -> list[Any]:
    pairs = [
        # Each is a copy, since some kernels write over the gradient that they are given.
        (result, cotangent.to(result.dtype, copy=True).reshape(result.shape))
        for result, cotangent in zip(results, cotangents, strict=True)
        if cotangent is not None and result.requires_grad
    ]
    if not pairs:
        return [None] * len(inputs)
    outputs, incoming = zip(*pairs, strict=True)
    return list(
        torch.autograd.grad(outputs, inputs, incoming, retain_graph=True, allow_unused=True)
    )


class TorchRunner(Runner):
    def _tensors(self) -> list[torch.Tensor]:
        """Each once, though it may be passed twice."""
        values = values_in(self.inputs)
        return list({id(each): each for each in values if isinstance(each, torch.Tensor)}.values())

    def differentiable(self) -> list[Any]:
        return [each for each in self._tensors() if each.requires_grad]

    def expects_gradients(self) -> bool:
        return torch.is_grad_enabled() and bool(self.differentiable())

    def _nudge(self, array: Any, seed: int) -> Any:
        if not isinstance(array, torch.Tensor) or array.element_size() == 1:
            return array
        generator = torch.Generator(array.device).manual_seed(_SEED - 1 - seed)
        steps = torch.randint(-1, 2, array.shape, generator=generator, device=array.device)
        moved = array.detach() * (1 + steps.to(array.dtype) * torch.finfo(array.dtype).eps)
        return moved.requires_grad_(array.requires_grad)

    def _run(self, dtype: str | None, cotangents: Sequence[Any]) -> list[Any]:
        wanted = getattr(torch, dtype) if dtype else None
        starts = {
            id(each): each.detach()
            .to(wanted if wanted and each.is_floating_point() else each.dtype)
            .requires_grad_(bool(cotangents) and each.requires_grad)
            for each in self._tensors()
        }
        with torch.set_grad_enabled(bool(cotangents)):
            copies = {key: each.clone() for key, each in starts.items()}
            results = values_in(
                self._call(mapped(self.inputs, lambda x: copies.get(id(x), x)), wanted)
            )
        self.result_count = len(results)
        if len(cotangents) == len(results):
            inputs = [starts[id(each)] for each in self.differentiable()]
            found = zip(inputs, _gradients(results, cotangents, inputs), strict=True)
            results += [torch.zeros_like(x) if each is None else each for x, each in found]
        return [each.detach() if isinstance(each, torch.Tensor) else each for each in results]

    def _call(self, inputs: Sequence[Any], dtype: torch.dtype | None) -> Any:
        if dtype is not None:
            with _default_dtype(dtype), _InOneDtype(dtype):
                return self.function(*inputs)
        half = next((each.dtype for each in self._tensors() if each.dtype in _HALVES), None)
        mode = _OnTensorCores(half, self.tf32)
        with mode:
            result = self.function(*inputs)
        self.matmul_terms = mode.longest_sum
        return result

    def cotangents(self, results: Sequence[Any]) -> list[Any]:
        def draw(position: int, result: Any) -> Any:
            if not isinstance(result, torch.Tensor) or not result.requires_grad:
                return None
            generator = torch.Generator(result.device).manual_seed(_SEED + position)
            drawn = torch.randn(result.shape, generator=generator, device=result.device)
            return drawn.to(result.dtype)

        drawn = [draw(*each) for each in enumerate(results)] if self.differentiable() else []
        return drawn if any(each is not None for each in drawn) else []

    def gradients(self, results: Sequence[Any], cotangents: Sequence[Any]) -> list[Any]:
        return _gradients(results, cotangents, self.differentiable())

    def read_flat(self, array: Any) -> Any:
        if not isinstance(array, torch.Tensor) or array.is_contiguous():
            return None
        stored = array.untyped_storage().nbytes() // array.element_size()
        if array.storage_offset() + array.numel() > stored:
            return None
        return array.detach().as_strided([array.numel()], [1]).view(array.shape)
