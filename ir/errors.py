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
