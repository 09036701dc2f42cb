"""The parameters of a __global__ function, read from its source without a compiler."""

import re
from typing import NamedTuple

_INTEGERS = {"char": 8, "short": 16, "int": 32, "long": 64}
_NAMED = {
    "bool": "bool",
    "float": "float32",
    "double": "float64",
    "half": "float16",
    "__half": "float16",
    "complex<float>": "complex64",
    "complex<double>": "complex128",
    "size_t": "uint64",
    "ptrdiff_t": "int64",
}
_QUALIFIERS = {"const", "volatile", "__restrict__", "__restrict", "__grid_constant__"}
_RESERVED = {*_INTEGERS, *_QUALIFIERS, "signed", "unsigned", "double"}
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_PARAMETER = re.compile(r"([^*]*?)\s*((?:\*[\w\s]*?)*)\s*\b(\w+)\s*(\[\s*\d*\s*\])?", re.DOTALL)


class CParameter(NamedTuple):
    name: str
    dtype: str | None = None  # That it has or points to, if that is a plain number.
    is_pointer: bool = False
    is_const: bool = False  # It points to what cannot be written.


def _dtype(words: list[str]) -> str | None:
    if words and set(words) <= {*_INTEGERS, "signed", "unsigned"}:
        bits = next((_INTEGERS[word] for word in words if word in ("char", "short", "long")), 32)
        return f"uint{bits}" if "unsigned" in words else f"int{bits}"
    name = re.sub(r"\w+::", "", "".join(words))
    return name[:-2] if re.fullmatch(r"u?int(8|16|32|64)_t", name) else _NAMED.get(name)


def _parameter(text: str) -> CParameter | None:
    match = _PARAMETER.fullmatch(text.partition("=")[0].strip())
    # A parameter that has no name may end in a word of its type.
    if match is None or not set(match[1].split()) - _QUALIFIERS or match[3] in _RESERVED:
        return None
    words, name = match[1].split(), match[3]
    depth = match[2].count("*") + bool(match[4])
    dtype = _dtype([word for word in words if word not in _QUALIFIERS])
    # Bytes stand for any type, and nothing is known of what a table of pointers holds.
    if depth > 1 or (depth == 1 and "char" in words):
        dtype = None
    return CParameter(name, dtype, depth > 0, depth == 1 and "const" in words)


def read_signature(source: str, kernel: str) -> list[CParameter] | None:
    """None if macros, overloads or conditional compilation hide it."""
    source = _COMMENT.sub(" ", source)
    name = re.escape(kernel.partition("<")[0].rpartition("::")[2].strip())
    found = re.findall(rf"__global__[^;{{}}]*?\b{name}\s*\(([^()]*)\)\s*{{", source)
    if len(found) != 1 or "#" in found[0]:
        return None
    texts = [] if found[0].strip() in ("", "void") else re.split(r",(?![^<]*>)", found[0])
    parameters = [each for each in map(_parameter, texts) if each is not None]
    if len(parameters) < len(texts):
        return None
    # A macro can make `float` stand for anything.
    redefined = set(re.findall(r"#\s*define\s+(\w+)", source))
    return [
        each._replace(dtype=None, is_const=False)
        if redefined & set(re.findall(r"\w+", text))
        else each
        for each, text in zip(parameters, texts, strict=True)
    ]
