"""Frozen dataclasses to plain data and back, checked against their annotations.

Plain data is what JSON has. Dimensions, tensor types and graphs pass through as they are, for
the format at hand to spell. A dict names its class under `CLASS` if the annotation doesn't.
"""

from collections.abc import Callable, Mapping
from dataclasses import MISSING, fields, is_dataclass
from enum import Enum
from functools import cache, partial
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from ir.dims import Expr
from ir.errors import InputError
from ir.graph import Graph
from ir.op import Op
from ir.ops import op_classes
from ir.types import TensorType

CLASS = "class"
_OPAQUE = (Expr, TensorType, Graph)
Reader = Callable[[Any], Any]


def to_data(value: Any, name_classes: bool = True) -> Any:
    """Fields that have their default value are left out."""
    if isinstance(value, Enum):
        return value.value
    if value is None or isinstance(value, (int, float, str, bytes, *_OPAQUE)):
        return value.item() if isinstance(value, np.generic) else value
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, tuple | list):
        return [to_data(item, name_classes) for item in value]
    if isinstance(value, Mapping):
        return {key: to_data(item, name_classes) for key, item in value.items()}
    data = {CLASS: type(value).__name__} if name_classes or isinstance(value, Op) else {}
    for name, default in _defaults(value.__class__).items():
        item = getattr(value, name)
        # As 0.0 == -0.0, only their spellings tell them apart.
        if item != default or (isinstance(item, float) and repr(item) != repr(default)):
            data[name] = to_data(item, name_classes)
    return data


def from_data(data: Any, annotation: Any) -> Any:
    return _reader(annotation)(data)


def field_annotations(record: Any) -> dict[str, Any]:
    hints = get_type_hints(record)
    return {each.name: hints[each.name] for each in fields(record) if each.init}


@cache
def _defaults(record: Any) -> dict[str, Any]:
    return {each.name: each.default for each in fields(record) if each.init}


@cache
def _reader(annotation: Any) -> Reader:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        return partial(_read_union, [_reader(each) for each in arguments])
    if origin is Literal:
        return partial(_read_choice, {each: each for each in arguments})
    if origin is tuple:
        return partial(
            _read_tuple, [_reader(a) for a in arguments if a is not ...], ... in arguments
        )
    if origin is Mapping:
        return partial(_read_mapping, _reader(arguments[1]))
    if isinstance(annotation, type) and issubclass(annotation, Enum):
        return partial(_read_choice, {each.value: each for each in annotation})
    if is_dataclass(annotation) and annotation not in _OPAQUE:
        return partial(_read_record, annotation)
    return partial(_read_leaf, (float, int) if annotation is float else (annotation,))


def _read_leaf(kinds: tuple[type, ...], data: Any) -> Any:
    if type(data) not in kinds:
        raise _mismatch("none" if kinds[0] is NoneType else kinds[0].__name__, data)
    return data


def _read_choice(choices: dict[Any, Any], data: Any) -> Any:
    if not isinstance(data, str | int) or data not in choices:
        raise _mismatch(f"one of {', '.join(map(str, choices))}", data)
    return choices[data]


def _read_union(readers: list[Reader], data: Any) -> Any:
    errors = []
    for reader in readers:
        try:
            return reader(data)
        except InputError as error:
            errors.append(error)
    raise errors[0]


def _read_tuple(readers: list[Reader], is_open: bool, data: Any) -> tuple[Any, ...]:
    if not isinstance(data, list) or (not is_open and len(data) != len(readers)):
        raise _mismatch("a list" if is_open else f"a list of {len(readers)}", data)
    if is_open:
        return tuple(map(readers[0], data))
    return tuple(reader(item) for reader, item in zip(readers, data, strict=True))


def _read_mapping(reader: Reader, data: Any) -> dict[str, Any]:
    if not isinstance(data, dict):
        raise _mismatch("a table", data)
    return {key: reader(item) for key, item in data.items()}


def _read_record(base: Any, data: Any) -> Any:
    if isinstance(data, base):
        return data
    if not isinstance(data, dict):
        raise _mismatch(base.__name__, data)
    record = _record_class(base, str(data.get(CLASS, base.__name__)))
    readers, required = _record_fields(record)
    values = {}
    for name, item in data.items():
        if name in readers:
            try:
                values[name] = readers[name](item)
            except InputError as error:
                raise type(error)(f"{name} of {record.__name__}: {error}") from None
        elif name != CLASS:
            known = ", ".join(readers) or "none"
            raise InputError(f"{record.__name__} has no field {name}. Its fields are: {known}")
    if not required <= values.keys():
        raise InputError(f"{record.__name__} needs {', '.join(sorted(required - values.keys()))}")
    return record(**values)


@cache
def _record_class(base: type, name: str) -> type:
    record = op_classes().get(name) if issubclass(base, Op) else base
    if record is None:
        raise InputError(f"there is no operator {name}. See the list of operators")
    if record.__name__ != name or not issubclass(record, base):
        raise InputError(f"expected {base.__name__}, but found {name}")
    return record


@cache
def _record_fields(record: Any) -> tuple[dict[str, Reader], set[str]]:
    readers = {name: _reader(hint) for name, hint in field_annotations(record).items()}
    required = {
        each.name
        for each in fields(record)
        if each.init and each.default is MISSING and each.default_factory is MISSING
    }
    return readers, required


def _mismatch(expected: str, data: Any) -> InputError:
    return InputError(f"expected {expected}, but found {repr(data)[:60]}")
