"""The operators, for `Builder.apply`: `planner.ops.Relu()`, `planner.ops.Concat(axis=1)`.

Every operator of the text form is here under the same name, as is `Window`.
"""

from typing import Any

from ir.ops import op_classes as _op_classes
from ir.ops.spatial import Window

__all__ = ["Window"]
__all__ += sorted(_op_classes())


def __getattr__(name: str) -> Any:
    if name not in _op_classes():
        raise AttributeError(f"there is no operator {name}; see dir(planner.ops)")
    return _op_classes()[name]


def __dir__() -> list[str]:
    return __all__
