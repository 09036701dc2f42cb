"""triton.jit with few specialisations, since compiling is what the test spends its time on.

Triton compiles a kernel anew for each integer that is 1 or a multiple of 16, and for each pointer
that is aligned. Over random layouts, a kernel with six strides would be compiled hundreds of times.
"""

import inspect
import os

import triton

_IS_FEW = os.environ.get("DIFFERENTIAL_SPECIALIZE") == "few"


def jit(*, ones="", full=""):
    """Specialises the parameters in `ones` on being 1, and those in `full` as Triton does.

    With DIFFERENTIAL_SPECIALIZE=few, only the first of `ones` is specialised.
    """
    on_one, on_all = (ones.split()[:1], []) if _IS_FEW else (ones.split(), full.split())

    def decorate(function):
        parameters = inspect.signature(function).parameters
        if unknown := {*ones.split(), *full.split()} - set(parameters):
            raise ValueError(f"{function.__name__} has no parameters {unknown}")
        plain = [name for name, each in parameters.items() if each.annotation is each.empty]
        return triton.jit(
            function,
            do_not_specialize=[name for name in plain if name not in on_one + on_all],
            do_not_specialize_on_alignment=[name for name in plain if name not in on_all],
        )

    return decorate
