"""Which stock operator a node is, and whether we can write one like it."""

from ir.dtypes import DType
from ir.errors import UnsupportedError
from ir.graph import Node
from ir.ops import elementwise as ops
from ir.ops.foreign import Opaque
from ir.ops.linalg import MatMul, Product
from ir.ops.movement import Pad
from ir.ops.normalisation import Softmax
from ir.ops.reduction import Reduce
from ir.ops.sampling import Resize
from ir.ops.spatial import Conv, Pool
from ir.ops.views import Concat, Identity, Reshape, Slice, Split, Transpose
from planner.formats.tflite.builtins import ARITHMETIC, BINARY, REDUCTIONS, UNARY
from planner.formats.tflite.windows import ACTIVATIONS, padding_of

MAX_JOINED = 10
"""The most operands that TFLM's CONCATENATION takes."""
_MAX_MOVED_RANK = 5
_MOVED_DTYPES = (DType.FLOAT32, DType.INT8, DType.INT16, DType.INT32)

_BY_OP = {op: name for name, op in (UNARY | BINARY).items()}
_BY_REDUCTION = {reduction: name for name, reduction in REDUCTIONS.items()}
_BY_CLASS: dict[type, str] = {
    **{op: name for name, (op, _) in ARITHMETIC.items()},
    Concat: "CONCATENATION",
    Identity: "RESHAPE",
    MatMul: "FULLY_CONNECTED",
    Reshape: "RESHAPE",
    Softmax: "SOFTMAX",
    Split: "SPLIT_V",
    Transpose: "TRANSPOSE",
    ops.Cast: "DEQUANTIZE",
    ops.LeakyRelu: "LEAKY_RELU",
}


def builtin_of(node: Node) -> str:
    """The operator that does the node's work. The file may have an equivalent, such as SQUEEZE."""
    match node.op:
        case Opaque(name=name):
            return name
        case Product(scale=True) | Product(addend=True):
            pass
        case Conv(channels_last=True, groups=groups):
            is_depthwise = groups > 1 and node.operands[1].type.shape[-1] == 1
            return "DEPTHWISE_CONV_2D" if is_depthwise else "CONV_2D"
        case Pool(channels_last=True, reduction=reduction):
            return f"{reduction.upper()}_POOL_2D"
        case Pad(mode="constant", value=value):
            return "PADV2" if value else "PAD"
        case Slice(all_steps=steps):
            return "STRIDED_SLICE" if set(steps) - {1} else "SLICE"
        case Reduce(reduction=reduction):
            return _BY_REDUCTION[reduction]
        case Resize(mode=mode):
            return "RESIZE_NEAREST_NEIGHBOR" if mode == "nearest" else "RESIZE_BILINEAR"
        case ops.Requantise(dtype=dtype):
            return "DEQUANTIZE" if dtype.is_float else "QUANTIZE"
        case op if name_ := _BY_CLASS.get(type(op)) or _BY_OP.get(op):
            return name_
    raise UnsupportedError(f"{node.label} is no operator of TensorFlow Lite Micro")


def is_writable(node: Node) -> bool:
    """Whether `operators.write` can make a new operator for the node, that TFLM runs exactly."""
    op, first = node.op, node.operands[0].type if node.operands else None
    if first is None or getattr(op, "activation", None) not in ACTIVATIONS.values():
        return False
    if any(each.dtype.is_packed or not each.nbytes for each in node.operand_types):
        return False
    match op:
        case Conv() | Pool():
            is_plain = first.rank == 4 and not any(getattr(op, "counted_before", ()))
            is_plain = is_plain and not any(getattr(op, "counted_after", ()))
            is_plain = is_plain and (isinstance(op, Conv) or set(op.window.dilations) == {1})
            has_weights = all(each.is_constant for each in node.operands[1:])
            return is_plain and has_weights and padding_of(op.window, first.shape[1:3]) is not None
        case MatMul():
            weights = node.operands[1]
            return weights.type.rank == 2 and all(each.is_constant for each in node.operands[1:])
        case Slice() | Pad() | Concat():
            quantisations = {each.quantisation for each in node.operand_types + node.result_types}
            return (
                builtin_of(node) != "STRIDED_SLICE"
                and first.dtype in _MOVED_DTYPES
                and first.rank <= _MAX_MOVED_RANK
                and len(node.operands) <= MAX_JOINED
                and (isinstance(op, Pad) or len(quantisations) == 1)
            )
        case Reshape() | Identity():
            return first.quantisation == node.results[0].type.quantisation
        case Resize() | Reduce() | Softmax() | Transpose() | ops.Elementwise():
            # These are written with the options of the operator that they are a piece of.
            return node.origin is not None and _keeps_options(node)
    return False


def _keeps_options(node: Node) -> bool:
    op = node.op
    if not isinstance(op, Resize):
        return True
    # With whole factors, the nearest element of a piece is the nearest of the whole.
    old = node.operands[0].type.shape
    return (
        op.mode == "nearest"
        and op.axes == (1, 2)
        and op.coordinates in ("asymmetric", "tf_half_pixel_for_nn")
        and op.rounding == "floor"
        and not (op.scales or op.parts)
        and all(size % old[axis] == 0 for axis, size in zip(op.axes, op.sizes, strict=True))
    )
