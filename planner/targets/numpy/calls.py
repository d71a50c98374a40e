"""Turning a kernel's description of its work, a stream of numpy calls, into one bound call."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice

from ir.dtypes import Array
from planner.targets.numpy.kernel import Bind, Thunk

Calls = Iterator[Thunk]

# A prepared call holds a few views. Past this many, they are made again on each run, so that
# what a step keeps never grows with its tensors.
_MOST_PREPARED = 1024


def binder(work: Callable[[Sequence[Array], Sequence[Array], Array], Calls]) -> Bind:
    """The `bind` of a kernel whose work is fixed by its arrays' places, and not their values."""
    return planning_binder(lambda *arrays: partial(work, *arrays))


def planning_binder(
    plan: Callable[[Sequence[Array], Sequence[Array], Array], Callable[[], Calls]],
) -> Bind:
    """The same, for a kernel that works something out once and then describes its work."""

    def bind(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Thunk:
        if not any(result.size for result in results):
            return _nothing
        return prepared(plan(operands, results, scratch))

    return bind


def prepared(work: Callable[[], Calls]) -> Thunk:
    calls = tuple(islice(work(), _MOST_PREPARED + 1))
    if len(calls) > _MOST_PREPARED:
        return lambda: _run(work())
    return calls[0] if len(calls) == 1 else partial(_run, calls)


def calls_of(thunk: Thunk) -> list[Thunk]:
    """The calls that `prepared` made into one."""
    if isinstance(thunk, partial) and thunk.func is _run:
        return [call for each in thunk.args[0] for call in calls_of(each)]
    return [thunk]


def _run(calls: Calls | tuple[Thunk, ...]) -> None:
    for call in calls:
        call()


def _nothing() -> None:
    """The work of a node whose results are empty."""
