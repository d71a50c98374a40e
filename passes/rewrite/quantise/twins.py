"""Following quantised values forward: which tensors have an integer twin that is exactly them."""

from collections.abc import Iterable
from dataclasses import replace

from ir.build.folding import view_of
from ir.dtypes import DType
from ir.graph import Graph, Node, Tensor
from ir.op import Op, ViewOp
from ir.ops.elementwise import Where
from ir.ops.movement import Gather, Pad
from ir.ops.reduction import ArgReduce, Reduce
from ir.ops.sampling import Resize
from ir.ops.spatial import Pool
from ir.ops.views import Concat, Identity
from ir.types import TensorType
from passes.rewrite.quantise.signed import conversion, signed_type, signed_values
from passes.rewrite.quantise.weights import viewed_type
from passes.rewrite.rebuild import Rebuilder
from passes.target import Target


def picked_operands(node: Node) -> tuple[Tensor, ...]:
    """If the results only pick from some operands' elements, and perhaps pad: those operands."""
    return node.operands[_picked(node)]


def _picked(node: Node) -> slice:
    match node.op:
        case Resize(mode="linear") if node.results[0].type.dtype.is_integer:
            return slice(None)  # A blend of integers needs no scale either.
        case Concat() | Resize(mode="nearest", region=()):
            return slice(None)
        case ViewOp() | Gather() | Pad() | Pool("max", activation=None) | Reduce("max" | "min"):
            return slice(1)
        case Where():
            return slice(1, None)
    return slice(0)


def on_twins(node: Node, picked: Iterable[Tensor], results: Iterable[Tensor]) -> Node:
    """The picking node, for quantised tensors."""
    op, operands = node.op, list(node.operands)
    if isinstance(op, Resize):
        op = replace(op, arithmetic="float32")
    operands[_picked(node)] = picked
    return replace(node, op=op, operands=tuple(operands), results=tuple(results))


class Twins(Rebuilder):
    """A float's twin stands for the same real numbers. A plain integer's holds the same integers,
    less half their range if they are unsigned, and knows their scale."""

    def __init__(self, graph: Graph, target: Target) -> None:
        super().__init__(graph)
        self.target = target
        self.twins: dict[Tensor, Tensor] = {}

    def twin_of(self, tensor: Tensor) -> Tensor | None:
        """Only if it is one that operators compute with: 8 or 16 bits, and one scale."""
        twin = self.twins.get(tensor)
        if twin is None or twin.type.quantisation is None or twin.type.dtype is DType.INT32:
            return None
        return twin if twin.type.quantisation.axis is None else None

    def dequantise(self, node: Node, kind: TensorType) -> None:
        """For a `DequantiseLinear` whose integers have this type."""
        x, y, signed = node.operands[0], node.results[0], signed_type(kind)
        if x.value is not None:
            value = signed_values(x.value, kind.dtype)
            self.twins[y] = replace(self.tensor(x, "quantised", signed), value=value)
            self.add(node)
            return
        source = twin = self.twins.get(x)
        if source is None or twin is None or twin.type != signed:
            source = twin = self._with_scale(x, kind, node)
            if signed != kind:
                twin = self.tensor(x, "signed", signed)
                self.defer(conversion(source, twin, node))
            self.twins[x] = twin
        self.twins[y] = twin
        self.defer(replace(conversion(source, y, node), name=node.name))

    def _with_scale(self, x: Tensor, kind: TensorType, reader: Node) -> Tensor:
        """Plain integers as this type. They may be a view of a tensor that has it already."""
        maker = self.graph.producer(x)
        if maker and maker.op == Identity() and maker.operand_types == (kind,):
            return maker.operands[0]
        twin = self.tensor(x, "quantised", kind)
        self.defer(Node(Identity(), (x,), (twin,), origin=reader.origin))
        return twin

    def stands_for(self, twin: Tensor, tensor: Tensor, cause: Node) -> None:
        """The tensor is computed from its twin, if anything still reads it."""
        self.twins[tensor], kind = twin, tensor.type
        if kind.dtype.is_float:
            self.defer(conversion(twin, tensor, cause))
            return
        if twin.type.dtype is not kind.dtype:
            signed, twin = twin, self.tensor(tensor, "unsigned", _unsigned(twin.type, kind.dtype))
            self.defer(conversion(signed, twin, cause))
        self.defer(Node(Identity(), (twin,), (tensor,), origin=cause.origin))

    def pick(self, node: Node) -> bool:
        """Move an operator that only picks elements to its operands' twins, if they have any."""
        if isinstance(node.op, ArgReduce) and (twin := self.twin_of(node.operands[0])):
            self.add(replace(node, operands=(twin,)))
            return True
        picked = picked_operands(node)
        if isinstance(node.op, ViewOp) and self._view_constant(node):
            return False
        twins = [twin for each in picked if (twin := self.twin_of(each))]
        kinds = {(twin.type.dtype, twin.type.quantisation) for twin in twins}
        if len(twins) < len(picked) or len(kinds) != 1:
            return False
        op = _for_twin(node.op, picked[0].type, twins[0].type)
        results = [
            self.tensor(each, "quantised", twins[0].type.with_shape(each.type.shape))
            for each in node.results
        ]
        moved = on_twins(replace(node, op=op), twins, results) if op else None
        if moved is None or not self.target.supports(moved):
            return False
        self.add(moved)
        if all(twin.is_constant for twin in twins):
            # Floats are better picked straight from narrow weights.
            self.twins.update(zip(node.results, results, strict=True))
            return False
        for twin, result in zip(results, node.results, strict=True):
            self.stands_for(twin, result, node)
        return True

    def _view_constant(self, node: Node) -> bool:
        twin = self.twins.get(node.operands[0])
        if twin is None or twin.value is None or not all(t.is_static for t in node.result_types):
            return False
        values = view_of(node.op, twin.value) or view_of(node.op, twin.value.copy()) or ()
        for result, value in zip(node.results, values, strict=False):
            if kind := viewed_type(node.op, twin.type, value.shape):
                self.twins[result] = self.tensor(result, "quantised", kind).with_value(value)
        return True


def _unsigned(kind: TensorType, dtype: DType) -> TensorType:
    assert kind.quantisation
    zero_points = (kind.quantisation.zero_point + (1 << dtype.bits - 1),)
    return TensorType(dtype, kind.shape, replace(kind.quantisation, zero_points=zero_points))


def _for_twin(op: Op, source: TensorType, twin: TensorType) -> Op | None:
    """A quantised Pad's value is a real number, and zero is the only one that all types hold."""
    if not isinstance(op, Pad) or op.mode != "constant":
        return op
    if source.dtype.is_float:
        return op if op.value == 0 else None
    quantisation = (
        twin if twin.dtype is source.dtype else _unsigned(twin, source.dtype)
    ).quantisation
    assert quantisation
    return replace(op, value=(op.value - quantisation.zero_point) * quantisation.scale)
