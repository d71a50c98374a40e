"""The work of one kernel call, counted in the terms that a CPU has rates for."""

import math
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

from ir.dtypes import DType
from ir.graph import Node
from planner.targets.c.kernel import Call, element
from planner.targets.c.kernels.micro_products import tile_of
from planner.targets.c.sources import defined_numbers
from planner.targets.shared.cpus import Cpu

Work = dict[str, float]
_Fields = Mapping[str, Any]

_VECTOR_BYTES = 16


class _Axis(NamedTuple):
    """A `struct window_axis`."""

    inputs: int
    outputs: int
    size: int
    stride: int
    dilation: int
    before: int

    @property
    def inside(self) -> range:
        """The outputs whose windows have no padding."""
        last = self.inputs - 1 - (self.size - 1) * self.dilation + self.before
        first = min(max(-(-self.before // self.stride), 0), self.outputs)
        return range(first, max(min(last // self.stride + 1, self.outputs), first))

    @property
    def taps(self) -> int:
        """Of all its windows, without the padding."""
        edges = (*range(self.inside.start), *range(self.inside.stop, self.outputs))
        return len(self.inside) * self.size + sum(
            0 <= output * self.stride - self.before + tap * self.dilation < self.inputs
            for output in edges
            for tap in range(self.size)
        )


def work_of(call: Call, node: Node, cpu: Cpu) -> Work:
    """For a call with fixed sizes, which is one of those that run the node."""
    fields: _Fields = call.fields
    if cpu.is_microcontroller and call.kernel in ("conv_s8", "conv_s16"):
        work = _tiled(fields, DType.INT8 if call.kernel == "conv_s8" else DType.INT16, cpu)
    elif cpu.is_microcontroller and call.kernel == "depthwise_s8":
        work = _depthwise(fields, cpu)
    elif call.kernel == "conv_s8":
        work = _blocked(fields, has_scratch=call.tensors[-1] is not None)
    elif call.kernel == "depthwise_s8":
        work = _blocked_depthwise(fields)
    elif call.kernel == "totals_s8":
        pixels, channels = fields.get("pixels", 0), fields["channels"]
        work = {"pixels": pixels, "values": pixels * channels, "results": channels * (not pixels)}
    elif call.kernel.startswith("conv_f32"):
        work = _float_tiles(fields)
    elif all(isinstance(fields.get(axis), Mapping) for axis in ("rows", "columns")):
        work = _windows(fields) if "size" in fields["rows"] else _any(node)
    elif isinstance(fields.get("axes"), Mapping) and "reduced_shape" in fields["axes"]:
        work = _reduction(fields["axes"])
    elif "shape" in fields:
        work = _walk(fields)
    else:
        work = _any(node)
    return {"calls": 1, **work}


def _axes(fields: _Fields) -> tuple[_Axis, _Axis]:
    return _Axis(**fields["rows"]), _Axis(**fields["columns"])


def _roundings(fields: _Fields, results: int) -> Work:
    """For the two that can take much longer than the others."""
    numbers, used = defined_numbers("micro/scaling.h", None), fields.get("results", {})
    return {
        f"{name} results": results * (used.get("rounding") == numbers[f"ROUNDING_{name.upper()}"])
        for name in ("float", "general")
    }


def _tiled(fields: _Fields, dtype: DType, cpu: Cpu) -> Work:
    """Follows micro/convolve.h."""
    (rows, columns), sizes = _axes(fields), defined_numbers("multiply.h", cpu)
    channels, filters, groups, x = (fields[key] for key in ("channels", "filters", "groups", "x"))
    tile = tile_of(rows.size, columns.size * channels, dtype, cpu)
    depth, pixels, repeats = tile.depth, rows.outputs * columns.outputs, fields["images"] * groups
    is_dense = (x["channel"] == 1 or channels == 1) and (
        columns.size == 1 or (columns.dilation == 1 and x["column"] == channels)
    )
    inside = len(rows.inside) * len(columns.inside) * is_dense
    widens = cpu.instruction_set == "dsp"
    fits = not widens or depth * min(pixels, tile.pixels) <= tile.pixels * sizes["TILE_DEPTH"]
    is_pointed = rows.size == 1 and inside == pixels and depth % sizes["DEPTH_STEP"] == 0
    part = depth if is_pointed and fits and dtype is DType.INT8 and groups == 1 else tile.part
    parts, blocks, pairs = -(-depth // part), -(-filters // tile.filters), -(-filters // 2)
    reads = 1 if parts == 1 and groups == 1 else blocks
    must_copy = tile.part == depth and blocks > 1 and not widens
    copied = inside * bool(columns.size * channels % part or must_copy) * reads
    edges, runs = (pixels - inside) * reads, rows.size + parts - 1
    step = sizes["DEPTH_STEP"] if sizes["DEPTH_STEP"] > 1 else _VECTOR_BYTES * 8 // dtype.bits
    steps = pairs * (depth // part * -(-part // step) + -(-(depth % part) // step))
    tiles = -(-pixels // tile.pixels)
    work = {
        "windows": pixels * reads * parts,
        "values": pixels * reads * depth,
        "copied runs": copied * runs,
        "copied values": (copied + edges * is_dense) * depth,
        "edge runs": edges * runs,
        "strided taps": edges * (not is_dense) * rows.size * columns.size,
        "strided values": edges * (x["channel"] != 1 and channels > 1) * depth,
        "blocks": tiles * blocks,
        "parts": tiles * blocks * parts * (parts > 1),
        "pairs": tiles * pairs * parts,
        "tile steps": tiles * steps,
        "pixel steps": pixels * steps,
        "results": pixels * filters,
        "lone results": pixels % tile.pixels * filters,
        **_roundings(fields, pixels * filters),
        "weight zero values": pixels * blocks * depth * bool(fields["weight_zero_point"]),
    }
    return {term: count * repeats for term, count in work.items()}


def _depthwise(fields: _Fields, cpu: Cpu) -> Work:
    """Follows micro/depthwise_s8.c."""
    (rows, columns), channels = _axes(fields), fields["channels"]
    if columns.outputs == columns.size == 1:
        rows, columns = columns, rows
    lanes = defined_numbers("taps.h", cpu)["TAP_LANES"]
    sums = defined_numbers("depthwise_s8.h", cpu)["DEPTHWISE_SUMS"]
    most = sums // 3 // channels * 3 or max(sums // channels, 1)
    inside, groups = len(columns.inside), -(-channels // lanes)
    edges, pixels = columns.outputs - inside, rows.outputs * columns.outputs
    blocks = rows.outputs * (edges + -(-inside // most)) * -(-channels // sums)
    is_usual = not fields["weight_zero_point"]
    taps = rows.taps * columns.taps
    threes = rows.taps * inside * 3 * (columns.size == 3)
    lone = rows.outputs * (edges + (inside % 3 if most >= 3 else inside))
    work = {
        "runs": rows.outputs * (edges + bool(inside)),
        "blocks": blocks,
        "ragged blocks": blocks * bool(channels % lanes),
        "pixels": pixels,
        "groups": pixels * groups,
        "taps in threes": threes * groups * is_usual,
        "taps": (taps - threes) * groups * is_usual,
        "rows of taps": (rows.taps * columns.outputs - threes // 3) * groups * is_usual,
        "plain products": taps * channels * (not is_usual),
        "lone results": lone * channels,
        **_roundings(fields, pixels * channels),
    }
    return {term: count * fields["images"] for term, count in work.items()}


def _blocked(fields: _Fields, has_scratch: bool) -> Work:
    """Follows conv_s8.c."""
    (rows, columns), sizes = _axes(fields), defined_numbers("channels_s8.h", None)
    tile, block, filters = sizes["TILE_PIXELS"], sizes["BLOCK"], fields["filters"]
    depth, pixels = rows.size * columns.size * fields["channels"], rows.outputs * columns.outputs
    fits = has_scratch or depth <= defined_numbers("conv_s8.h", None)["CONV_S8_DEPTH"]
    is_flat = rows.size * columns.size * rows.stride * columns.stride == 1
    usual = pixels // tile if is_flat else len(rows.inside) * (len(columns.inside) // tile)
    usual *= tile * (fits and fields["x"]["channel"] == 1 and not fields["weight_zero_point"])
    blocks, lone = -(-filters // block), pixels % tile == 1
    tiles, reads = -(-pixels // tile) - lone, 1 if fits else blocks
    halves = 2 * blocks - (0 < filters % block <= block // 2)
    work = {
        "usual runs": usual * rows.size,
        "other runs": (pixels - usual) * rows.size * reads,
        "values": pixels * depth * reads,
        "strided values": pixels * depth * reads * (fields["x"]["channel"] != 1),
        "blocks": tiles * blocks,
        "ragged blocks": (tiles + lone) * bool(filters % (block // 2)),
        "half blocks": tiles * halves,
        "steps": tiles * blocks * depth,
        "half steps": tiles * halves * depth,
        "odd steps": tiles * blocks * (depth % 16),
        "lone blocks": lone * blocks,
        "lone steps": lone * blocks * depth,
        "weight zero values": pixels * blocks * depth * bool(fields["weight_zero_point"]),
    }
    return {term: count * fields["images"] * fields["groups"] for term, count in work.items()}


def _blocked_depthwise(fields: _Fields) -> Work:
    """Follows depthwise_s8.c."""
    (rows, columns), block = _axes(fields), defined_numbers("channels_s8.h", None)["BLOCK"]
    blocks, rest = divmod(fields["channels"], block)
    kinds = {"blocks": blocks, "half blocks": rest // (block // 2), "channels": rest % (block // 2)}
    squares = len(rows.inside) * len(columns.inside) * (rows.size == columns.size == 3)
    each = {
        "squares": squares,
        "pixels": rows.outputs * columns.outputs - squares,
        "rows": rows.taps * columns.outputs - 3 * squares,
        "taps": rows.taps * columns.taps - 9 * squares,
    }
    work = {f"{a} of {b}": m * n for a, m in each.items() for b, n in kinds.items()}
    work["runs"] = rows.outputs * (columns.outputs - len(columns.inside) + 1)
    return {term: count * fields["images"] for term, count in work.items()}


def _float_tiles(fields: _Fields) -> Work:
    """Follows conv_f32.c, where a tile that is not full takes as long, unless it has one pixel."""
    (rows, columns), sizes = _axes(fields), defined_numbers("conv_f32.h", None)
    pixels, filters, taps = (
        rows.outputs * columns.outputs,
        fields["filters"],
        rows.size * columns.size,
    )
    lone = pixels % sizes["CONV_F32_PIXELS"] == 1
    tiles = {"tile": -(-pixels // sizes["CONV_F32_PIXELS"]) - lone, "lone": lone}
    widths = {"filters": filters, "blocks": -(-filters // sizes["CONV_F32_FILTERS"])}
    depths = {"results": 1, "taps": taps, "steps": taps * fields["channels"]}
    repeats = fields["images"] * fields["groups"]
    return {
        f"{tile} {depth} of {width}": repeats * a * b * c
        for (tile, a), (width, b), (depth, c) in product(
            tiles.items(), widths.items(), depths.items()
        )
    }


def _windows(fields: _Fields) -> Work:
    """Any other convolution or pool."""
    rows, columns = _axes(fields)
    channels = fields.get("groups", 1) * fields["channels"]
    pixels = fields["images"] * rows.outputs * columns.outputs
    taps = fields["images"] * rows.taps * columns.taps
    filters = fields.get("filters", 0)
    bytes_only = {fields.get("x_element"), fields.get("weight_element")} == {element(DType.INT8)}
    is_dot = bytes_only and fields["x"]["channel"] == fields["weight_channel"] == 1
    return {
        "pixels": pixels,
        "taps": taps,
        "values": taps * channels,
        "dot products" if is_dot else "products": taps * channels * filters,
        "results": pixels * (fields.get("groups", 1) * filters or channels),
        "summed values": taps * channels * bool(fields.get("is_average")),
    }


def _reduction(axes: _Fields) -> Work:
    results, each = math.prod(axes["shape"]), math.prod(axes["reduced_shape"])
    kind = "dense" if axes["x"][-1] == axes["y"][-1] == 1 else "strided"
    return {f"{kind} results": results, f"{kind} values": results * each}


def _walk(fields: _Fields) -> Work:
    shape = fields["shape"]
    steps = [fields[name][-1] for name in "abxy" if isinstance(fields.get(name), Sequence)]
    is_dense = set(steps) <= {1}
    nbytes = fields.get("element_bytes")
    # A copy moves a row as bytes, and fills one with bytes as quickly.
    is_dense |= nbytes == 1 and steps == [0, 1]
    count = math.prod(shape) * (nbytes if nbytes and is_dense else 1)
    return {"rows": math.prod(shape[:-1]), "dense values" if is_dense else "strided values": count}


def _any(node: Node) -> Work:
    products = node.multiply_accumulates
    return {"results": math.prod(node.results[0].type.static_shape), "products": products}
