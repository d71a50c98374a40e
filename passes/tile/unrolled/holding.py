"""What it takes to hold a tensor for a region's pieces: whole, or only the parts in use.

This foretells what sharing and liveness will make of the rewritten graph. Where it is wrong a plan
is larger than hoped, never unsafe.
"""

from collections.abc import Sequence

import numpy as np

from ir.graph import Tensor
from passes.tile.baseline import Baseline
from passes.tile.unrolled.profile import Effect, Phase, Read, freed_by, row_bytes
from passes.tile.unrolled.timetable import Integers, Ranges


def held_whole(base: Baseline, tensor: Tensor, reads: Sequence[Read], nbytes: int) -> Effect:
    """Pieces take slices of the tensor, and `nbytes` are free once they are done with it."""
    effect = Effect()
    frees = freed_by(reads, nbytes, _stride_of_freeing(base, tensor, reads, nbytes))
    for read, freed in zip(reads, frees, strict=True):
        effect.add(Phase.ONWARDS, read.slots, -freed)
        if read.axis is None:
            _overwrite(effect, read, freed, freed)
            continue
        taken, slicing = read.taken_bytes(tensor.type), base.prober.slicing(tensor.type, read.axis)
        effect.steps += len(taken)
        effect.overhead_bytes += len(taken) * slicing.overhead_bytes
        accepts = read.traits.contract.reads_operand(read.operand)
        is_copied = not slicing.is_free or not base.takes_slices(tensor, read.axis, accepts)
        if is_copied or read.traits.copy_margin is not None:
            _copy(base, effect, read, taken, ends_a_copy=False)
            if is_copied and read.traits.copy_margin is not None:
                _copy(base, effect, read, taken, ends_a_copy=True)
            effect.add(Phase.RUNNING, read.slots, taken)
            _overwrite(effect, read, taken, taken)
        elif not read.traits.margins.get(read.operand):
            # A result can't trail a slice: only whole buffers overlap in part.
            _overwrite(effect, read, taken, freed)
    return effect


def held_in_parts(
    base: Baseline, tensor: Tensor, axis: int, pieces: Ranges, reads: Sequence[Read], is_kept: bool
) -> Effect:
    """The tensor is computed in `pieces`, of which its readers' windows are made."""
    effect, stride = Effect(), row_bytes(tensor.type, axis)
    frees = [np.zeros_like(read.slots) for read in reads]
    if not is_kept:
        frees[0] = pieces.sizes * stride
    for read, freed in zip(reads, frees, strict=True):
        effect.add(Phase.ONWARDS, read.slots, -freed)
        taken = read.taken_bytes(tensor.type)
        if read is not reads[-1]:
            slicing = base.prober.slicing(tensor.type, axis)
            effect.overhead_bytes += len(taken) * slicing.overhead_bytes
        if read.traits.copy_margin is not None:
            _copy(base, effect, read, taken, ends_a_copy=read is reads[0])
            effect.add(Phase.RUNNING, read.slots, np.maximum(taken - freed, 0))
            freed = taken
        _overwrite(effect, read, taken, freed)
    return effect


def assembled(base: Baseline, tensor: Tensor, axis: int, count: int, slot: Integers) -> Effect:
    """The tensor's `count` pieces are joined, in place if they could be written there."""
    joining = base.prober.joining(tensor.type, axis)
    effect = Effect(overhead_bytes=joining.overhead_bytes * (1 + count // 10))
    if not joining.is_free or not base.streams(tensor, axis):
        effect.add(Phase.RUNNING, slot, base.arena_bytes(tensor))
        effect.time = base.costs.time(1, 2 * tensor.type.nbytes)
    return effect


def _stride_of_freeing(base: Baseline, tensor: Tensor, reads: Sequence[Read], nbytes: int) -> int:
    """The bytes of a row, if rows that are finished with can be used for something else."""
    axes = {read.axis for read in reads if read.axis is not None}
    if len(axes) != 1 or nbytes != tensor.type.nbytes:
        return 0
    (axis,) = axes
    is_replaced = any(r.written is not None and r.traits.is_in_place(r.operand) for r in reads)
    return row_bytes(tensor.type, axis) if is_replaced or base.streams(tensor, axis) else 0


def _copy(base: Baseline, effect: Effect, read: Read, taken: Integers, ends_a_copy: bool) -> None:
    """What is read is copied first, perhaps over bytes that are needed for nothing else."""
    margin = read.traits.copy_margin
    overlaps = ends_a_copy and margin is not None and margin >= 0
    effect.add(Phase.GATHERING, read.slots, np.minimum(taken, margin or 0) if overlaps else taken)
    effect.time += base.costs.time(len(taken), 2 * int(taken.sum()))


def _overwrite(effect: Effect, read: Read, taken: Integers, freed: Integers) -> None:
    """Where all that was read is then free, the result can be written over it."""
    if read.written is not None:
        saved = np.maximum(np.minimum(taken, read.written) - read.traits.margins[read.operand], 0)
        effect.add(Phase.RUNNING, read.slots, -saved * (freed >= taken))
