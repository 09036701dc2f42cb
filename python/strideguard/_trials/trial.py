"""One run of the function under test, forward and backward."""

import random
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any, NamedTuple

from .._arrays.libraries import dtype_name, find_library, is_tensor
from .._guard.containers import leaves


def _results(value: Any) -> dict[str, Any]:
    return {
        name: each
        for name, each in leaves("the result", value)
        if isinstance(each, int | float | complex) or find_library(each) is not None
    }


def is_freed(tensor: Any) -> bool:
    """Whether its storage has been resized to nothing, as FSDP does to save memory."""
    is_strided = tensor.layout == sys.modules["torch"].strided and not tensor.is_nested
    return bool(is_strided and tensor.numel() > 0 and tensor.untyped_storage().nbytes() == 0)


def _snapshot(value: Any) -> Any:
    """A backward pass, or the next run, may write over a result."""
    if is_tensor(value):
        from .._arrays.libraries.torch import cloned

        return None if is_freed(value) else cloned(value)
    return value.copy() if hasattr(value, "copy") else value


@contextmanager
def _same_random_numbers(arguments: Sequence[Any]) -> Iterator[None]:
    """Every run starts from one state of the global generators, as dropout needs."""
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        if (numpy := sys.modules.get("numpy.random")) is not None:
            stack.callback(numpy.set_state, numpy.get_state(legacy=False))
        if tensors := list(filter(is_tensor, arguments)):
            gpus = {each.get_device() for each in tensors if each.is_cuda}
            stack.enter_context(sys.modules["torch"].random.fork_rng(devices=gpus))
        yield


class Outcome(NamedTuple):
    values: dict[str, Any]  # All that is to be compared, by name.
    gradients: dict[str, Any]  # Those that the backward pass was given, by the result's name.


class Trial(NamedTuple):
    function: Callable[..., Any]
    names: Sequence[str]
    differentiated: Sequence[int] = ()  # The positions of the arguments that get a gradient.
    backward: bool = False
    # What each run is made inside of.
    around: Callable[[], AbstractContextManager[object]] = nullcontext

    def run(self, arguments: Sequence[Any], gradients: Mapping[str, Any] | None = None) -> Outcome:
        """It takes the arguments and gradients over. With no gradients, it draws some."""
        given, sources = list(arguments), {}
        for position in self.differentiated:
            sources[self.names[position]] = arguments[position].requires_grad_()
            given[position] = _alias(arguments[position])
        with _same_random_numbers(arguments), self.around():
            first_step = _next_step()
            results = _results(self.function(*given))
            values = {name: _snapshot(each) for name, each in results.items()}
            values |= _contents(self.names, arguments, contents_of)
            # A backward pass would read the memory of an argument that has been freed.
            has_backward = self.backward and not any(map(is_freed, filter(is_tensor, arguments)))
            live = {
                name: each
                for name, each in results.items()
                if has_backward and getattr(each, "requires_grad", False)
            }
            for index, each in enumerate(_parameters(live.values(), first_step)):
                sources[f"parameter {index} ({dtype_name(each.dtype)} {list(each.shape)})"] = each
            if gradients is None:
                gradients = _draw_gradients(live if sources else {})
                given_gradients = {name: each.clone() for name, each in gradients.items()}
            else:
                given_gradients = dict(gradients)
            if given_gradients:
                found = sys.modules["torch"].autograd.grad(
                    [live[name] for name in given_gradients],
                    list(sources.values()),
                    list(given_gradients.values()),
                    allow_unused=True,
                    retain_graph=True,  # A part of it may be the program's own.
                )
                for name, gradient in zip(sources, found, strict=True):
                    values[f"the gradient of {name}"] = _snapshot(gradient)
                values |= _contents(self.names, arguments, remains_of)
        return Outcome(values, dict(gradients))


def contents_of(name: str) -> str:
    return f"what is left in {name}"


def remains_of(name: str) -> str:
    return f"what the backward pass leaves in {name}"


def _contents(
    names: Sequence[str], arguments: Sequence[Any], title: Callable[[str], str]
) -> dict[str, Any]:
    pairs = zip(names, arguments, strict=True)
    return {title(name): _snapshot(each) for name, each in pairs if find_library(each) is not None}


def _next_step() -> int:
    """Autograd numbers the steps that it records."""
    torch = sys.modules.get("torch")
    return 0 if torch is None else int(torch.autograd._get_sequence_nr())


def _parameters(results: Iterable[Any], first_step: int) -> Iterator[Any]:
    """The tensors that the function has of its own, such as a module's, and that want gradients."""
    pending, seen = [each.grad_fn for each in results], set()
    while pending:
        step = pending.pop()
        if step is None or step in seen:
            continue
        seen.add(step)
        if hasattr(step, "variable"):
            yield step.variable
        elif step._sequence_nr() >= first_step:
            pending += [earlier for earlier, _ in reversed(step.next_functions)]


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
