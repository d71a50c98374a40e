"""Reading a few arithmetic nodes as one polynomial, however an exporter ordered its terms."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping

from ir.graph import Node, Tensor
from ir.op import Op
from ir.ops.elementwise import Add, Binary, Div, Mul, Pow, Sub
from passes.rewrite.fuse.rewriter import Rewriter, is_plain, scalar

Polynomial = dict[tuple[Tensor, ...], float]
"""For each product of tensors, in the order of their names, its coefficient."""

# Enough for any known activation, and it keeps the pass linear on long chains of arithmetic.
_MOST_NODES = 6


class Expander:
    """Expands tensors into polynomials, and remembers the nodes that it has looked through."""

    def __init__(self, rewriter: Rewriter) -> None:
        self._rewriter = rewriter
        self.nodes: list[Node] = []

    def of_tensor(self, tensor: Tensor) -> Polynomial:
        if (value := scalar(tensor)) is not None:
            return {(): value}
        node = self._rewriter.producer(tensor)
        expanded = self.of_node(node) if node and self._rewriter.is_private(tensor) else None
        return {(tensor,): 1.0} if expanded is None else expanded

    def of_node(self, node: Node) -> Polynomial | None:
        op, mark = node.op, len(self.nodes)
        combine = _ARITHMETIC.get(type(op))
        if not combine or not isinstance(op, Binary) or op.activation:
            return None
        if mark >= _MOST_NODES or not is_plain(node):
            return None
        self.nodes.append(node)
        result = combine(*map(self.of_tensor, node.operands))
        if result is None:
            del self.nodes[mark:]
        return result


def term(*factors: Tensor) -> tuple[Tensor, ...]:
    return tuple(sorted(factors, key=lambda tensor: tensor.name))


def is_close(found: Polynomial, wanted: Mapping[tuple[Tensor, ...], float], share: float) -> bool:
    """Whether they are equal but for the rounding of constants. Zero terms needn't be there."""
    keys = {*found, *wanted}
    return all(math.isclose(found.get(k, 0), wanted.get(k, 0), rel_tol=share) for k in keys)


def _add(left: Polynomial, right: Polynomial, sign: int = 1) -> Polynomial:
    return {key: left.get(key, 0) + sign * right.get(key, 0) for key in {**left, **right}}


def _multiply(left: Polynomial, right: Polynomial) -> Polynomial:
    result: Polynomial = defaultdict(float)
    for left_term, a in left.items():
        for right_term, b in right.items():
            result[term(*left_term, *right_term)] += a * b
    return dict(result)


def _divide(left: Polynomial, right: Polynomial) -> Polynomial | None:
    divisor = right.get(()) if len(right) == 1 else None
    return _multiply(left, {(): 1 / divisor}) if divisor else None


def _power(left: Polynomial, right: Polynomial) -> Polynomial | None:
    if len(left) != 1 or right not in ({(): 2}, {(): 3}):
        return None
    square = _multiply(left, left)
    return square if right[()] == 2 else _multiply(square, left)


_ARITHMETIC: dict[type[Op], Callable[[Polynomial, Polynomial], Polynomial | None]] = {
    Add: _add,
    Sub: lambda left, right: _add(left, right, -1),
    Mul: _multiply,
    Div: _divide,
    Pow: _power,
}
