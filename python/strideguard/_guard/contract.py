"""Declarations by name, from Python or from a file."""

import json
import os
from collections.abc import Mapping
from typing import Any, TypeAlias

from .. import _core
from .._errors import InvalidArgument
from .declare import Declaration

# A tuple declares the members of a tuple one by one. None leaves one of them undeclared.
Declared: TypeAlias = "Declaration | tuple[Declared | None, ...]"


class Contract:
    """What a kernel needs of its parameters: Contract("add", x=in_(), out=out())."""

    def __init__(self, kernel: str = "kernel", /, **declarations: Declared) -> None:
        for name, declared in declarations.items():
            _require_declarations(name, declared)
        self.kernel = kernel
        self.declarations = declarations

    def __repr__(self) -> str:
        return f"<Contract of {self.kernel!r}: {', '.join(map(repr, self.declarations))}>"


ContractLike: TypeAlias = Contract | str | os.PathLike[str] | Mapping[str, Any]


def _require_declarations(name: str, declared: object) -> None:
    if isinstance(declared, tuple):
        for member in declared:
            if member is not None:
                _require_declarations(name, member)
    elif not isinstance(declared, Declaration):
        raise TypeError(f"{name} must be a declaration, such as sg.out(), and is {declared!r}")


def _from_native(native: _core.Contract) -> Contract:
    declarations = {each.name: Declaration(each) for each in native.parameters}
    if len(declarations) < len(native.parameters):
        raise InvalidArgument(f"contract of {native.kernel!r}: two arguments have one name")
    return Contract(native.kernel, **declarations)


def read_contract(path: str | os.PathLike[str]) -> Contract:
    """From a JSON file, as stride-audit and the C++ library read it."""
    try:
        return _from_native(_core.read_contract(path))
    except InvalidArgument as error:
        raise InvalidArgument(f"{os.fspath(path)!r}: {error}") from None


def as_contract(given: ContractLike) -> Contract:
    if isinstance(given, Contract):
        return given
    if isinstance(given, Mapping):
        return _from_native(_core.parse_contract(json.dumps(dict(given))))
    if isinstance(given, str | os.PathLike):
        return read_contract(given)
    raise TypeError(f"a contract is a Contract, a path or a dict, not {type(given).__name__}")
