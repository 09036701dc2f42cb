"""Raises a compiler's language level to C++20, which strideguard's headers need."""

import re
from collections.abc import Iterable

_OLDER = re.compile(r"(-std=(?:c|gnu)\+\+)(?:98|03|0x|11|1y|14|1z|17)\b")
_FOR_THE_HOST_COMPILER = ("-Xcompiler", "--compiler-options")


def with_cxx20(flags: Iterable[str]) -> list[str]:
    """The same flags, with an older level replaced and a later one kept.

    The level is always spelt -std=LEVEL, since PyTorch adds its own unless it finds that form.
    """
    result: list[str] = []
    for flag in flags:
        if result[-1:] in (["-std"], ["--std"]):
            flag = f"{result.pop()}={flag}"
        result.append(_OLDER.sub(r"\g<1>20", re.sub("^--std=", "-std=", flag)))
    pairs = zip(["", *result], result, strict=False)
    if any(b.startswith("-std=") and a not in _FOR_THE_HOST_COMPILER for a, b in pairs):
        return result
    return [*result, "-std=c++20"]
