"""Every refusal that the project makes. A message names the culprit and the remedy."""


class PlannerError(Exception):
    """The base of every refusal."""


class InputError(PlannerError):
    """A file, an option or a feed is not what it should be."""


class GraphError(InputError):
    """A graph is malformed, or an operator's operands don't suit it."""


class UnsupportedError(InputError):
    """The model is valid, but uses something that can't be planned or run."""


class LimitError(InputError):
    """The input is past one of the limits in `ir.limits`."""


class MissingToolError(PlannerError):
    """An optional package or program is not installed."""


class VerificationError(PlannerError):
    """A plan is unsafe, or a checked run differs from its reference."""


class BudgetError(PlannerError):
    """No plan was found within the requested size."""


class StorageError(InputError):
    """Memory is too small, misaligned or read-only, or its kind doesn't allow what was asked."""


class BindingError(InputError):
    """A tensor or an operator is unbound, locked, or can't be bound as was asked."""


class OperandCountError(BindingError):
    """An operator was given more, fewer or other tensors than it declares."""


class OperandTypeError(BindingError):
    """An operator was given a tensor of another dtype, shape or size than it declares."""


class BusyError(PlannerError):
    """An arena or a runtime is in use by another run."""


class StateError(PlannerError):
    """A failed run left the state half updated."""
