"""Checking the caller's arrays, before anything is written."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from ir.dtypes import Array, DType
from ir.errors import InputError, StorageError
from ir.graph import Tensor
from ir.names import did_you_mean
from ir.types import TensorType
from passes.plan import MemoryPlan, Role
from passes.target import Target, contract_of
from planner.runtime.memory.arrays import address_of, shared_array, whole_numbers
from planner.runtime.memory.region import Region


def require_names(given: Any, known: Iterable[str], role: str, *, every: bool) -> None:
    names = dict.fromkeys(known)
    if isinstance(given, dict) and given.keys() == names.keys():
        return
    listed = ", ".join(names) or "none"
    if not isinstance(given, Mapping):
        raise InputError(
            f"the {role}s are given as a {type(given).__name__}. "
            f"Give a dict from name to array; the model's {role}s are: {listed}."
        )
    for name in given:
        if name not in names:
            hint = did_you_mean(str(name), names) or f" It has: {listed}."
            raise InputError(f"the model has no {role} named {name!r}.{hint}")
    if every and len(given) < len(names):
        missing = ", ".join(name for name in names if name not in given)
        raise InputError(f"no value is given for {role} {missing}. Give each of: {listed}.")


def typed_array(value: Any, dtype: DType, what: str) -> Array:
    """`value` with no copy if it has memory. Lists and Python scalars are converted."""
    if isinstance(value, np.ndarray | np.generic):
        array = np.asarray(value)
    elif isinstance(value, list | tuple | int | float | complex | str):
        array = _converted(value, dtype, what)
    else:
        array = shared_array(value, what)
    if dtype.is_object and array.dtype.kind in "UST":
        array = array.astype(object)
    if array.dtype != dtype.numpy:
        raise InputError(
            f"{what} is {dtype}, but was given {array.dtype}. Convert it with .astype()."
        )
    if dtype is DType.STRING and not all(isinstance(item, str | bytes) for item in array.flat):
        raise InputError(f"{what} is string, but was given other objects. Convert them with str().")
    return array


def shaped(tensor: Tensor, shapes: Mapping[str, Sequence[int]]) -> TensorType:
    """The type of a stream's input, with the shape that is given for it."""
    if tensor.name in shapes:
        shape = whole_numbers(shapes[tensor.name], f"the shape of input {tensor.name}")
        return tensor.type.with_shape(shape)
    if not tensor.type.is_static:
        raise InputError(f"input {tensor.name} is {tensor.type}. Give its shape in `shapes`.")
    return tensor.type


def output_array(value: Any, tensor: Tensor) -> Array:
    array, type_ = shared_array(value, f"output {tensor.name}"), tensor.type
    if array.dtype != type_.dtype.numpy or array.shape != type_.shape:
        raise InputError(
            f"output {tensor.name} is {type_}, but out has {array.dtype}{list(array.shape)}. "
            "Give an array of its type, or leave it out."
        )
    is_repeating = any(
        dim > 1 and not step for dim, step in zip(array.shape, array.strides, strict=True)
    )
    if not array.flags.writeable or (is_repeating and array.size):
        raise StorageError(f"the array for output {tensor.name} is read-only. Give a writable one.")
    return array


def new_array(type_: TensorType, alignment: int) -> Array:
    dtype, shape = type_.dtype, type_.static_shape
    if alignment <= dtype.numpy.alignment:
        return np.empty(shape, dtype.numpy)
    nbytes = math.prod(shape) * dtype.numpy.itemsize
    stored = Region.allocate(nbytes, alignment=alignment).typed("uint8", nbytes)
    return stored.view(dtype.numpy).reshape(shape)


def callers_alignments(memory: MemoryPlan, target: Target) -> dict[str, int]:
    """For each input and output that stays in the caller's memory, what its kernels need."""
    roles = (Role.INPUT, Role.OUTPUT)
    needed = {index: 1 for index, buffer in enumerate(memory.buffers) if buffer.role in roles}
    for node in memory.graph.nodes if needed else ():
        for tensor in (*node.operands, *node.results):
            if not tensor.is_constant and (buffer := memory.views[tensor.name].buffer) in needed:
                alignment = contract_of(node, target).alignment
                needed[buffer] = max(needed[buffer], alignment, tensor.type.dtype.storage.alignment)
    graph, boundary = memory.graph, memory.boundary
    ends = (*graph.inputs * boundary.caller_inputs, *graph.outputs * boundary.caller_outputs)
    return {
        tensor.name: needed[view.buffer]
        for tensor in ends
        if (view := memory.views.get(tensor.name)) and view.buffer in needed
    }


def require_bindable(array: Array, alignment: int, what: str) -> None:
    """The kernels will work on this array itself."""
    alignment = max(alignment, array.dtype.alignment)
    if not array.flags.c_contiguous:
        problem = "is not contiguous"
    elif array.size and address_of(array) % alignment:
        problem = f"is not aligned to {alignment} bytes"
    else:
        return
    raise StorageError(
        f"the array for {what} {problem}, and with io='caller' it is not copied. "
        "Give a copy of it, or compile with io='arena'."
    )


def require_apart(written: Sequence[tuple[str, Array]], read: Sequence[tuple[str, Array]]) -> None:
    """No array that a run writes shares memory with another that it uses."""
    for index, (name, array) in enumerate(written):
        for other_name, other in (*written[:index], *read):
            if np.may_share_memory(array, other) and np.shares_memory(array, other):
                raise StorageError(
                    f"the arrays for {name} and {other_name} overlap. Give each its own memory."
                )


def require_outside(arena: Region, nbytes: int, arrays: Iterable[tuple[str, Array]]) -> None:
    for name, array in arrays:
        start, stop = byte_bounds(array)
        if array.size and max(start, arena.address) < min(stop, arena.address + nbytes):
            raise StorageError(
                f"the array for {name} is inside the arena, which a run overwrites. Give a copy."
            )


def _converted(value: Any, dtype: DType, what: str) -> Array:
    try:
        with np.errstate(over="raise"):
            array = np.array(value, dtype.numpy)
        # Floats may round, but nothing else may change its value. numpy makes a NaN of None.
        rounds = (dtype.is_float or array.dtype.kind == "c") and np.array(
            value
        ).dtype.kind in "biufc"
        if rounds or dtype.is_object or np.array_equal(array, value):
            return array
    except (TypeError, ValueError, ArithmeticError):
        pass
    raise InputError(f"{what} is {dtype}, which can't hold the values given. Give a numpy array.")
