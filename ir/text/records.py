"""Frozen dataclasses as plain data, which `ir.fields` reads back.

Plain data is what JSON has. Dimensions, tensor types and graphs pass through as they are, for
the format at hand to spell. A dict names its class under `CLASS` if the annotation doesn't.
"""

from collections.abc import Mapping
from dataclasses import fields
from enum import Enum
from functools import cache
from typing import Any

import numpy as np

from ir.dims import Expr
from ir.fields import CLASS
from ir.graph import Graph
from ir.op import Op
from ir.types import TensorType

_OPAQUE = (Expr, TensorType, Graph)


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


@cache
def _defaults(record: Any) -> dict[str, Any]:
    return {each.name: each.default for each in fields(record) if each.init}
