"""A plan's buffers as root allocators, and its tensors as their sub-tensors."""

from collections.abc import Sequence

from ir.dims import fixed, fixed_shape, symbol
from ir.dtypes import Array, DType
from ir.graph import Tensor
from ir.types import TensorType
from passes.plan import MemoryPlan, PlannedBuffer, Role
from planner.runtime.memory.allocator import TensorAllocator
from planner.runtime.memory.pool import MemoryGroup
from planner.runtime.memory.region import Region


def bind_buffers(
    memory: MemoryPlan, parts: Sequence[Region], state: Region
) -> list[TensorAllocator]:
    """A root for each buffer. Those in the caller's memory or on the heap are left unbound."""
    objects = {
        memory.views[name].buffer: tensor.type.dtype
        for name, tensor in memory.graph.tensors.items()
        if tensor.type.dtype.is_object and name in memory.views
    }
    in_parts, in_state = [MemoryGroup() for _ in parts], MemoryGroup()
    roots = []
    for index, buffer in enumerate(memory.buffers):
        root = _root(buffer, objects.get(index, DType.UINT8))
        if buffer.role is Role.ARENA:
            in_parts[buffer.memory].manage(root, memory.offset_in_part(buffer))
        elif buffer.role is Role.STATE:
            in_state.manage(root, buffer.offset)
        roots.append(root)
    for group, region in zip((*in_parts, in_state), (*parts, state), strict=True):
        group._bind(region)
    return roots


def _root(buffer: PlannedBuffer, dtype: DType) -> TensorAllocator:
    count = buffer.nbytes // dtype.storage.itemsize
    is_constructed = dtype.is_object and buffer.role is Role.HEAP
    is_whole = is_constructed or buffer.role in (Role.ARENA, Role.STATE)
    # Memory from elsewhere is only as large as this run's dimensions make it.
    size = count if is_whole else symbol("count", 0, count)
    return TensorAllocator(TensorType(dtype, (size,)), name=buffer.name)


class Tensors:
    """The allocator of each tensor of a plan with fixed shapes, made when it is first needed."""

    def __init__(self, memory: MemoryPlan, roots: list[TensorAllocator]) -> None:
        self.memory = memory
        self.roots = roots
        self._allocators: dict[str, TensorAllocator] = {}
        self._unmoving: dict[str, Array] = {}

    def __getitem__(self, name: str) -> TensorAllocator:
        if name not in self._allocators:
            self._allocators[name] = self._allocator(self.memory.graph.tensors[name])
        return self._allocators[name]

    def array(self, name: str) -> Array:
        """The tensor's elements now. Those in the arena or the state are found only once."""
        array = self._unmoving.get(name)
        if array is None:
            array, view = self[name].array, self.memory.views.get(name)
            if view and self.memory.buffers[view.buffer].role in (Role.ARENA, Role.STATE):
                self._unmoving[name] = array
        return array

    def _allocator(self, tensor: Tensor) -> TensorAllocator:
        if tensor.is_constant:
            constant = TensorAllocator(tensor.type, name=tensor.name)
            # A weight may be at any address in its file, so it skips the checks of `bind`.
            constant._region = Region.constant(tensor.value)
            return constant
        view = self.memory.views[tensor.name]
        offset, strides = fixed(view.byte_offset), fixed_shape(view.byte_strides)
        return self.roots[view.buffer]._view(tensor.type, offset, strides, tensor.name)
