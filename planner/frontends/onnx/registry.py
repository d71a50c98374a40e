"""Which function converts which ONNX operator."""

import importlib
import pkgutil
from collections.abc import Callable, Sequence
from functools import cache
from typing import TypeAlias, TypeVar

from ir.graph import Tensor
from planner.frontends.onnx.builder import Builder, Value
from planner.frontends.onnx.context import Context

Converter: TypeAlias = Callable[[Context, Builder], Tensor | Sequence[Value | None]]
"""Adds one node's work to the graph and returns its results, which the importer then names.

Work that no wanted result needs is dropped, so a converter may return every optional result.
"""

Resolver: TypeAlias = Callable[[str, str], Converter | None]
"""Given a domain and an operator's name, its converter if there is one."""

RUNTIME_DOMAIN = "com.microsoft"
"""ONNX Runtime's own operators."""

_Converter = TypeVar("_Converter", bound=Converter)
_CONVERTERS: dict[tuple[str, str], Converter] = {}
_RESOLVERS: list[Resolver] = []


def converts(*op_types: str, domain: str = "") -> Callable[[_Converter], _Converter]:
    """Register a converter for every version of these operators."""

    def register(converter: _Converter) -> _Converter:
        _CONVERTERS.update({(domain, op_type): converter for op_type in op_types})
        return converter

    return register


def resolves(resolver: Resolver) -> Resolver:
    """Register a source of converters that is asked first, on each import, for every operator."""
    _RESOLVERS.append(resolver)
    return resolver


def converter_for(domain: str, op_type: str) -> Converter | None:
    resolved = (resolver(domain, op_type) for resolver in _RESOLVERS)
    built_in = built_in_converters().get((domain, op_type))
    return next(filter(None, resolved), built_in)


@cache
def built_in_converters() -> dict[tuple[str, str], Converter]:
    """By domain and name. A new module in this package needs no registration."""
    package = importlib.import_module(str(__package__))
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)
    return _CONVERTERS
