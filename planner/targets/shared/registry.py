"""How a node finds its kernel: by its operator's class, and by whether it is quantised."""

import importlib
import pkgutil
from collections.abc import Callable
from typing import Generic, Literal, TypeVar

from ir.errors import UnsupportedError
from ir.graph import Node
from ir.op import Op
from ir.ops.rounding import rounds_in_floats

Numbers = Literal["plain", "quantised", "float32", "any"]
"""`float32` is for quantised nodes that have that arithmetic, and comes before the others."""

_Kernel = TypeVar("_Kernel")


class Registry(Generic[_Kernel]):
    """The factories in every module of one package, which is imported on first use."""

    def __init__(self, package: str, noun: str) -> None:
        self._package, self._noun = package, noun
        self._factories: dict[tuple[type[Op], Numbers], Callable[[Node], _Kernel]] = {}
        self._is_imported = False

    def register(
        self, *ops: type[Op], numbers: Numbers = "plain"
    ) -> Callable[[Callable[[Node], _Kernel]], Callable[[Node], _Kernel]]:
        """Decorates the factory for these operators and their subclasses.

        A node is quantised if any of its operands or results has a quantisation.
        """

        def add(factory: Callable[[Node], _Kernel]) -> Callable[[Node], _Kernel]:
            self._factories.update({(op, numbers): factory for op in ops})
            return factory

        return add

    def kernel_for(self, node: Node) -> _Kernel:
        if not self._is_imported:
            self._import_all()
        is_quantised = any(tensor.type.quantisation for tensor in (*node.operands, *node.results))
        numbers: Numbers = "quantised" if is_quantised else "plain"
        if is_quantised and rounds_in_floats(node.op):
            for op in type(node.op).__mro__:
                if factory := self._factories.get((op, "float32")):
                    return factory(node)
        for op in type(node.op).__mro__:
            factory = self._factories.get((op, numbers)) or self._factories.get((op, "any"))
            if factory:
                return factory(node)
        if any(op in type(node.op).__mro__ for op, _ in self._factories):
            given = (
                "quantised tensors"
                if is_quantised
                else f"{node.operands[0].type.dtype} with no scale"
            )
            raise UnsupportedError(f"no {self._noun} for it takes {given}")
        raise UnsupportedError(f"there is no {self._noun} for it")

    def _import_all(self) -> None:
        package = importlib.import_module(self._package)
        for module in pkgutil.walk_packages(package.__path__, f"{self._package}."):
            importlib.import_module(module.name)
        self._is_imported = True
