"""ONNX Runtime's operators on weights that are quantised in blocks, which stay as stored."""

import numpy as np

from ir.dtypes import Array, DType, pack
from ir.errors import UnsupportedError
from ir.graph import Tensor
from ir.op import require
from ir.ops.integer import DequantiseLinear
from ir.ops.linalg import MatMul
from ir.ops.narrow import Narrow, NarrowGather
from planner.frontends.onnx.builder import Builder
from planner.frontends.onnx.context import Context
from planner.frontends.onnx.converters.linalg import matrix_product
from planner.frontends.onnx.registry import converts

_DOMAIN = "com.microsoft"


@converts("MatMulNBits", domain=_DOMAIN)
def matmul_in_blocks(node: Context, g: Builder) -> Tensor:
    a, depth, columns = node.operand(0), node.integer("K"), node.integer("N")
    bits, block = _sizes(node, None)
    if node.integer("weight_prepacked", 0) or node.has(4):
        raise UnsupportedError(
            "its weights are packed for a GPU, or reordered by g_idx. "
            "Quantise the model again for the CPU, without activation order."
        )
    blocks = -(-depth // block)
    codes = _rows(node, 1, columns, blocks * block * bits // 8)
    scales = _rows(node, 2, columns, blocks).astype(np.float32, copy=False)
    if node.has(3) and node.operand(3).type.dtype.is_float:
        # Zero points that need not be whole leave nothing to do but widen the weights.
        arrays = _spread(codes, bits).reshape(columns, blocks, block), scales[..., None]
        shifts = _rows(node, 3, columns, blocks).astype(np.float32)[..., None]
        wide = g.apply(DequantiseLinear(DType.FLOAT32), *map(g.constant, (*arrays, shifts)))
        rows = g.slice(g.reshape(wide, (columns, blocks * block)), 1, 0, depth)
        narrow, weights = None, [g.transpose(rows, (1, 0))]
    else:
        zeros = _packed_zeros(node, columns, blocks, bits)
        narrow, parts = _stored(codes, scales, zeros, bits, block, depth)
        weights = [g.constant(each.T) for each in parts]
    bias = [g.cast(node.operand(5), DType.FLOAT32)] if node.has(5) else []
    op = MatMul(narrow=narrow, bias=bool(bias))
    return g.cast(matrix_product(g, op, g.cast(a, DType.FLOAT32), *weights, *bias), a.type.dtype)


@converts("GatherBlockQuantized", domain=_DOMAIN)
def gather_in_blocks(node: Context, g: Builder) -> Tensor:
    table = node.operand(0)
    axes = node.axis(table.type.rank, 0, "gather_axis"), node.axis(2, 1, "quantize_axis")
    if table.type.rank != 2 or axes != (0, 1) or not table.type.dtype.is_integer:
        raise UnsupportedError(
            "only rows of an integer matrix, with blocks along each row, can be gathered. "
            "Quantise the model again with the default axes."
        )
    bits, block = _sizes(node, 128)
    rows, depth = table.type.static_shape
    if table.type.dtype.is_packed:
        bits, blocks = 4, -(-depth // block)
        offset = 8 if table.type.dtype is DType.INT4 else 0
        codes = _nibble_rows(node, table, offset)
        zeros: Array | int = offset
        if node.has(3):
            zeros = (_rows(node, 3, rows, blocks).astype(np.int8) + offset).view(np.uint8)
    else:
        codes, depth = _rows(node, 0, rows, depth), depth * 8 // bits
        blocks = -(-depth // block)
        zeros = _packed_zeros(node, rows, blocks, bits)
    scales = _rows(node, 2, rows, blocks).astype(np.float32, copy=False)
    narrow, parts = _stored(codes, scales, zeros, bits, block, depth)
    picked = g.apply(NarrowGather(narrow, depth), node.operand(1), *map(g.constant, parts))
    return g.cast(picked, node.operand(2).type.dtype)


def _sizes(node: Context, default_block: int | None) -> tuple[int, int]:
    bits, block = node.integer("bits", 4), node.integer("block_size", default_block)
    require(bits in (2, 4, 8), "its bits must be 2, 4 or 8")
    require(block >= 16 and block % 16 == 0, "its block_size must be a multiple of 16")
    return bits, block


def _rows(node: Context, index: int, rows: int, length: int) -> Array:
    values = node.array(index)
    require(
        values.size == rows * length > 0,
        f"its input {node.operand(index).name} must hold {rows} rows of {length}",
    )
    return values.reshape(rows, length)


def _spread(packed: Array, bits: int) -> Array:
    """Rows of bytes, with a byte for each code."""
    require(packed.dtype == np.uint8, "its packed weights and zero points must be uint8")
    codes = (packed[..., None] >> np.arange(0, 8, bits, dtype=np.uint8)) & ((1 << bits) - 1)
    return codes.reshape(len(packed), -1)


def _paired(codes: Array) -> Array:
    """Rows of 4-bit codes with a byte each, packed so that every row starts a byte."""
    even = np.pad(codes, ((0, 0), (0, codes.shape[1] % 2)))
    return pack(even, DType.UINT4).reshape(len(codes), -1)


def _nibble_rows(node: Context, table: Tensor, offset: int) -> Array:
    """Adding 8 to a signed code flips its top bit."""
    rows, depth = table.type.static_shape
    is_mappable = table.value is not None and depth % 2 == 0
    packed = table.value if is_mappable else _paired(node.array(0).view(np.uint8))
    assert packed is not None
    return (packed ^ np.uint8(0x88) if offset else packed).reshape(rows, -1)


def _packed_zeros(node: Context, rows: int, blocks: int, bits: int) -> Array | int:
    if not node.has(3):
        return 1 << bits - 1
    return _spread(_rows(node, 3, rows, -(-blocks * bits // 8)), bits)[:, :blocks].copy()


def _stored(
    codes: Array, scales: Array, zeros: Array | int, bits: int, block: int, depth: int
) -> tuple[Narrow, list[Array]]:
    """The operands, with a row for each channel. 2-bit codes take four bits."""
    narrow = Narrow(zeros if isinstance(zeros, int) else None, block, nibbles=bits < 8)
    codes = _paired(_spread(codes, bits)) if bits == 2 else codes
    parameters = [] if isinstance(zeros, int) else [zeros]
    return narrow, [codes[:, : narrow.code_count(depth)], scales, *parameters]
