"""A model of TFLM's tail: what it keeps for each tensor, operator and variable.

The sizes are those of a 64-bit build with the reference kernels, where they were measured. A
32-bit device needs less. Where a node could be one of several operators, it counts as the dearest.
"""

from collections.abc import Iterable

from ir.dims import upper
from ir.dtypes import DType
from ir.graph import Graph, Node
from ir.ops.foreign import Opaque
from ir.ops.movement import Pad
from ir.ops.views import Slice
from planner.targets.tflm.builtins import builtin_of
from planner.targets.tflm.scratch import aligned, scratch_requests

_TENSOR_BYTES = 24
_INTERPRETER_BYTES = 592
_SUBGRAPH_BYTES = 32
_INPUT_OR_OUTPUT_BYTES = 104
_VARIABLE_BYTES = 56
_SCRATCH_HANDLE_BYTES = 8
_UNKNOWN_OPERATOR_BYTES = 320
_INT16_SOFTMAX_TABLE_BYTES = 2080
_ALLOCATION_INFO_BYTES = 32
_PLANNER_ENTRY_BYTES = 40

# The node, its parsed options and its kernel's own data.
_OPERATORS_BY_BYTES = {
    64: "ASSIGN_VARIABLE BATCH_TO_SPACE_ND BROADCAST_TO CEIL COS EXP EXPAND_DIMS FLOOR FLOOR_DIV "
    "FLOOR_MOD LOG_SOFTMAX MAXIMUM MINIMUM NEG READ_VARIABLE REVERSE_V2 ROUND SIN SLICE SQUARE "
    "TRANSPOSE ZEROS_LIKE",
    72: "CAST CUMSUM PACK RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR SHAPE SPLIT SPLIT_V UNPACK",
    80: "GATHER_ND LOGISTIC RELU6 SPACE_TO_BATCH_ND TANH",
    96: "ABS CALL_ONCE DEQUANTIZE EQUAL GREATER GREATER_EQUAL HARD_SWISH IF LESS LESS_EQUAL "
    "NOT_EQUAL PRELU QUANTIZE RELU VAR_HANDLE WHILE",
    104: "DEPTH_TO_SPACE DIV GATHER L2_NORMALIZATION LEAKY_RELU MIRROR_PAD RESHAPE SPACE_TO_DEPTH "
    "SQUEEZE",
    120: "ADD_N MEAN MUL REDUCE_MAX REDUCE_MIN SUM SVDF",
    128: "PAD PADV2",
    136: "ADD AVERAGE_POOL_2D MAX_POOL_2D SUB",
    152: "BATCH_MATMUL CONCATENATION SOFTMAX",
    176: "CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED SQUARED_DIFFERENCE",
    184: "STRIDED_SLICE TRANSPOSE_CONV",
    672: "UNIDIRECTIONAL_SEQUENCE_LSTM",
}
_OPERATOR_BYTES = {
    name: nbytes for nbytes, names in _OPERATORS_BY_BYTES.items() for name in names.split()
}

# The file's constant operands that an ordinary node holds as fields, and the LSTM's intermediates.
_HIDDEN_TENSORS = {
    **dict.fromkeys(("MEAN", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD", "SUM", "TRANSPOSE"), 1),
    **dict.fromkeys(("RESHAPE", "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"), 1),
    **dict.fromkeys(("PAD", "PADV2", "SPLIT_V"), 2),
    "STRIDED_SLICE": 3,
}
_LSTM_INTERMEDIATES = 5


def tail_bytes(graph: Graph) -> int:
    """At least what TFLM keeps for the model that `graph` is written as."""
    return model_bytes(graph) + sum(
        subgraph_bytes(_tensor_count(each), ((_dearest_builtin(n), n) for n in each.nodes))
        for each in graph.walk()
    )


def planning_bytes(graph: Graph) -> int:
    """At least what TFLM's planner borrows from the head, for the model of `tail_bytes`."""
    total = 0
    for each in graph.walk():
        scratch = sum(len(scratch_requests(node)) for node in each.nodes)
        written = (*each.inputs, *(result for node in each.nodes for result in node.results))
        placed = sum(1 for tensor in written if tensor.type.nbytes)
        total += planner_bytes(_tensor_count(each) + scratch, placed + scratch)
    return total


def planner_bytes(listed: int, placed: int) -> int:
    """For this many tensors and scratch buffers, of which `placed` are in the head."""
    return _ALLOCATION_INFO_BYTES * listed + _PLANNER_ENTRY_BYTES * placed


def model_bytes(main: Graph) -> int:
    """The part that belongs to no subgraph: the interpreter, inputs, outputs and variables."""
    ends = len(main.inputs) + len(main.outputs) + len(main.kept)
    variables = sum(_VARIABLE_BYTES + aligned(each.current.type.nbytes) for each in main.states)
    return _INTERPRETER_BYTES + _INPUT_OR_OUTPUT_BYTES * ends + variables


def subgraph_bytes(tensor_count: int, operators: Iterable[tuple[str, Node]]) -> int:
    kept = sum(_operator_bytes(name, node) for name, node in operators)
    return _SUBGRAPH_BYTES + _TENSOR_BYTES * tensor_count + kept


def _tensor_count(graph: Graph) -> int:
    """At least how many tensors the subgraph has in the file."""
    ends = (*graph.inputs, *(t for node in graph.nodes for t in (*node.operands, *node.results)))
    count = len({each for each in ends if each.origin is not None or each.type.nbytes})
    # Equal amounts are written once, for all the new operators that use them.
    amounts: set[tuple[object, ...]] = set()
    for node in graph.nodes:
        op, is_new = node.op, node.origin is None or node.tile is not None
        if isinstance(op, Opaque):
            count += _LSTM_INTERMEDIATES * (op.name == "UNIDIRECTIONAL_SEQUENCE_LSTM")
        elif is_new and isinstance(op, Slice):
            amounts.update((op.starts, op.sizes))
        elif is_new and isinstance(op, Pad):
            amounts.add((op.before, op.after))
            count += bool(op.value)
        else:
            count += _HIDDEN_TENSORS.get(_dearest_builtin(node), 0)
    return count + len(amounts)


def _dearest_builtin(node: Node) -> str:
    is_stock_slice = isinstance(node.op, Slice) and node.origin is not None and node.tile is None
    return "STRIDED_SLICE" if is_stock_slice else builtin_of(node)


def _operator_bytes(name: str, node: Node) -> int:
    total = _OPERATOR_BYTES.get(name, _UNKNOWN_OPERATOR_BYTES)
    total += _SCRATCH_HANDLE_BYTES * len(scratch_requests(node))
    if not node.operands or not node.results or not node.results[0].type.rank:
        return total
    # A multiplier and a shift for each channel.
    per_channel = 2 * aligned(4 * upper(node.results[0].type.shape[-1]))
    match name:
        case "CONV_2D" | "DEPTHWISE_CONV_2D" | "TRANSPOSE_CONV":
            return total + per_channel
        case "FULLY_CONNECTED":
            scales = (each.quantisation.scales for each in node.operand_types if each.quantisation)
            return total + per_channel * any(len(each) > 1 for each in scales)
        case "SOFTMAX" if node.operands[0].type.dtype is DType.INT16:
            return total + _INT16_SOFTMAX_TABLE_BYTES
        case "BATCH_MATMUL":
            # It may keep a transposed copy of each operand.
            return total + sum(aligned(each.nbytes) + 64 for each in node.operand_types)
    return total
