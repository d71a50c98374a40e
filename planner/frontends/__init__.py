"""Reading models. The format is told by content, and each reader is imported only when needed."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from ir.build.folding import Evaluate
from ir.dims import Dim
from ir.errors import InputError
from ir.graph import Graph
from ir.limits import MAX_TEXT_BYTES, check_limit
from ir.rewrite import specialise, symbols_in
from ir.text import looks_like_graph, parse_graph
from ir.validate import validate
from planner.formats.files import MOST_COPIED_BYTES, map_file
from planner.formats.model import Model

if TYPE_CHECKING:
    import onnx

ModelSource: TypeAlias = "str | os.PathLike[str] | Graph | onnx.ModelProto"


def read_model(
    source: ModelSource, dims: Mapping[str, Dim], evaluate: Evaluate, signature: str | None = None
) -> Model:
    if isinstance(source, str | os.PathLike) and bytes(map_file(Path(source))[4:8]) == b"TFL3":
        from planner.frontends.tflite import read_tflite

        path = Path(source)
        model = read_tflite(map_file(path, MOST_COPIED_BYTES), str(path), dims, evaluate, signature)
        return replace(model, path=path.resolve())
    if signature is not None:
        raise InputError("only a TFLite file has signatures. Leave out --signature.")
    if isinstance(source, Graph):
        validate(source)
        return Model(narrow_dims(source, dims))
    if isinstance(source, str | os.PathLike):
        return _read_file(Path(source), dims, evaluate)
    if type(source).__name__ != "ModelProto":
        raise InputError(
            f"a {type(source).__name__} is not a model. "
            "Give the path of a model file, an onnx.ModelProto or a built graph."
        )
    from planner.frontends.onnx import read_onnx

    return read_onnx(source, dims, evaluate)


def narrow_dims(graph: Graph, dims: Mapping[str, Dim]) -> Graph:
    """Fix or narrow the bounded dimensions of a graph that is already imported."""
    if not dims:
        return graph
    known = {each.name: each for each in symbols_in(graph)}
    for name, value in dims.items():
        low, high = (value, value) if isinstance(value, int) else value.bounds
        if name not in known or not known[name].low <= low <= high <= known[name].high:
            listed = ", ".join(f"{d.name}={d.low}..{d.high}" for d in known.values()) or "none"
            raise InputError(
                f"dimension {name} can't be {low}..{high} here. The bounded dimensions are: "
                f"{listed}. To change others, or to widen one, start from the original model."
            )
    narrowed = specialise(graph, dims)
    validate(narrowed)
    return narrowed


def _read_file(path: Path, dims: Mapping[str, Dim], evaluate: Evaluate) -> Model:
    data = map_file(path)
    start = bytes(data[: 1 << 16])
    if looks_like_graph(start.decode(errors="replace")):
        return Model(_read_text(path, data, dims))
    if start.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise InputError(f"{path} is UTF-16 text. Save it as UTF-8.")
    # A protobuf has no magic number, so ONNX is what is left.
    from planner.frontends.onnx import read_onnx

    return read_onnx(path, dims, evaluate)


def _read_text(path: Path, data: memoryview, dims: Mapping[str, Dim]) -> Graph:
    check_limit(f"the size of {path}", len(data), MAX_TEXT_BYTES)
    try:
        return parse_graph(str(data, "utf-8"), dims)
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path} is not UTF-8 text at byte {error.start}. Save it as UTF-8."
        ) from None
    except InputError as error:
        raise type(error)(f"{path}: {error}") from None
