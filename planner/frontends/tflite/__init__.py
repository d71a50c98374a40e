"""Importing TensorFlow Lite models."""

import numpy as np

from ir.graph import Graph
from ir.validate import validate
from planner.formats.model import Model
from planner.formats.tflite.file import SOURCE_FILE, TfliteFile, blaming, source_file
from planner.frontends.tflite.importer import Importer
from planner.frontends.tflite.stock import StockGraphs


def read_tflite(data: memoryview, name: str) -> Model:
    """The model in `data`, whose weights stay views of it. Errors call the file `name`."""
    with blaming(name):
        graph = Importer(TfliteFile(data)).graph()
        validate(graph)
    return Model(graph, {SOURCE_FILE: np.frombuffer(data, np.uint8)})


def stock_graph(model: Model) -> Graph:
    """The model's file as TFLM runs it. Its tensors have the names of the graph as imported."""
    with blaming("the model"):
        graph = StockGraphs(source_file(model)).graph()
        validate(graph)
    return graph
