"""Constants that a kernel could only use by copying them on every run are copied once, here."""

from ir.dtypes import Array
from ir.errors import UnsupportedError
from ir.graph import Graph, Tensor
from ir.rewrite import replace_tensors
from passes.target import Accepts, Target, contract_of, dense


def is_usable(value: Array, accepts: Accepts) -> bool:
    strides = tuple(stride // value.itemsize for stride in value.strides)
    return value.flags.aligned and (value.flags.c_contiguous or accepts(value.shape, strides))


def materialise_constants(graph: Graph, target: Target) -> Graph:
    """The graph with dense, aligned copies of its awkward constants. Other views stay views."""
    copies: dict[Tensor, Tensor] = {}
    for node in graph.nodes:
        for index, tensor in enumerate(node.operands):
            value = tensor.value
            if value is None or tensor in copies or is_usable(value, dense):
                continue
            try:
                accepts = contract_of(node, target).reads_operand(index)
            except UnsupportedError:
                # Planning lists every such node at once.
                break
            if not is_usable(value, accepts):
                copies[tensor] = tensor.with_value(value.copy())
    return replace_tensors(graph, copies)
