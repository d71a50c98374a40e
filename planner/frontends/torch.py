"""PyTorch's exported programs, by way of PyTorch's own ONNX exporter."""

import importlib
import io
import logging
import re
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stderr, suppress
from pathlib import Path
from typing import Any

import onnx

from ir.dims import Dim, symbol
from ir.errors import InputError, MissingToolError, UnsupportedError
from planner.frontends.open_dims import unnamed_dim

_EXPORTING = "Save one with torch.export.save(torch.export.export(module, inputs), path)."


def load_program(path: Path) -> Any:
    """PyTorch's loader may unpickle, so the file must be trusted."""
    _require_program(path)
    torch = _torch()
    with _quietly():
        try:
            with path.open("rb") as file:
                return torch.export.load(file)
        except Exception as error:
            raise InputError(
                f"torch {torch.__version__} can't load {path}: {_cause(error)} "
                "Export it again with this version."
            ) from None


def to_onnx(program: Any, dims: Mapping[str, Dim]) -> tuple[onnx.ModelProto, dict[str, Dim]]:
    """The model, and `dims` with the program's own bounds for those that it leaves out."""
    torch = _torch()
    # Imported here, since it needs onnxscript.
    from planner.frontends.torch_quantisers import OPSET, translations

    with _quietly():
        try:
            exported = torch.onnx.export(
                _with_masked_fills(torch, program),
                dynamo=True,
                verbose=False,
                opset_version=OPSET,
                custom_translation_table=translations(torch),
            )
            model = exported.model_proto
        except Exception as error:
            raise UnsupportedError(
                f"PyTorch's ONNX exporter can't convert the program: {_cause(error)} "
                "Replace that operator in the module, and export it again."
            ) from None
    _refuse_mutations(exported.exported_program.graph_signature)
    return model, _named_dims(model, program.range_constraints, dims)


def _require_program(path: Path) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            members = {name.rpartition("/")[2] for name in archive.namelist()}
    except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError):
        raise InputError(f"{path} is not a whole zip file. Save or download it again.") from None
    if members & {"archive_format", "serialized_exported_program.json"}:
        return
    if "data.pkl" in members:
        raise InputError(f"{path} is a PyTorch checkpoint, not an exported program. {_EXPORTING}")
    raise InputError(f"{path} is a zip file, but not a model. Give an ONNX, TFLite or .pt2 file.")


def _torch() -> Any:
    try:
        with _quietly():
            importlib.import_module("onnxscript")
            torch = importlib.import_module("torch")
            # This defines the operators of PT2E, without which a quantised program doesn't load.
            with suppress(ImportError):
                importlib.import_module("torch.ao.quantization.fx._decomposed")
    except ImportError as error:
        raise MissingToolError(
            f"reading a PyTorch program needs torch and onnxscript, and {error.name} is missing. "
            "Install them with: pip install torch onnxscript"
        ) from None
    return torch


@contextmanager
def _quietly() -> Iterator[None]:
    """PyTorch warns of its own internals, and logs whole tracebacks before it raises."""
    level = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(), redirect_stderr(io.StringIO()):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(level)


def _cause(error: BaseException) -> str:
    """The exporter wraps its errors in pages of advice."""
    while error.__cause__:
        error = error.__cause__
    line = next(iter(str(error).strip().splitlines()), type(error).__name__)
    return f"{line[:200].rstrip('.')}."


def _with_masked_fills(torch: Any, program: Any) -> Any:
    """The exporter writes `x[mask] = value` with a list of places, whose length depends on data."""
    aten = torch.ops.aten

    def fill(x: Any, indices: Any, value: Any, accumulate: bool = False) -> Any:
        mask, *others = indices
        if others or accumulate or mask is None or mask.dtype != torch.bool or value.numel() != 1:
            return NotImplemented
        mask = mask.reshape(*mask.shape, *(1,) * (x.ndim - mask.ndim))
        return torch.where(mask, value.reshape(()).to(x.dtype), x)

    puts = (aten.index_put.default, aten.index_put_.default)
    if not any(node.target in puts for node in program.graph.nodes):
        return program
    return program.run_decompositions({aten.index_put.default: fill})


def _refuse_mutations(signature: Any) -> None:
    changed = [*signature.buffers_to_mutate.values(), *signature.user_inputs_to_mutate.values()]
    if changed:
        raise UnsupportedError(
            f"the program changes {changed[0]} as it runs, which its ONNX form would lose. Call "
            ".eval() before exporting; or take that value as an input, return its next value, and "
            "join the two with --state."
        )


def _named_dims(
    model: onnx.ModelProto, ranges: Mapping[Any, Any], dims: Mapping[str, Dim]
) -> dict[str, Dim]:
    """A program numbers its open dimensions, so each is named for the first axis that has it."""
    limits = {str(key): each for key, each in ranges.items()}
    names: dict[str, str] = {}
    axes = [
        (unnamed_dim(each.name, axis), dim)
        for each in model.graph.input
        for axis, dim in enumerate(each.type.tensor_type.shape.dim)
        if dim.dim_param
    ]
    for name, dim in axes:
        if dim.dim_param.isidentifier():
            names.setdefault(dim.dim_param, name)
    for _, dim in axes:
        dim.dim_param = re.sub(r"\w+", lambda word: names.get(word[0], word[0]), dim.dim_param)
    found = dict(dims)
    for own, name in names.items():
        if own in limits and name not in found and limits[own].upper.is_Integer:
            found[name] = symbol(name, max(int(limits[own].lower), 1), int(limits[own].upper))
    return found
