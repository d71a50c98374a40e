"""Reading models. The format is told by content, and each reader is imported only when needed."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, TypeAlias, cast

from ir.build.folding import Evaluate
from ir.dims import Dim, Symbol, bounds
from ir.errors import InputError
from ir.graph import Graph
from ir.limits import MAX_TEXT_BYTES, check_limit
from ir.rewrite import specialise, symbols_in
from ir.text import looks_like_graph, parse_graph
from ir.validate import validate
from planner.formats.files import MOST_COPIED_BYTES, map_file
from planner.formats.model import Model
from planner.frontends.fixed_inputs import NONE_FIXED, Fixed, fix_inputs

if TYPE_CHECKING:
    import onnx


class ExportedProgram(Protocol):
    """Stands for torch's class, so that type checkers don't need torch."""

    @property
    def graph_signature(self) -> object: ...


ModelSource: TypeAlias = "str | os.PathLike[str] | Graph | onnx.ModelProto | ExportedProgram"

_ZIP = b"PK\x03\x04"
_OTHER_FORMATS = (
    (4, b"ET12", "an ExecuTorch program. Give the .pt2 file that it was lowered from"),
    (4, b"ORTM", "in ONNX Runtime's own format. Give the .onnx file that it was converted from"),
    (0, b"\x89HDF", "a Keras model. Convert it to TFLite first"),
    (0, b"GGUF", "a GGUF file, which holds weights but no graph. Export the model to ONNX"),
    (8, b'{"', "a safetensors file, which holds weights but no graph. Export the model to ONNX"),
    (0, b"version https://git-lfs", "only a Git LFS pointer. Get the model with `git lfs pull`"),
)


def read_model(
    source: ModelSource,
    dims: Mapping[str, Dim],
    evaluate: Evaluate,
    signature: str | None = None,
    fixed: Fixed = NONE_FIXED,
) -> Model:
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    start = bytes(map_file(path)[: 1 << 16]) if path else b""
    if path and start[4:8] == b"TFL3":
        from planner.frontends.tflite import read_tflite

        model = read_tflite(map_file(path, MOST_COPIED_BYTES), str(path), dims, evaluate, signature)
        return replace(model, graph=fix_inputs(model.graph, fixed, evaluate), path=path.resolve())
    if signature is not None:
        raise InputError("only a TFLite file has signatures. Leave out --signature.")
    if isinstance(source, Graph):
        validate(source)
        return Model(fix_inputs(narrow_dims(source, dims), fixed, evaluate))
    if path and looks_like_graph(start.decode(errors="replace")):
        return Model(fix_inputs(_read_text(path, map_file(path), dims), fixed, evaluate))
    _refuse_other_formats(source, start)
    from planner.frontends.onnx import read_onnx

    if start.startswith(_ZIP) or type(source).__name__ == "ExportedProgram":
        from planner.frontends.torch import load_program, to_onnx

        return read_onnx(*to_onnx(load_program(path) if path else source, dims), evaluate, fixed)
    # A protobuf has no magic number, so ONNX is what is left.
    return read_onnx(path or cast("onnx.ModelProto", source), dims, evaluate, fixed)


def _refuse_other_formats(source: object, start: bytes) -> None:
    """`start` is how a file begins."""
    kinds = {each.__name__ for each in type(source).__mro__}
    if "Module" in kinds:
        raise InputError(
            f"a {type(source).__name__} has no fixed graph yet. "
            "Give torch.export.export(module.eval(), example_inputs)."
        )
    if not isinstance(source, str | os.PathLike) and not kinds & {"ModelProto", "ExportedProgram"}:
        raise InputError(
            f"a {type(source).__name__} is not a model. Give the path of a model file, "
            "an onnx.ModelProto, a torch.export.ExportedProgram or a built graph."
        )
    if start.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise InputError(f"{source} is UTF-16 text. Save it as UTF-8.")
    for offset, magic, what in _OTHER_FORMATS:
        if start.startswith(magic, offset):
            raise InputError(f"{source} is {what}.")


def narrow_dims(graph: Graph, dims: Mapping[str, Dim]) -> Graph:
    """Fix or narrow the bounded dimensions of a graph that is already imported."""
    if not dims:
        return graph
    known = {each.as_given[0]: each for each in symbols_in(graph)}
    values = {}
    for name, value in dims.items():
        (low, high), dim = bounds(value), known.get(name)
        step = dim.as_given[1] if dim else 1
        if not dim or value % step != 0 or not dim.low * step <= low <= high <= dim.high * step:
            listed = ", ".join(map(_as_flag, known.values())) or "none"
            raise InputError(
                f"dimension {name} can't be {low}..{high} here. The bounded dimensions are: "
                f"{listed}. To change others, or to widen one, start from the original model."
            )
        values[dim.name] = value // step
    narrowed = specialise(graph, values)
    validate(narrowed)
    return narrowed


def _as_flag(dim: Symbol) -> str:
    name, step = dim.as_given
    return f"{name}={dim.low * step}..{dim.high * step}{f':{step}' * (step > 1)}"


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
