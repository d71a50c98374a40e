"""The values that survive between runs, in a region of their own."""

from collections.abc import Mapping
from typing import Any

from ir.dims import fixed, fixed_shape
from ir.dtypes import Array
from ir.errors import InputError, StateError
from ir.graph import Tensor
from passes.plan import MemoryPlan
from planner.runtime.execute.boundary import require_names, typed_array
from planner.runtime.memory.arrays import fresh_copy, transfer
from planner.runtime.memory.region import Region
from planner.runtime.memory.statistics import Statistics


class States:
    def __init__(self, memory: MemoryPlan, statistics: Statistics) -> None:
        counted = statistics if memory.state_bytes else None
        self.region = Region.allocate(memory.state_bytes, statistics=counted)
        self._memory = memory
        self.types = {state.current.name: state.current.type for state in memory.graph.states}
        self.is_torn = False
        """A run has begun to change the state, and has not ended."""
        self.reset()

    def begin_update(self) -> None:
        self.is_torn = bool(self.types)

    def require_whole(self) -> None:
        if self.is_torn:
            raise StateError(
                "the last run failed after it had begun to update the state. "
                "Call reset_state(), or restore all of it with set_state() or load_state()."
            )

    def reset(self) -> None:
        for state in self._memory.graph.states:
            self._array(state.current)[...] = state.initial.value
        self.is_torn = False

    def read(self) -> dict[str, Array]:
        self.require_whole()
        currents = (state.current for state in self._memory.graph.states)
        return {each.name: fresh_copy(self._array(each), each.type) for each in currents}

    def write(self, values: Mapping[str, Any]) -> None:
        require_names(values, self.types, "state", every=False)
        arrays = {name: self._checked(name, value) for name, value in values.items()}
        for name, array in arrays.items():
            transfer(self._array(self._memory.graph.tensors[name]), array, self.types[name].dtype)
        self.is_torn = self.is_torn and len(arrays) < len(self.types)

    def _checked(self, name: str, value: Any) -> Array:
        type_ = self.types[name]
        array = typed_array(value, type_.dtype, f"state {name}")
        if array.shape != type_.shape:
            raise InputError(
                f"state {name} is {type_}, but was given the shape {list(array.shape)}. "
                "Give the state of the same model."
            )
        return array

    def _array(self, tensor: Tensor) -> Array:
        strides = fixed_shape(self._memory.views[tensor.name].byte_strides)
        offset = fixed(self._memory.address(tensor))
        return self.region.typed(tensor.type.dtype, tensor.type.static_shape, offset, strides)
