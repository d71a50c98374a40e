"""Running a bound numpy kernel at other addresses, which is far quicker than binding it again.

The kernel is bound for two pieces, or for all if each has constants of its own. If the lists of
calls differ only in where their arrays are, those arrays are the ones that move. Otherwise each
piece must be bound by itself.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from types import BuiltinMethodType
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided

from ir.dtypes import Array
from passes.loops import Track
from planner.runtime.memory.arrays import address_of
from planner.targets.numpy.calls import calls_of
from planner.targets.numpy.kernel import Thunk

_Moving = tuple[Track, Array]
"""A track, and the bytes of its buffer."""


class _Mover(NamedTuple):
    """An argument that follows a track."""

    key: int | str
    track: int
    offset: int
    """From the start of the piece."""


class _Unlike(Exception):
    """The two bindings differ in more than their addresses."""


def relocatable(
    first: Thunk, others: Iterable[Thunk], tracks: Sequence[_Moving]
) -> Callable[[int], None] | None:
    """What runs any piece, given the bindings for pieces 0, 1 and so on of these tracks."""
    calls = calls_of(first)
    known: list[tuple[_Mover, ...]] = []
    try:
        for index, other in enumerate(map(calls_of, others), 1):
            if len(other) != len(calls):
                return None
            found = [
                tuple(_movers(*pair, tracks, index)) for pair in zip(calls, other, strict=True)
            ]
            if known and known != found:
                return None
            known = found
    except _Unlike:
        return None
    return partial(_run, list(zip(calls, known, strict=True)), tracks)


def constant_track(piece: Array, following: Array, whole: Array) -> _Moving:
    """That of evenly spaced parts of a constant."""
    low, high = byte_bounds(whole)
    lowest = whole[*(slice(None, None, -1 if stride < 0 else 1) for stride in whole.strides)]
    flat = as_strided(lowest, ((high - low) // whole.itemsize,), (whole.itemsize,), writeable=False)
    start = address_of(piece)
    return Track(0, start - low, (), address_of(following) - start), flat.view(np.uint8)


def _run(
    steps: Sequence[tuple[Any, Sequence[_Mover]]], tracks: Sequence[_Moving], index: int
) -> None:
    starts = [(memory, track.at(index)) for track, memory in tracks]
    for call, movers in steps:
        if not movers:
            call()
            continue
        arguments, keywords = list(call.args), dict(call.keywords)
        for key, track, offset in movers:
            first = call.args[key] if isinstance(key, int) else call.keywords[key]
            memory, start = starts[track]
            moved: Array = np.ndarray(
                first.shape, first.dtype, memory, start + offset, first.strides
            )
            (arguments if isinstance(key, int) else keywords)[key] = moved  # type: ignore[index]
        call.func(*arguments, **keywords)


def _movers(call: Thunk, other: Thunk, tracks: Sequence[_Moving], piece: int) -> Iterator[_Mover]:
    if call is other:
        return
    if not (isinstance(call, partial) and isinstance(other, partial)):
        raise _Unlike
    if call.func != other.func and not _is_same(call.func, other.func):
        raise _Unlike
    given, others = ({**dict(enumerate(each.args)), **each.keywords} for each in (call, other))
    if given.keys() != others.keys():
        raise _Unlike
    for key, value in given.items():
        if not _is_same(value, others[key]):
            yield _mover(key, value, others[key], tracks, piece)


def _is_same(left: object, right: object) -> bool:
    if left is right:
        return True
    if type(left) is not type(right):
        return False
    if isinstance(left, np.ndarray) and isinstance(right, np.ndarray):
        return _form(left) == _form(right) and address_of(left) == address_of(right)
    if isinstance(left, BuiltinMethodType) and isinstance(right, BuiltinMethodType):
        return left.__name__ == right.__name__ and _is_same(left.__self__, right.__self__)
    if isinstance(left, tuple | list) and isinstance(right, tuple | list):
        return len(left) == len(right) and all(map(_is_same, left, right))
    return isinstance(left, int | float | str | slice | np.generic | np.dtype) and left == right


def _mover(
    key: int | str, first: object, second: object, tracks: Sequence[_Moving], piece: int
) -> _Mover:
    if not (isinstance(first, np.ndarray) and isinstance(second, np.ndarray)):
        raise _Unlike
    address, distance = address_of(first), address_of(second) - address_of(first)
    found = [
        (index, track, address - address_of(memory))
        for index, (track, memory) in enumerate(tracks)
        if track.at(piece) - track.at(0) == distance
        and 0 <= address - address_of(memory) < memory.size
    ]
    ways = {(track.advance, track.modulus, track.phase) for _, track, _ in found}
    if len(ways) != 1 or _form(first) != _form(second):
        raise _Unlike
    # Where a result lies on an operand, only its own buffer holds all of its pieces.
    index, track, offset = min(
        found, key=lambda each: (each[2] < each[1].at(0), each[2] - each[1].at(0))
    )
    return _Mover(key, index, offset - track.at(0))


def _form(array: Array) -> tuple[object, ...]:
    return array.shape, array.strides, array.dtype
