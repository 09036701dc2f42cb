"""One run of the function under test, forward and backward."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

from .._libraries import find_library


def _results(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping):
        for key, member in value.items():
            yield from _results(f"{name}[{key!r}]", member)
    elif isinstance(value, tuple | list):
        for index, member in enumerate(value):
            yield from _results(f"{name}[{index}]", member)
    elif isinstance(value, int | float | complex) or find_library(value) is not None:
        yield name, value


def is_tensor(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def _same_random_numbers(arguments: Sequence[Any]) -> AbstractContextManager[object]:
    """Every run starts from one state of PyTorch's generators, as dropout needs."""
    tensors = list(filter(is_tensor, arguments))
    if not tensors:
        return nullcontext()
    gpus = {each.get_device() for each in tensors if each.is_cuda}
    context: AbstractContextManager[object] = sys.modules["torch"].random.fork_rng(devices=gpus)
    return context


class Outcome(NamedTuple):
    values: dict[str, Any]  # All that is to be compared, by name.
    gradients: dict[str, Any]  # Those that the backward pass was given, by the result's name.


class Trial(NamedTuple):
    function: Callable[..., Any]
    names: Sequence[str]
    differentiated: Sequence[int] = ()  # The positions of the arguments that get a gradient.

    def run(self, arguments: Sequence[Any], gradients: Mapping[str, Any] | None = None) -> Outcome:
        """It takes the arguments and gradients over. With no gradients, it draws some."""
        leaves = [arguments[position].requires_grad_() for position in self.differentiated]
        given = list(arguments)
        for position, leaf in zip(self.differentiated, leaves, strict=True):
            given[position] = _alias(leaf)
        with _same_random_numbers(arguments):
            values = dict(_results("the result", self.function(*given)))
            live = {
                name: each for name, each in values.items() if getattr(each, "requires_grad", False)
            }
            # A backward pass may write over what the forward pass made.
            values |= {name: each.detach().clone() for name, each in live.items()}
            if gradients is None:
                gradients = _draw_gradients(live if leaves else {})
                given_gradients = {name: each.clone() for name, each in gradients.items()}
            else:
                given_gradients = dict(gradients)
            if given_gradients:
                found = sys.modules["torch"].autograd.grad(
                    [live[name] for name in given_gradients],
                    leaves,
                    list(given_gradients.values()),
                    allow_unused=True,
                )
                for position, gradient in zip(self.differentiated, found, strict=True):
                    values[f"the gradient of {self.names[position]}"] = gradient
        for name, argument in zip(self.names, arguments, strict=True):
            if find_library(argument) is not None:
                values[contents_of(name)] = argument
        return Outcome(values, dict(gradients))


def contents_of(name: str) -> str:
    return f"what is left in {name}"


def _alias(leaf: Any) -> Any:
    """The same memory as no leaf, which a function may then change in place."""
    torch = sys.modules["torch"]
    steps = {
        "forward": staticmethod(lambda ctx, tensor: tensor.data),
        "backward": staticmethod(lambda ctx, gradient: gradient),
    }
    return type("Alias", (torch.autograd.Function,), steps).apply(leaf)  # type: ignore[attr-defined]


def _draw_gradients(results: Mapping[str, Any]) -> dict[str, Any]:
    if not results:
        return {}
    torch = sys.modules["torch"]
    generator = torch.Generator().manual_seed(0)
    return {
        name: torch.randn(
            each.shape,
            dtype=torch.complex128 if each.is_complex() else torch.float64,
            device="cpu",
            generator=generator,
        ).to(each)
        for name, each in results.items()
    }
