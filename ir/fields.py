"""Holding the fields of frozen dataclasses to their annotations.

One set of readers serves an operator as it is made, and a record as it is read from a file, so
whatever can be made can be saved and read back. A dict stands for a record, and names its class
under `CLASS` if the annotation doesn't.
"""

from collections.abc import Callable, Mapping
from dataclasses import MISSING, fields, is_dataclass
from enum import Enum
from functools import cache, partial
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from ir.cases import Size
from ir.errors import GraphError, InputError

CLASS = "class"
Reader = Callable[[Any], Any]

VARIANTS: dict[type, Mapping[str, type]] = {}
"""For a class whose subclasses are told apart by name, those subclasses."""

_SPELLED = ("Expr", "TensorType", "Graph")
"""Each format has a spelling of its own for these, and they check themselves."""


def from_data(data: Any, annotation: Any) -> Any:
    return _reader(annotation)(data)


def conform(record: Any) -> None:
    """Convert each field of a record that is being made to what its annotation says."""
    for name, reader in _record_fields(record.__class__)[0].items():
        given = getattr(record, name)
        value = _read_field(type(record), name, reader, given)
        if value is not given:
            object.__setattr__(record, name, value)


def field_annotations(record: Any) -> dict[str, Any]:
    hints = get_type_hints(record)
    return {each.name: hints[each.name] for each in fields(record) if each.init}


@cache
def _reader(annotation: Any) -> Reader:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        plain = {int, float, bool, str, bytes, NoneType}.intersection(arguments)
        return partial(_read_union, plain, [_reader(each) for each in arguments])
    if origin is Literal:
        return partial(_read_choice, {each: each for each in arguments})
    if origin is tuple:
        readers = [_reader(each) for each in arguments if each is not ...]
        return partial(_read_tuple, readers, ... in arguments)
    if origin is Mapping:
        return partial(_read_mapping, _reader(arguments[1]))
    if isinstance(annotation, type) and issubclass(annotation, Enum):
        choices = {key: each for each in annotation for key in (each, each.value)}
        return partial(_read_choice, choices)
    if isinstance(annotation, type) and is_dataclass(annotation):
        return partial(_read_leaf if annotation.__name__ in _SPELLED else _read_record, annotation)
    return partial(_read_leaf, annotation)


def _read_leaf(kind: type, data: Any) -> Any:
    if type(data) is kind or (kind is int and type(data) is Size):
        return data
    value = data.item() if isinstance(data, np.generic) else data
    if type(value) is kind or (kind is float and type(value) is int):
        return value
    if kind in (bool, int, float) and isinstance(value, int) and value in (0, 1):
        return kind(value)
    raise _mismatch("none" if kind is NoneType else kind.__name__, data)


def _read_choice(choices: dict[Any, Any], data: Any) -> Any:
    if not isinstance(data, str | int | np.integer | Enum) or data not in choices:
        raise _mismatch(f"one of {', '.join(dict.fromkeys(map(str, choices.values())))}", data)
    return choices[data]


def _read_union(plain: set[type], readers: list[Reader], data: Any) -> Any:
    data = data.item() if isinstance(data, np.generic) else data
    if type(data) in plain:
        return data
    errors = []
    for reader in readers:
        try:
            return reader(data)
        except InputError as error:
            errors.append(error)
    raise errors[0]


def _read_tuple(readers: list[Reader], is_open: bool, data: Any) -> tuple[Any, ...]:
    data = data.tolist() if isinstance(data, np.ndarray) else data
    if not isinstance(data, tuple | list | range) or (not is_open and len(data) != len(readers)):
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
        if not hasattr(data, "__post_init__"):
            conform(data)
        return data
    if not isinstance(data, dict):
        raise _mismatch(base.__name__, data)
    record = _record_class(base, str(data.get(CLASS, base.__name__)))
    readers, required = _record_fields(record)
    for name in sorted(data.keys() - readers.keys() - {CLASS}):
        known = ", ".join(readers) or "none"
        raise GraphError(f"{record.__name__} has no field {name}. Its fields are: {known}")
    if not required <= data.keys():
        raise GraphError(f"{record.__name__} needs {', '.join(sorted(required - data.keys()))}")
    names = (name for name in data if name != CLASS)
    return record(**{name: _read_field(record, name, readers[name], data[name]) for name in names})


def _read_field(record: type, name: str, reader: Reader, data: Any) -> Any:
    try:
        return reader(data)
    except InputError as error:
        raise type(error)(f"{name} of {record.__name__}: {error}") from None


def _record_class(base: type, name: str) -> type:
    variants = next((VARIANTS[root] for root in base.__mro__ if root in VARIANTS), None)
    record = base if variants is None else variants.get(name)
    if record is None:
        raise GraphError(f"there is no operator {name}. See the list of operators")
    if record.__name__ != name or not issubclass(record, base):
        raise GraphError(f"expected {base.__name__}, but found {name}")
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


def _mismatch(expected: str, data: Any) -> GraphError:
    return GraphError(f"expected {expected}, but found {repr(data)[:60]}")
