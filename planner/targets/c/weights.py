"""The constants of one model, laid out as the members of one C struct."""

import hashlib
import mmap
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from ir.dtypes import Array
from ir.layout import align
from planner.targets.c.operands import Constant

ALIGNMENT = 64
"""A cache line: of the whole, and of each large member."""
SPARE_BYTES = 64
"""After the last member, since the tuned int8 kernels load whole vectors of constants."""
HEADER_BYTES = 20
"""Of external weights: their identity, and a checksum."""

_SMALL_ALIGNMENT = 8
_LARGE_BYTES = 1024
_HASHED_BYTES = 1 << 20
_BORROWED_BYTES = 1 << 14


@dataclass(frozen=True)
class Member:
    index: int
    name: str
    values: Array
    """Flat."""
    offset: int


def alignment_of(nbytes: int) -> int:
    return ALIGNMENT if nbytes >= _LARGE_BYTES else _SMALL_ALIGNMENT


class Weights:
    def __init__(self, is_external: bool = False, borrows: bool = False) -> None:
        """External weights start with a header, and their layout doesn't depend on their values.
        Those of a host run may borrow the model's own large arrays, and not copy them."""
        self.is_external, self._borrows = is_external, borrows
        self.borrowed: list[Array] = []
        self._lent: dict[Constant, int | None] = {}
        self.members: list[Member] = []
        self._known: dict[Hashable, Member] = {}
        self._end = HEADER_BYTES if is_external else 0

    @property
    def nbytes(self) -> int:
        return align(self._end, _SMALL_ALIGNMENT) + SPARE_BYTES

    def borrow(self, constant: Constant) -> int | None:
        """Its index in `borrowed`, if kernels can read it where it is."""
        if not self._borrows or not constant.is_original:
            return None
        if constant not in self._lent:
            values, self._lent[constant] = constant.make(), None
            flags = values.flags
            if values.nbytes >= _BORROWED_BYTES and flags.c_contiguous and flags.aligned:
                self._lent[constant] = len(self.borrowed)
                self.borrowed.append(values)
        return self._lent[constant]

    def member(self, constant: Constant) -> Member:
        """Where the constant is. Equal ones are stored once."""
        if constant not in self._known:
            values = np.ascontiguousarray(constant.make()).reshape(-1)
            if not values.size:
                values = np.zeros(1, values.dtype)
            if self.is_external and values.nbytes <= _LARGE_BYTES:
                # A small table's key is its values.
                return self._append(constant.name, values)
            content: Hashable = constant
            if values.nbytes <= _HASHED_BYTES and not self.is_external:
                content = (values.dtype, hashlib.sha256(values.tobytes()).digest())
            self._known[content] = self._known.get(content) or self._append(constant.name, values)
            self._known[constant] = self._known[content]
        return self._known[constant]

    def _append(self, name: str, values: Array) -> Member:
        if values.flags.writeable and values.nbytes >= _BORROWED_BYTES:
            # In pages of its own, since the heap would keep it after `image` has copied it.
            pages = np.frombuffer(
                mmap.mmap(-1, values.nbytes, access=mmap.ACCESS_COPY), values.dtype
            )
            pages[...], values = values, pages
        offset = align(self._end, alignment_of(values.nbytes))
        self.members.append(Member(len(self.members), name, values, offset))
        self._end = offset + values.nbytes
        return self.members[-1]

    def image(self) -> Array:
        """The bytes of the struct, for a host run. This gives up the members, to save memory."""
        raw = np.zeros(self.nbytes + ALIGNMENT, np.uint8)
        image = raw[-raw.ctypes.data % ALIGNMENT :][: self.nbytes]
        self._known.clear()
        while self.members:
            member = self.members.pop()
            image[member.offset :][: member.values.nbytes] = member.values.view(np.uint8)
        return image
