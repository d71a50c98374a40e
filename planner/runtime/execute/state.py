"""The values that survive between runs, in a region of their own.

Users see a cache as its filled positions and a ring in order, and never the states that count.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ir.dims import fixed, fixed_shape, symbol
from ir.dtypes import Array
from ir.errors import InputError, StateError
from ir.graph import Tensor
from ir.ops.cache import Cache, caches_of
from ir.ops.delay import rings_of
from ir.types import TensorType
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
        self._caches = {cache.state.name: cache for cache in caches_of(memory.graph)}
        self._counters = {cache.counter: cache for cache in reversed(self._caches.values())}
        """For each counter, the first of its caches."""
        self._rings = {state.name: ring for state, ring in rings_of(memory.graph).items()}
        hidden = {*self._counters, *(ring.oldest for ring in self._rings.values())}
        self.types = {
            state.current.name: state.current.type
            for state in memory.graph.states
            if state.current not in hidden
        }
        for name, cache in self._caches.items():
            self.types[name] = cache.filled(symbol(cache.length.name, *cache.length.bounds))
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

    def lengths(self) -> dict[Cache, int]:
        """For one cache of each dimension that grows."""
        return {cache: self._length(cache) for cache in self._counters.values()}

    def reset(self) -> None:
        for state in self._memory.graph.states:
            # A cache's pages stay untouched until they are filled.
            if state.current.name not in self._caches:
                self._array(state.current)[...] = state.initial.value
        self.is_torn = False

    def read(self) -> dict[str, Array]:
        self.require_whole()
        return {name: self._turned(name, fresh_copy(*self._value(name)), -1) for name in self.types}

    def write(self, values: Mapping[str, Any]) -> None:
        require_names(values, self.types, "state", every=False)
        arrays = {name: self._checked(name, value) for name, value in values.items()}
        for counter, length in self._new_lengths(arrays).items():
            self._array(counter)[...] = length
        for name, array in arrays.items():
            transfer(self._value(name)[0], self._turned(name, array, 1), self.types[name].dtype)
        self.is_torn = self.is_torn and len(arrays) < len(self.types)

    def _checked(self, name: str, value: Any) -> Array:
        type_ = fitting = self.types[name]
        array = typed_array(value, type_.dtype, f"state {name}")
        if (cache := self._caches.get(name)) and array.ndim == type_.rank:
            fitting = cache.filled(min(array.shape[cache.axis], cache.capacity))
        if array.shape != fitting.shape:
            raise InputError(
                f"state {name} is {type_}, but was given the shape {list(array.shape)}. "
                "Give the state of the same model."
            )
        return array

    def _new_lengths(self, arrays: Mapping[str, Array]) -> dict[Tensor, int]:
        lengths: dict[Tensor, tuple[str, int]] = {}
        for name, cache in self._caches.items():
            length = arrays[name].shape[cache.axis] if name in arrays else self._length(cache)
            other, agreed = lengths.setdefault(cache.counter, (name, length))
            if length != agreed:
                raise InputError(
                    f"state {other} would have {agreed} positions, and {name} {length}. "
                    f"Give every cache along {cache.length} the same length."
                )
        return {counter: length for counter, (_, length) in lengths.items()}

    def _turned(self, name: str, array: Array, direction: int) -> Array:
        """Between a ring as it lies, and its positions from the oldest on."""
        ring = self._rings.get(name)
        return (
            np.roll(array, direction * int(self._array(ring.oldest)), ring.axis) if ring else array
        )

    def _length(self, cache: Cache) -> int:
        return int(self._array(cache.counter))

    def _value(self, name: str) -> tuple[Array, TensorType]:
        array = self._array(self._memory.graph.tensors[name])
        if cache := self._caches.get(name):
            length = self._length(cache)
            return array[(slice(None),) * cache.axis + (slice(length),)], cache.filled(length)
        return array, self.types[name]

    def _array(self, tensor: Tensor) -> Array:
        strides = fixed_shape(self._memory.views[tensor.name].byte_strides)
        offset = fixed(self._memory.address(tensor))
        return self.region.typed(tensor.type.dtype, tensor.type.static_shape, offset, strides)
