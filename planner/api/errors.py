"""The refusals that users can catch. All are kinds of `PlannerError`."""

from ir.errors import (
    BindingError,
    BudgetError,
    BusyError,
    GraphError,
    InputError,
    LimitError,
    MissingToolError,
    OperandCountError,
    OperandTypeError,
    PlannerError,
    StateError,
    StorageError,
    UnsupportedError,
    VerificationError,
)

__all__ = [
    "BindingError",
    "BudgetError",
    "BusyError",
    "GraphError",
    "InputError",
    "LimitError",
    "MissingToolError",
    "OperandCountError",
    "OperandTypeError",
    "PlannerError",
    "StateError",
    "StorageError",
    "UnsupportedError",
    "VerificationError",
]
