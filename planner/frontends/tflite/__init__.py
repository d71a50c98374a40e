"""Importing TensorFlow Lite models."""

import numpy as np

from ir.validate import validate
from planner.frontends.model import Model
from planner.frontends.tflite.file import TfliteFile, blaming
from planner.frontends.tflite.importer import Importer

SOURCE_FILE = "tflite"
"""The name of the attachment that holds the file itself."""


def read_tflite(data: memoryview, name: str) -> Model:
    """The model in `data`, whose weights stay views of it. Errors call the file `name`."""
    with blaming(name):
        graph = Importer(TfliteFile(data)).graph()
        validate(graph)
    return Model(graph, {SOURCE_FILE: np.frombuffer(data, np.uint8)})
