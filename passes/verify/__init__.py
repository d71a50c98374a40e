"""The proof that a plan is safe. It uses none of the code that made the plan.

It replays the plan over the graph, recording who last wrote each byte, and checks that every
read finds what its producer wrote, and that every kernel gets what its contract asks for.
"""

from ir.cases import Case, by_cases
from ir.errors import GraphError, InputError, VerificationError
from ir.ops.control import measured_within
from ir.validate import validate
from passes.plan import MemoryPlan
from passes.target import Target, sample_dims
from passes.verify.replay import replay
from passes.verify.streams import check_stream
from passes.verify.structure import check_structure

__all__ = ["prove", "verify"]


def verify(plan: MemoryPlan, target: Target) -> None:
    """Raise `VerificationError`, naming the step and the tensors, unless the plan is safe.

    A plan with bounded dimensions is replayed for sample values. Whoever runs it verifies it
    again for the values that it meets, or has `prove` cover them all.
    """
    validate(plan.graph)
    check_structure(plan, target)
    check_stream(plan)
    if plan.cuts and not plan.memories:
        raise VerificationError("the arena is in parts, but the plan names no memory for them")
    if not plan.dims:
        replay(plan, target)
        return
    measured = {dim.name: dim.high for dim in measured_within(plan.graph)}
    for values in sample_dims(plan.dims):
        try:
            _verify_sample(plan, target, values)
        except GraphError:
            if values == values | measured:
                raise
            # The user can't narrow what only data decides, such as the count that an ArgMax needs
            # to be above zero. The run that meets such a value is refused instead.
            _verify_sample(plan, target, values | measured)


def prove(plan: MemoryPlan, target: Target) -> None:
    """As `verify`, for every value within the bounds of the plan's dimensions.

    The replay runs on formulas, once for each range of values that it has to tell apart. The
    target's contracts must work on formulas too.
    """

    def verify_case(case: Case) -> None:
        try:
            verify(plan.specialise(case.size), target)
        except (InputError, VerificationError) as error:
            ranges = sorted(f"{dim}={low}..{high}" for dim, (low, high) in case.narrowed)
            raise type(error)(f"with {', '.join(ranges) or 'some sizes'}: {error}") from None

    if plan.dims:
        by_cases(verify_case, Case())


def _verify_sample(plan: MemoryPlan, target: Target, values: dict[str, int]) -> None:
    try:
        verify(plan.specialise(values), target)
    except InputError as error:
        case = ", ".join(f"{name}={value}" for name, value in values.items())
        raise type(error)(f"with {case}: {error}. Narrow the bounds given to --dim.") from None
