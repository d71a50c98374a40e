"""Conversions between dtypes."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ir.dtypes import Array, DType
from ir.errors import InputError, UnsupportedError
from ir.graph import Node
from ir.op import element_count
from ir.ops.elementwise import Cast
from passes.target import Contract
from planner.targets.numpy.calls import Calls, binder
from planner.targets.numpy.formulas import BOOL, FLOAT32, FLOAT64
from planner.targets.numpy.kernel import Kernel, kernel
from planner.targets.numpy.kernels.elementwise import formula_kernel
from planner.targets.numpy.packed import pack_calls, unpack_calls
from planner.targets.numpy.scratch import NumpyType, Scratch, aligned, scratch_range
from planner.targets.numpy.strided import COPY, Formula, map_calls


@kernel(Cast)
def _cast(node: Node) -> Kernel:
    assert isinstance(node.op, Cast)
    source = node.operands[0].type.dtype
    formula = _conversion(source, node.op)
    if source.is_packed or node.op.dtype.is_packed:
        return _packed_cast(node, formula)
    return formula_kernel(node, formula)


def _conversion(source: DType, op: Cast) -> Formula:
    target = op.dtype
    if source is target or (source.is_object and target.is_object):
        return COPY
    if source.is_object or target.is_object:
        return Formula(partial(_each, _to_text if target.is_object else _parser(target)))
    if source.numpy.kind == "c" and target.numpy.kind != "c":
        raise UnsupportedError(f"a cast from {source} to {target} would drop the imaginary part")
    if target is DType.FLOAT8_E8M0:
        return Formula(partial(_to_power_of_two, op.saturate), (FLOAT32, BOOL))
    if target.is_float and target.bits <= 8:
        largest = _largest(target) if op.saturate or target.is_packed else np.inf
        return Formula(partial(_clipped, largest), (FLOAT64 if source.bits > 32 else FLOAT32,))
    if source.is_native and target.is_native:
        return COPY
    # The narrow dtypes convert to and from the common ones, but not always to each other.
    is_whole = source.is_integer and target.is_integer
    between: NumpyType = np.dtype(np.int64) if is_whole else FLOAT32
    return Formula(_through, (between,))


def _largest(dtype: DType) -> float:
    """The largest finite value of a float of at most a byte."""
    values = np.arange(1 << dtype.bits, dtype=np.uint8).view(dtype.numpy).astype(np.float32)
    return float(values[np.isfinite(values)].max())


def _through(x: Array, between: Array, out: Array) -> None:
    between[...] = x
    out[...] = between


def _clipped(largest: float, x: Array, wide: Array, out: Array) -> None:
    wide[...] = x
    out[...] = wide.clip(-largest, largest, wide)


def _to_power_of_two(saturate: bool, x: Array, wide: Array, is_nan: Array, out: Array) -> None:
    """Rounds up, as ONNX does by default."""
    wide[...] = x
    np.isnan(wide, is_nan)
    bits = np.absolute(wide, wide).view(np.uint32)
    bits += (1 << 23) - 1
    bits >>= 23
    np.minimum(bits, 254 if saturate else 255, out=bits)
    np.copyto(bits, 255, where=is_nan)
    out.view(np.uint8)[...] = bits


def _each(convert: Callable[[object], object], x: Array, out: Array) -> None:
    for index, value in np.ndenumerate(x):
        out[index] = convert(value)


def _to_text(value: object) -> str:
    if isinstance(value, np.bool_):
        return str(int(value))
    return {"nan": "NaN", "inf": "INF", "-inf": "-INF"}.get(str(value), str(value))


def _parser(target: DType) -> Callable[[object], object]:
    def parse(value: object) -> object:
        text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
        try:
            is_whole = target.is_integer and text.strip().lstrip("+-").isdigit()
            return np.array(int(text) if is_whole else float(text)).astype(target.numpy)
        except (ValueError, OverflowError):
            raise InputError(f"can't cast the text {text!r} to {target}. Feed a number.") from None

    return parse


def _packed_cast(node: Node, formula: Formula) -> Kernel:
    source, target = node.operands[0].type.dtype, node.results[0].type.dtype
    count = element_count(node.results[0].type)
    scratch_needs = scratch_range(
        node,
        2 * aligned(1) + formula.scratch_bytes(1),
        2 * aligned(min(count, 1 << 15)) + formula.scratch_bytes(count),
    )
    per_element = 2 + sum(dtype.itemsize for dtype in formula.spare)

    def work(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Calls:
        x, out = operands[0].reshape(-1), results[0].reshape(-1, copy=False)
        step = max(scratch.size // per_element // 64 * 64, 64)
        for start in range(0, count, step):
            stop = min(start + step, count)
            room = Scratch(scratch)
            part, result = _elements(x, source, start, stop), _elements(out, target, start, stop)
            if source.is_packed:
                codes = room.take(stop - start, np.uint8)
                yield from unpack_calls(part, codes, source)
                part = codes.view(source.numpy)
            converted = room.take(stop - start, target.numpy) if target.is_packed else result
            yield from map_calls(formula, [part], converted, room.rest)
            if target.is_packed:
                yield from pack_calls(converted.view(np.uint8), result, target)

    return Kernel(Contract(**scratch_needs), binder(work))


def _elements(flat: Array, dtype: DType, start: int, stop: int) -> Array:
    per_item = 8 // dtype.bits if dtype.is_packed else 1
    return flat[start // per_item : -(-stop // per_item)]
