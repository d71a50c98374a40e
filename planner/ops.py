"""The operators, for `Builder.apply`: `planner.ops.Relu()`, `planner.ops.Concat(axis=1)`.

They have the names that the text form gives them. `Window` is here too.
"""

from typing import Any

from ir.ops import op_classes as _op_classes
from ir.ops.spatial import Window as Window

# Their operators are made by passes, targets and registrations, not by hand.
_INTERNAL_FAMILIES = {"custom", "opaque_calls", "partial", "reordered"}

_PUBLIC = {
    name: op
    for name, op in _op_classes().items()
    if op.__module__.startswith("ir.ops.")
    and op.__module__.removeprefix("ir.ops.") not in _INTERNAL_FAMILIES
}
__all__ = ["Window"]
__all__ += sorted(_PUBLIC)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"there is no operator {name}; see dir(planner.ops)")
    return _PUBLIC[name]


def __dir__() -> list[str]:
    return __all__
