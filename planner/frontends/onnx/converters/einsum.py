"""Einsum, as transposes, sums and matrix products."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from ir.dims import Dim, fixed, product
from ir.graph import Tensor
from ir.op import broadcast_shapes, require
from ir.ops.elementwise import Mul
from ir.ops.linalg import MatMul
from ir.ops.reduction import Reduce
from ir.ops.views import Slice
from planner.frontends.onnx.builder import Builder
from planner.frontends.onnx.context import Context
from planner.frontends.onnx.registry import converts

_TERM = r"[a-zA-Z]*(\.\.\.[a-zA-Z]*)?"
_EQUATION = re.compile(rf"{_TERM}(,{_TERM})*(->{_TERM})?")


class _Term(NamedTuple):
    tensor: Tensor
    labels: list[str]
    """One for each axis. Those under an ellipsis are numbers, counted from its end."""

    def dims(self, labels: Sequence[str]) -> list[Dim]:
        """A label that it lacks has one element."""
        sizes = dict(zip(self.labels, self.tensor.type.shape, strict=True))
        return [sizes.get(label, 1) for label in labels]

    def arranged(self, g: Builder, labels: Sequence[str]) -> Tensor:
        order = [self.labels.index(label) for label in labels if label in self.labels]
        return g.reshape(g.transpose(self.tensor, order), self.dims(labels))


@converts("Einsum")
def einsum(node: Context, g: Builder) -> Tensor:
    terms, wanted = _parse(node.string("equation").replace(" ", ""), node.operands())
    shape = broadcast_shapes(*(tuple(term.dims(wanted)) for term in terms))
    terms = [_simplified(g, term) for term in terms]
    total, *rest = terms
    while rest:
        other, *rest = rest
        total = _contract(g, total, other, {*wanted, *(a for term in rest for a in term.labels)})
    return g.reshape(_summed(g, total, wanted).arranged(g, wanted), shape)


def _parse(equation: str, operands: Sequence[Tensor]) -> tuple[list[_Term], list[str]]:
    require(bool(_EQUATION.fullmatch(equation)), f"its equation {equation!r} is malformed")
    left, arrow, right = equation.partition("->")
    require(left.count(",") + 1 == len(operands), "its equation needs a term for each input")
    terms = []
    for written, tensor in zip(left.split(","), operands, strict=True):
        labels = _labels(written, tensor.type.rank - len(written) + 3)
        require(len(labels) == tensor.type.rank, f"the term {written!r} doesn't suit {tensor.type}")
        terms.append(_Term(tensor, labels))
    counts = Counter(label for term in terms for label in term.labels)
    if not arrow:
        right = "..." + "".join(sorted(a for a in counts if a.isalpha() and counts[a] == 1))
    wanted = _labels(right, sum(label.isdigit() for label in counts))
    require(len(set(wanted) & set(counts)) == len(wanted), "its result repeats or invents a label")
    return terms, wanted


def _labels(written: str, ellipsis_rank: int) -> list[str]:
    before, ellipsis, after = written.partition("...")
    return [*before, *map(str, range(ellipsis_rank if ellipsis else 0, 0, -1)), *after]


def _simplified(g: Builder, term: _Term) -> _Term:
    """With a diagonal for each repeated label, and without the axes that only broadcast."""
    x, labels = term
    while len(set(labels)) < len(labels):
        pair = next(
            [i, labels.index(a, i + 1)] for i, a in enumerate(labels) if a in labels[i + 1 :]
        )
        others = [axis for axis in range(len(labels)) if axis not in pair]
        x = g.transpose(x, others + pair)
        *outer, rows, columns = x.type.shape
        require(rows == columns, f"the axes labelled {labels[pair[0]]} differ in size")
        steps = (*(1,) * len(outer), fixed(rows) + 1)
        diagonal = Slice((0,) * len(steps), (*outer, rows), steps)
        x = g.apply(diagonal, g.reshape(x, (*outer, rows * rows)))
        labels = [labels[axis] for axis in (*others, pair[0])]
    kept = [label for label, dim in zip(labels, x.type.shape, strict=True) if dim != 1]
    return _Term(g.reshape(x, (dim for dim in x.type.shape if dim != 1)), kept)


def _summed(g: Builder, term: _Term, kept: Collection[str]) -> _Term:
    axes = tuple(axis for axis, label in enumerate(term.labels) if label not in kept)
    if not axes:
        return term
    total = g.apply(Reduce("sum", axes, keep_dims=False), term.tensor)
    return _Term(total, [label for label in term.labels if label in kept])


def _contract(g: Builder, a: _Term, b: _Term, kept: set[str]) -> _Term:
    a, b = _summed(g, a, kept | set(b.labels)), _summed(g, b, kept | set(a.labels))
    common = [label for label in a.labels if label in b.labels]
    require(a.dims(common) == b.dims(common), "axes with one label differ in size")
    batch, inner = [x for x in common if x in kept], [x for x in common if x not in kept]
    rows, columns = ([x for x in term.labels if x not in common] for term in (a, b))
    labels = batch + rows + columns
    if not inner:
        return _Term(g.apply(Mul(), a.arranged(g, labels), b.arranged(g, labels)), labels)
    left, right = (
        g.reshape(
            term.arranged(g, batch + down + across),
            (*term.dims(batch), product(term.dims(down)), product(term.dims(across))),
        )
        for term, down, across in ((a, rows, inner), (b, inner, columns))
    )
    shape = (*a.dims(batch + rows), *b.dims(columns))
    return _Term(g.reshape(g.apply(MatMul(), left, right), shape), labels)
