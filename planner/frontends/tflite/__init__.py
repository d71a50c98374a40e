"""Importing TensorFlow Lite models."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ir.build.folding import Evaluate
from ir.dims import Dim
from ir.errors import GraphError, UnsupportedError
from ir.graph import Graph
from ir.validate import validate
from planner.formats.model import Model
from planner.formats.tflite.faults import fault_notes
from planner.formats.tflite.file import SOURCE_FILE, TfliteFile, blaming, source_file
from planner.formats.tflite.saving import file_bytes
from planner.frontends.tflite import stock_file
from planner.frontends.tflite.entry import find_entry, signature_subgraph
from planner.frontends.tflite.importer import Importer
from planner.frontends.tflite.stock import StockGraphs


def read_tflite(
    data: memoryview,
    name: str,
    dims: Mapping[str, Dim],
    evaluate: Evaluate,
    signature: str | None = None,
) -> Model:
    """The model in `data`, whose weights stay views of it. Errors call the file `name`."""
    with blaming(name):
        file = TfliteFile(data)
        entry = find_entry(file, signature, dims)
    with blaming(name, dims):
        importer = Importer(file, evaluate)
        graph = importer.graph(entry)
        validate(graph)
        notes = (*entry.notes, *fault_notes(file))
    if importer.unknown_shapes:
        notes += (
            f"The file leaves open the shapes that {', '.join(importer.unknown_shapes)} gives, and "
            "we can't infer them. The plan holds only if its placeholders are the real shapes.",
        )
    attachments = {SOURCE_FILE: np.frombuffer(data, np.uint8)}
    return Model(graph, attachments, notes=notes, operator_types=importer.operator_types)


def stock_model(
    model: Model, dims: Mapping[str, Dim], evaluate: Evaluate, signature: str | None
) -> Model:
    """The model with a file in which TFLM runs what was imported, in the sizes that were given."""
    with blaming("the model"):
        file = source_file(model)
        stock_file.refuse_sparse(file)
        number, root = signature_subgraph(file, signature), file.model
        if file.has_open_shapes:
            importer = Importer(file, evaluate)
            importer.graph(find_entry(file, signature, dims))
            if dims:
                root = stock_file.with_shapes(root, importer.inferred_shapes)
            else:
                stock_file.refuse_placeholders(file, importer.inferred_shapes)
        if number or (signature is not None and len(file.model.signature_defs) > 1):
            root = stock_file.with_one_signature(file, root, number)
        if root is file.model:
            return model
        data = memoryview(file_bytes(root, file))
    read = read_tflite(data, "the model", {}, evaluate)
    return replace(model, graph=read.graph, attachments=read.attachments)


def stock_graph(model: Model) -> Graph:
    """The model's file as TFLM runs it. Its tensors have the names of the graph as imported."""
    with blaming("the model"):
        file = source_file(model)
        try:
            graph = StockGraphs(file).graph()
            validate(graph)
        except GraphError as error:
            if not file.has_open_shapes:
                raise
            raise UnsupportedError(
                f"the model has shapes that change as it runs, which TFLM can't follow: {error}. "
                "Convert with batch_size=1 and with recurrent layers unrolled, or use --target c."
            ) from None
    return graph
