"""Where a plan for TFLM starts: the .tflite file that the model was read from."""

from ir.errors import UnsupportedError
from ir.graph import Graph
from ir.validate import validate
from planner.frontends.model import Model
from planner.frontends.tflite import SOURCE_FILE
from planner.frontends.tflite.file import TfliteFile, blaming
from planner.options import Options
from planner.targets.tflm.stock import StockGraphs


def source_file(model: Model) -> TfliteFile:
    if SOURCE_FILE not in model.attachments:
        raise UnsupportedError(
            "the tflm targets plan .tflite files, and this model is not one. "
            "Convert it to TensorFlow Lite, or use --target c."
        )
    return TfliteFile(model.attachments[SOURCE_FILE].data)


def source_graph(model: Model, options: Options) -> Graph:
    if options.io != "arena" or options.state:
        raise UnsupportedError(
            "TensorFlow Lite Micro keeps a model's inputs and outputs in its arena, so the tflm "
            "targets take neither --io caller nor --state. Leave them out, or use --target c."
        )
    with blaming("the model"):
        graph = StockGraphs(source_file(model)).graph()
        validate(graph)
    return graph
