"""Writing a node that the file lacks, such as a piece of a tiled one, as a stock operator."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ir.build.builder import constant_tensor, transposed
from ir.errors import UnsupportedError
from ir.graph import Node
from ir.ops.elementwise import Unary
from ir.ops.linalg import MatMul
from ir.ops.movement import Pad
from ir.ops.sampling import Resize
from ir.ops.spatial import Conv, Pool
from ir.ops.views import Concat, Identity, Reshape, Slice
from planner.formats.tflite.builtins import DEPTHWISE_AXES
from planner.formats.tflite.file import options_of
from planner.formats.tflite.flatbuffer import Table
from planner.formats.tflite.windows import ACTIVATIONS, padding_of
from planner.targets.tflm.builtins import builtin_of, is_writable
from planner.targets.tflm.editor import SubgraphEditor

_ACTIVATION_CODES: dict[Unary | None, int] = {op: code for code, op in ACTIVATIONS.items()}


def write_operator(node: Node, model: Node | None, subgraph: SubgraphEditor) -> Table:
    """`model` is the file's own node that this one came from, if there is one."""
    if not is_writable(node):
        raise _unwritable(node)
    is_piece = model is not None and type(model.op) is type(node.op)
    writer = _Writer(node, subgraph, node.origin if is_piece else None)
    match node.op:
        case Conv() as op:
            return writer.conv(op)
        case Pool() as op:
            return writer.pool(op)
        case MatMul() as op:
            return writer.fully_connected(op)
        case Pad() as op:
            return writer.pad(op)
        case Slice(starts=starts, sizes=sizes):
            amounts = subgraph.integers("begin", starts), subgraph.integers("size", sizes)
            return writer.new("SLICE", amounts)
        case Concat(axis=axis):
            return writer.new("CONCATENATION", options=Table("ConcatenationOptions", axis=axis))
        case Reshape() | Identity():
            return writer.new("RESHAPE", [subgraph.integers("shape", node.results[0].type.shape)])
        case Resize(sizes=sizes) if writer.original is not None:
            return writer.like_original([subgraph.integers("size", sizes)])
    if writer.original is None or model is None or model.op != node.op:
        raise _unwritable(node)
    return writer.like_original(writer.original.inputs[len(node.operands) :])


def _unwritable(node: Node) -> UnsupportedError:
    return UnsupportedError(
        f"{node.label} can't be written as an operator of TensorFlow Lite Micro. "
        "Plan the model again, without a budget."
    )


class _Writer:
    def __init__(self, node: Node, subgraph: SubgraphEditor, origin: int | None) -> None:
        self.node, self.subgraph = node, subgraph
        self.original: Table | None = (
            None if origin is None else subgraph.original.operators[origin]
        )
        self.operands = list(node.operands)

    def ends(self, extra: Sequence[int]) -> dict[str, tuple[int, ...]]:
        inputs = (*map(self.subgraph.index, self.operands), *extra)
        return {"inputs": inputs, "outputs": tuple(map(self.subgraph.index, self.node.results))}

    def new(self, name: str, extra: Sequence[int] = (), options: Table | None = None) -> Table:
        opcode = self.subgraph.editor.opcode(name, self.node.results[0].type.dtype)
        operator = Table("Operator", opcode_index=opcode, **self.ends(extra))
        return operator.changed(builtin_options=options)

    def like_original(self, extra: Sequence[int]) -> Table:
        assert self.original is not None
        return self.original.changed(**self.ends(extra))

    def options(self, kind: str, activation: Unary | None, **fields: Any) -> Table:
        base = Table(kind) if self.original is None else options_of(self.original, kind)
        return base.changed(fused_activation_function=_ACTIVATION_CODES[activation], **fields)

    def window_options(self, kind: str, op: Conv | Pool, **fields: Any) -> Table:
        padding = padding_of(op.window, self.operands[0].type.shape[1:3])
        fields["stride_h"], fields["stride_w"] = op.window.strides
        return self.options(kind, op.activation, padding=padding, **fields)

    def conv(self, op: Conv) -> Table:
        file, fields = self.subgraph.editor.file, dict[str, Any]()
        name = builtin_of(self.node) if self.original is None else file.builtin(self.original)
        fields["dilation_h_factor"], fields["dilation_w_factor"] = op.window.dilations
        if name == "CONV_2D":
            return self.new(name, options=self.window_options("Conv2DOptions", op, **fields))
        fields["depth_multiplier"] = self.operands[1].type.static_shape[0] // op.groups
        self.restore_weights(DEPTHWISE_AXES)
        return self.new(name, options=self.window_options("DepthwiseConv2DOptions", op, **fields))

    def pool(self, op: Pool) -> Table:
        height, width = op.window.size
        options = self.window_options("Pool2DOptions", op, filter_height=height, filter_width=width)
        return self.new(builtin_of(self.node), options=options)

    def fully_connected(self, op: MatMul) -> Table:
        self.restore_weights((1, 0))
        keeps_axes = self.node.results[0].type.rank > 2
        options = self.options("FullyConnectedOptions", op.activation, keep_num_dims=keeps_axes)
        return self.new("FULLY_CONNECTED", options=options)

    def restore_weights(self, permutation: tuple[int, ...]) -> None:
        """Back to the file's layout, in which they are the file's own tensor again."""
        weights = self.operands[1]
        self.operands[1] = transposed(weights, permutation, weights.name)

    def pad(self, op: Pad) -> Table:
        extra = [self.subgraph.integers("paddings", list(zip(op.before, op.after, strict=True)))]
        if op.value:
            result, value = self.node.results[0].type, op.value
            if result.quantisation is not None:
                value = round(value / result.quantisation.scale) + result.quantisation.zero_point
            stored = constant_tensor(
                "padding", np.array([value]), result.dtype, result.quantisation
            )
            extra.append(self.subgraph.index(stored))
        return self.new(builtin_of(self.node), extra)
