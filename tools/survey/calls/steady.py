"""Makes calls quick and repeatable, so that two of them differ only by their layouts."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from triton.runtime.autotuner import Autotuner


def _smallest(configs: list[Any]) -> list[Any]:
    """The config with the smallest tiles, which compiles fastest and is likeliest to fit."""

    def size(config: Any) -> int:
        return math.prod(each for each in config.kwargs.values() if type(each) is int and each)

    return sorted(configs, key=size)[:1]


def keep_one_config() -> None:
    """Each autotuner takes one config, untimed. This must precede a library's import."""
    initialise, prune = Autotuner.__init__, Autotuner.prune_configs

    @functools.wraps(initialise)
    def with_one(self: Any, *args: Any, **kwargs: Any) -> None:
        initialise(self, *args, **kwargs)
        # Where there is a pruner, which configs are valid is known only at a launch.
        if not self.early_config_prune:
            self.configs = _smallest(self.configs)

    Autotuner.__init__ = with_one
    Autotuner.prune_configs = lambda self, kwargs: _smallest(prune(self, kwargs))
    Autotuner._bench = lambda *args, **kwargs: [1.0, 1.0, 1.0]


def zero_fresh_tensors() -> None:
    """Fresh memory is zeroed, since it may still hold the right result of an earlier call."""

    def zeroing(make: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
        @functools.wraps(make)
        def made(*args: Any, **kwargs: Any) -> torch.Tensor:
            x = make(*args, **kwargs)
            x.untyped_storage().fill_(0)
            return x

        return made

    for name in ("empty", "empty_like", "empty_strided"):
        setattr(torch, name, zeroing(getattr(torch, name)))
    torch.Tensor.new_empty = zeroing(torch.Tensor.new_empty)
