"""Operators that a target has no kernel for, written as operators that it may have."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from ir.build.builder import constant_tensor
from ir.build.folding import view_of
from ir.build.gates import as_recurrent
from ir.dims import Dim, Shape, maximum
from ir.errors import InputError, UnsupportedError
from ir.graph import Graph, Node, Tensor
from ir.op import Op
from ir.ops.elementwise import Unary
from ir.ops.movement import Pad
from ir.ops.recurrent import Recurrent, SequenceLstm
from ir.ops.sampling import Resize
from ir.ops.spatial import Conv, ConvTranspose, Pool, Window
from ir.ops.views import Reshape, Slice, Transpose, resized
from ir.rewrite import Names
from passes.rewrite.quantise.weights import real_values
from passes.target import Target


def expand_unsupported(graph: Graph, target: Target) -> Graph:
    """A node stays as it is unless all that would replace it has kernels."""
    if not any(type(node.op) in _RULES for node in graph.nodes):
        return graph
    names = Names(graph.tensors)

    def expanded(node: Node) -> list[Node]:
        if type(node.op) not in _RULES or target.supports(node):
            return [node]
        try:
            nodes = _Expansion(node, names).nodes()
        except InputError:
            return [node]
        nodes = [part for each in nodes for part in expanded(each)]
        # An operator that is only another spelling is better refused as what it stands for.
        return (
            nodes
            if isinstance(node.op, SequenceLstm) or all(map(target.supports, nodes))
            else [node]
        )

    return replace(graph, nodes=tuple(each for node in graph.nodes for each in expanded(node)))


class _Expansion:
    def __init__(self, node: Node, names: Names) -> None:
        self.node, self.names = node, names
        self._nodes: list[Node] = []

    def nodes(self) -> list[Node]:
        results = _RULES[type(self.node.op)](self)
        named = dict(zip(results, self.node.results, strict=True))

        def swapped(tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
            return tuple(named.get(each, each) for each in tensors)

        return [
            replace(each, operands=swapped(each.operands), results=swapped(each.results))
            for each in self._nodes
        ]

    def apply_many(self, op: Op, *operands: Tensor) -> tuple[Tensor, ...]:
        """Views of constants are constants."""
        stem = f"{self.node.results[0].name}/{op.kind}"
        types = op.infer(tuple(each.type for each in operands))
        source = operands[0].value if operands else None
        values = None if source is None else view_of(op, source)
        results = tuple(
            Tensor(self.names.fresh(stem), each, values[index] if values else None)
            for index, each in enumerate(types)
        )
        if not values:
            self._nodes.append(replace(self.node, op=op, operands=operands, results=results))
        return results

    def apply(self, op: Op, *operands: Tensor) -> Tensor:
        return self.apply_many(op, *operands)[0]

    def require(self, condition: object) -> None:
        """That the rule suits the node, whose tensors it takes to be plain."""
        tensors = (*self.node.operands, *self.node.results)
        if not condition or any(each.type.quantisation for each in tensors):
            raise UnsupportedError("no rule expands it")


def _lstm(g: _Expansion) -> Sequence[Tensor]:
    assert isinstance(g.node.op, SequenceLstm)
    op, operands = as_recurrent(g.node.op, g.node.operands, g.names, g.apply)
    hidden, cell, sequence = g.apply_many(op, *operands)
    return sequence, hidden, cell


def _recurrent(g: _Expansion) -> Sequence[Tensor]:
    """A float layer, with its quantised weights stored as floats."""

    def widened(weights: Tensor) -> Tensor:
        return constant_tensor(g.names.fresh(f"{weights.name}.float"), real_values(weights))

    x, *rest = g.node.operands
    narrow = [each for each in rest[:2] if each.type.quantisation and each.is_constant]
    if not narrow or not x.type.dtype.is_float:
        raise UnsupportedError("no rule expands it")
    return g.apply_many(g.node.op, x, *(widened(t) if t in narrow else t for t in rest))


def _resize(g: _Expansion) -> Sequence[Tensor]:
    """One axis at a time, those that shrink most first."""
    op, (x,) = g.node.op, g.node.operands
    assert isinstance(op, Resize)
    g.require(len(op.axes) > 1)
    old, new = x.type.static_shape, g.node.results[0].type.static_shape
    for entry, axis in sorted(enumerate(op.axes), key=lambda at: new[at[1]] / max(old[at[1]], 1)):
        own = slice(entry, entry + 1)
        parts = {"sizes": op.sizes[own], "scales": op.scales[own], "region": op.region[own]}
        x = g.apply(replace(op, axes=(axis,), **parts), x)  # type: ignore[arg-type]
    return [x]


# Windows over three axes or more. The first of those is called the depth.


def _part(window: Window, axes: slice) -> Window:
    fields = (window.size, window.strides, window.dilations)
    size, strides, dilations = (each[axes] for each in fields)
    return Window(size, strides, dilations, window.before[axes], window.after[axes])


def _channels_last(g: _Expansion, x: Tensor, is_last: bool) -> Tensor:
    return x if is_last else g.apply(Transpose((0, *range(2, x.type.rank), 1)), x)


def _restored(g: _Expansion, y: Tensor, shape: Shape, is_last: bool) -> Tensor:
    """From channels-last elements to the node's result, which has this shape if they stay so."""
    y, last = g.apply(Reshape(shape), y), len(shape) - 1
    return y if is_last else g.apply(Transpose((0, last, *range(1, last))), y)


def _planes(g: _Expansion, x: Tensor) -> Tensor:
    batch, depth, *rest = x.type.shape
    return g.apply(Reshape((batch * depth, *rest)), x)


def _pool(g: _Expansion) -> Sequence[Tensor]:
    """Each plane, and then the depth. Both the window and an average's divisor are products."""
    op = g.node.op
    assert isinstance(op, Pool)
    g.require(op.window.rank > 2)

    def over(axes: slice, activation: Unary | None) -> Pool:
        counted = op.counted_before[axes], op.counted_after[axes]
        return Pool(op.reduction, _part(op.window, axes), True, *counted, activation)

    x = _channels_last(g, g.node.operands[0], op.channels_last)
    planes = g.apply(over(slice(1, None), None), _planes(g, x))
    (batch, depth), plane = x.type.shape[:2], planes.type.with_shape(planes.type.shape[1:])
    y = g.apply(over(slice(1), op.activation), g.apply(Reshape((batch, depth, plane.size)), planes))
    return [_restored(g, y, (*y.type.shape[:2], *plane.shape), op.channels_last)]


def _convolution(g: _Expansion) -> Sequence[Tensor]:
    """The sum, over the taps in depth, of the convolutions of the planes that each meets."""
    op, operands = g.node.op, g.node.operands
    assert isinstance(op, Conv | ConvTranspose)
    g.require(op.window.rank > 2)
    x, weights = (_channels_last(g, each, op.channels_last) for each in operands[:2])
    total = _planes(g, _channels_last(g, operands[-1], op.channels_last)) if op.addend else None
    size, stride, dilation = op.window.size[0], op.window.strides[0], op.window.dilations[0]
    depth = g.node.results[0].type.shape[1 if op.channels_last else 2]
    flat: Conv | ConvTranspose = replace(
        op, window=_part(op.window, slice(1, None)), channels_last=True
    )
    before, taps = op.window.before[0], range(size)
    if isinstance(flat, ConvTranspose):
        flat, x = replace(flat, extra=flat.extra[1:]), _spread(g, x, stride)
        before, taps, stride = op.window.reach(0) - 1 - before, taps[::-1], 1
    x = _window_of(g, x, before, (depth - 1) * stride + op.window.reach(0))
    none, ones = (0,) * x.type.rank, (1,) * x.type.rank
    for index, tap in enumerate(taps):
        met = Slice(
            resized(none, 1, index * dilation),
            resized(x.type.shape, 1, depth),
            (1, stride, *ones[2:]),
        )
        filters = _planes(g, g.apply(Slice.along(weights.type.shape, 1, tap, tap + 1), weights))
        is_last = index == size - 1
        step = replace(
            flat,
            bias=op.bias and is_last,
            addend=total is not None,
            activation=op.activation if is_last else None,
        )
        vectors = operands[2 : op.factor_count + step.scale + step.bias]
        total = g.apply(
            step, _planes(g, g.apply(met, x)), filters, *vectors, *filter(None, [total])
        )
    assert total
    return [_restored(g, total, (x.type.shape[0], depth, *total.type.shape[1:]), op.channels_last)]


def _spread(g: _Expansion, x: Tensor, stride: int) -> Tensor:
    """With `stride - 1` planes of zeros after each plane."""
    if stride == 1:
        return x
    batch, depth, *rest = x.type.shape
    none = (0,) * (x.type.rank + 1)
    apart = g.apply(
        Pad(none, resized(none, 2, stride - 1)), g.apply(Reshape((batch, depth, 1, *rest)), x)
    )
    return g.apply(Reshape((batch, depth * stride, *rest)), apart)


def _window_of(g: _Expansion, x: Tensor, before: Dim, depth: Dim) -> Tensor:
    """`depth` planes, from `before` planes ahead of the first. Those outside x are zeros."""
    ahead, behind = maximum(before, 0), maximum(depth - before - x.type.shape[1], 0)
    none = (0,) * x.type.rank
    if ahead != 0 or behind != 0:
        x = g.apply(Pad(resized(none, 1, ahead), resized(none, 1, behind)), x)
    return g.apply(Slice.along(x.type.shape, 1, ahead - before, ahead - before + depth), x)


_RULES: dict[type[Op], Callable[[_Expansion], Sequence[Tensor]]] = {
    Conv: _convolution,
    ConvTranspose: _convolution,
    Pool: _pool,
    Recurrent: _recurrent,
    Resize: _resize,
    SequenceLstm: _lstm,
}
