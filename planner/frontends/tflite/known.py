"""What is known of tensors at import: constants, and shapes that operators compute."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ir.build.builder import values_of
from ir.build.folding import Folder
from ir.build.symbolic import follow, is_symbolic
from ir.dtypes import Array
from ir.graph import Node, Tensor
from ir.ops.elementwise import Cast, Requantise
from ir.ops.movement import DimValues


class Known:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._constants: dict[Tensor, Tensor] = {}
        self._dims: dict[Tensor, Array] = {}

    def folded(self, tensor: Tensor) -> Tensor:
        """The constant that a folded result became, and any other tensor as it is."""
        return self._constants.get(tensor, tensor)

    def values(self, tensor: Tensor) -> Array | None:
        """Its elements, which may be bounded dimensions, unless only a run can find them."""
        return values_of(tensor) if tensor.is_constant else self._dims.get(tensor)

    def fold(self, nodes: Iterable[Node]) -> list[Node]:
        """The nodes that are left to run."""
        left = []
        for node in nodes:
            node = replace(node, operands=tuple(map(self.folded, node.operands)))
            values = None if _widens_weights(node) else self._folder.fold(node)
            if values is None and not self._follow(node):
                left.append(node)
            for result, value in zip(node.results, values or (), strict=False):
                self._constants[result] = result.with_value(value)
        return left

    def _follow(self, node: Node) -> bool:
        """Compute with bounded dimensions. True if none is left in the node's results."""
        if isinstance(node.op, DimValues):
            self._dims[node.results[0]] = np.array(node.op.values, object)
        if not any(each in self._dims for each in node.operands):
            return False
        given = [value for each in node.operands if (value := self.values(each)) is not None]
        found = follow(node, given) if len(given) == len(node.operands) else None
        if found is None or any(map(is_symbolic, found)):
            self._dims.update(zip(node.results, found or (), strict=False))
            return False
        for result, value in zip(node.results, found, strict=True):
            self._constants[result] = result.with_value(value.astype(result.type.dtype.numpy))
        return True


def _widens_weights(node: Node) -> bool:
    """The kernels read such weights as they are stored, which folding would double in size."""
    if not isinstance(node.op, Cast | Requantise):
        return False
    (stored,), (real,) = node.operand_types, node.result_types
    is_narrow = stored.dtype.bits < real.dtype.bits and (
        stored.dtype.is_float or stored.quantisation
    )
    return bool(is_narrow) and real.dtype.is_float and stored.rank >= 2
