"""From an ONNX file or message to a graph."""

from collections.abc import Mapping
from pathlib import Path

import onnx

from ir.build.folding import Evaluate, Folder
from ir.dims import Dim
from ir.errors import GraphError, InputError
from ir.graph import Tensor
from planner.formats.files import MOST_COPIED_BYTES, map_file
from planner.formats.model import Model
from planner.formats.onnx_wire import Payloads, parse_model
from planner.frontends.fixed_inputs import Fixed, fixed_tensor
from planner.frontends.onnx.builder import Builder
from planner.frontends.onnx.inputs import input_types
from planner.frontends.onnx.library import Definitions, opsets_of
from planner.frontends.onnx.scope import ModelData, Scope
from planner.frontends.onnx.structure import defined_names, text
from planner.frontends.onnx.tensors import TensorReader


def read_onnx(
    source: Path | onnx.ModelProto, dims: Mapping[str, Dim], evaluate: Evaluate, fixed: Fixed
) -> Model:
    """`dims` gives each named dimension of the inputs its value or its bounds."""
    if isinstance(source, onnx.ModelProto):
        model, tensors = source, TensorReader(None, Payloads())
    else:
        model, payloads = parse_model(map_file(source, MOST_COPIED_BYTES), str(source))
        tensors = TensorReader(Path(source).parent, payloads)
    if not model.HasField("graph") or not model.opset_import:
        name = "the ModelProto" if model is source else source
        raise InputError(
            f"{name} is not a whole ONNX model: it lacks a graph or an opset. "
            "If it was cut short, export or download it again."
        )
    if not model.graph.output:
        raise GraphError("the model has no outputs. Export it with at least one.")

    library, opsets = Definitions(model.functions), opsets_of(model.opset_import)
    library.require_supported(model.graph.node, opsets)
    folder = Folder(evaluate, lambda: tensors.read_bytes)
    builder = Builder.outermost(defined_names(model.graph), folder)
    scope = Scope(ModelData(library, tensors, dims), builder, opsets)
    inputs = {
        name: Tensor(builder.claim(name), each)
        for name, each in input_types(model.graph, dims, library.has_met("Loop"), fixed).items()
    }
    inputs |= {name: fixed_tensor(inputs[name], value) for name, value in fixed.items()}
    builder.inputs = tuple(each for each in inputs.values() if not each.is_constant)
    outputs = scope.convert_graph(model.graph, inputs)
    graph = builder.build(text(model.graph.name) or "main", builder.inputs, outputs)
    return Model(graph, data_files=tensors.data_files, operator_types=scope.source.operator_types)
