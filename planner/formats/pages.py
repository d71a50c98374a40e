"""Letting go of the pages of a mapped file, once its weights have been copied."""

import mmap
from contextlib import suppress

import numpy as np
from numpy.lib.array_utils import byte_bounds

from ir.dtypes import Array


def release_pages(array: Array) -> None:
    """If the array is in a mapped file, stop holding that in memory. It is read again when used."""
    owner: object = array
    while owner is not None and not isinstance(owner, mmap.mmap):
        owner = owner.obj if isinstance(owner, memoryview) else getattr(owner, "base", None)
    if owner is None or not hasattr(mmap, "MADV_DONTNEED") or not array.size:
        return
    whole = np.frombuffer(owner, np.uint8)
    # A writable mapping holds the only copy of its bytes.
    if not whole.flags.writeable:
        start, stop = (end - whole.ctypes.data for end in byte_bounds(array))
        first = start - start % mmap.PAGESIZE
        with suppress(OSError):
            owner.madvise(mmap.MADV_DONTNEED, first, stop - first)
