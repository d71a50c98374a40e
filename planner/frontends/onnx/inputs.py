"""The types of a model's inputs, with each open dimension given its value or its bounds."""

from collections.abc import Mapping

import onnx

from ir.dims import Dim
from ir.errors import GraphError, UnsupportedError
from ir.types import TensorType
from planner.formats.dim_formulas import names_in, value_of
from planner.frontends.fixed_inputs import Fixed, check_names, given_shape
from planner.frontends.onnx.structure import initializers, text
from planner.frontends.onnx.tensors import dtype_of
from planner.frontends.open_dims import check_dims, unnamed_dim

ITERATIONS = "iterations"
"""The dimension that bounds a Loop whose trip count is known only at run time."""


def input_types(
    graph: onnx.GraphProto, dims: Mapping[str, Dim], has_loop: bool, fixed: Fixed
) -> dict[str, TensorType]:
    """An input that has an initializer is a constant, as it is in models before IR version 4."""
    constants = initializers(graph)
    inputs = [each for each in graph.input if each.name not in constants]
    shapes = {text(each.name): _declared_shape(each) for each in inputs}
    if len(shapes) < len(inputs) or "" in shapes:
        raise GraphError("the model's inputs don't have distinct names. Rename them.")
    check_names(fixed, shapes)
    for name, value in fixed.items():
        shape, given = shapes[name], given_shape(value)
        if len(given) == len(shape):
            # The value fixes those of its own dimensions that the user leaves open.
            sizes = zip(shape, given, strict=True)
            shapes[name] = [n if _resolve(size, dims) is None else size for size, n in sizes]
    _check_dims(shapes, dims, [ITERATIONS] if has_loop else [])
    return {
        name: TensorType(
            dtype_of(each.type.tensor_type.elem_type),
            tuple(dim for size in shape if (dim := _resolve(size, dims)) is not None),
        )
        for each, (name, shape) in zip(inputs, shapes.items(), strict=True)
    }


def declared_type(value: onnx.ValueInfoProto, dims: Mapping[str, Dim]) -> TensorType | None:
    """What the file says of a tensor, if that is a whole type."""
    tensor = value.type.tensor_type
    if not tensor.elem_type or not tensor.HasField("shape"):
        return None
    shape = [dim for size in _declared_shape(value) if (dim := _resolve(size, dims)) is not None]
    is_whole = len(shape) == len(tensor.shape.dim)
    return TensorType(dtype_of(tensor.elem_type), tuple(shape)) if is_whole else None


def _declared_shape(value: onnx.ValueInfoProto) -> list[int | str]:
    kind = value.type.WhichOneof("value")
    if kind != "tensor_type":
        described = f"has the type {kind.removesuffix('_type')}" if kind else "has no type"
        raise UnsupportedError(f"input {value.name} {described}. Export it as a tensor.")
    if not value.type.tensor_type.HasField("shape"):
        raise UnsupportedError(f"input {value.name} has no shape. Export the model with one.")
    shape: list[int | str] = []
    for axis, dim in enumerate(value.type.tensor_type.shape.dim):
        if dim.HasField("dim_value") and dim.dim_value >= 0:
            shape.append(dim.dim_value)
        elif text(dim.dim_param) in ("", "?", "*", "-1", "None"):
            shape.append(unnamed_dim(text(value.name), axis))
        else:
            shape.append(dim.dim_param)
    return shape


def _check_dims(
    shapes: Mapping[str, list[int | str]], dims: Mapping[str, Dim], optional: list[str]
) -> None:
    places: dict[str, str] = {}
    known = dict.fromkeys(optional)
    for name, shape in shapes.items():
        for axis, size in enumerate(shape):
            if isinstance(size, str):
                known |= dict.fromkeys([size, *names_in(size)])
                for variable in () if size in dims else names_in(size):
                    places.setdefault(variable, f"axis {axis} of {name}")
    check_dims(dims, known, places)


def _resolve(size: int | str, dims: Mapping[str, Dim]) -> Dim | None:
    return size if isinstance(size, int) else value_of(size, dims)
