"""The layout of TFLite's tables, taken from the generated code of the `tflite` package.

That code reads without checking bounds and can't copy a table, so only its facts are used.
"""

import importlib
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

from flatbuffers import number_types

# What the generated code doesn't say: the type of the table that a field points to.
_TABLES = {
    "buffers": "Buffer",
    "dim_metadata": "DimensionMetadata",
    "metadata": "Metadata",
    "operator_codes": "OperatorCode",
    "operators": "Operator",
    "quantization": "QuantizationParameters",
    "signature_defs": "SignatureDef",
    "SignatureDef.inputs": "TensorMap",
    "SignatureDef.outputs": "TensorMap",
    "sparsity": "SparsityParameters",
    "subgraphs": "SubGraph",
    "tensors": "Tensor",
    "variant_tensors": "VariantSubType",
}
_UNIONS = {
    "array_indices": "SparseIndexVector",
    "array_segments": "SparseIndexVector",
    "builtin_options": "BuiltinOptions",
    "builtin_options2": "BuiltinOptions2",
    "details": "QuantizationDetails",
}
_FLOAT_VECTORS = ("boundaries", "max", "min", "scale")


@dataclass(frozen=True)
class Field:
    name: str
    slot: int
    form: Literal["scalar", "string", "vector", "table", "tables", "union"]
    of: Any = None
    """A scalar's `number_types` flags, a vector's numpy dtype, or the name of a table or union."""
    default: Any = None


class _Recorder:
    """Stands in for a `flatbuffers.Builder`, and gives back the call that is made on it."""

    def __init__(self) -> None:
        self.call: tuple[Any, ...] = ()

    def __getattr__(self, method: str) -> Callable[..., None]:
        return lambda *arguments: setattr(self, "call", (method, *arguments))


def _call_made_by(function: Callable[[_Recorder, int], object]) -> tuple[Any, ...]:
    recorder = _Recorder()
    function(recorder, 0)
    return recorder.call


@cache
def fields_of(table: str) -> dict[str, Field]:
    """A table's fields, by their names in snake case and in the order of their slots."""
    functions = vars(importlib.import_module(f"tflite.{table}"))
    prefix = f"{table}Add"
    titles = [name.removeprefix(prefix) for name in functions if name.startswith(prefix)]
    fields = sorted((_field(table, title, functions) for title in titles), key=lambda f: f.slot)
    return {field.name: field for field in fields}


def _field(table: str, title: str, functions: dict[str, Any]) -> Field:
    name = re.sub(r"(?<!^)(?=[A-Z])", "_", title).lower()
    method, slot, _, default = _call_made_by(functions[f"{table}Add{title}"])
    scalar = method.removeprefix("Prepend").removesuffix("Slot")
    if scalar != "UOffsetTRelative":
        return Field(name, slot, "scalar", getattr(number_types, f"{scalar}Flags"), default)
    if name in _UNIONS:
        return Field(name, slot, "union", _UNIONS[name])
    child = _TABLES.get(f"{table}.{name}", _TABLES.get(name))
    start_vector = functions.get(f"{table}Start{title}Vector")
    if start_vector is None:
        return (
            Field(name, slot, "table", child) if child else Field(name, slot, "string", None, b"")
        )
    if child:
        return Field(name, slot, "tables", child, ())
    itemsize = _call_made_by(start_vector)[1]
    kind = "f" if name in _FLOAT_VECTORS else "u" if itemsize == 1 else "i"
    return Field(name, slot, "vector", f"<{kind}{itemsize}", ())


@cache
def enum_values(enum: str) -> dict[str, int]:
    members = vars(getattr(importlib.import_module(f"tflite.{enum}"), enum))
    return {name: value for name, value in members.items() if not name.startswith("_")}


@cache
def enum_names(enum: str) -> dict[int, str]:
    return {value: name for name, value in enum_values(enum).items()}
