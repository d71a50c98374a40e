"""The part of the IR that users see: building a graph, and its text form."""

from ir.build.layers import Builder
from ir.dims import symbol as bounded_dim
from ir.dtypes import DType
from ir.graph import Graph, Tensor
from ir.text import format_graph, parse_graph
from ir.types import Quantisation, TensorType

__all__ = [
    "Builder",
    "DType",
    "Graph",
    "Quantisation",
    "Tensor",
    "TensorType",
    "bounded_dim",
    "format_graph",
    "parse_graph",
]
