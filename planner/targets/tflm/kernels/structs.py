"""The sizes of TFLM's C structs.

Each is one number, or three: for Cortex-M, where an enum takes one byte; for other 32-bit
processors; and for 64-bit ones.
"""

StructSize = int | tuple[int, int, int]


def _by_name(rows: dict[StructSize, str]) -> dict[str, StructSize]:
    return {name: size for size, names in rows.items() for name in names.split()}


INTERPRETER: dict[str, StructSize] = {
    "allocator": (116, 116, 216),
    "parser": (8, 8, 16),
    "subgraph": (8, 8, 16),
    "tensor": (12, 12, 24),
    "node": (32, 32, 64),
    "variables": (12, 12, 16),
    "variable": (20, 20, 40),
    "request": (12, 12, 16),
    "lifetime": (24, 24, 32),
    "description": (32, 40, 64),
    "quantisation": (12, 12, 24),
    "decoder": (40, 40, 80),
}

OPTIONS = _by_name(
    {
        1: "MEAN REDUCE_ALL REDUCE_MAX REDUCE_MIN SUM",
        2: "CUMSUM RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR",
        3: "BATCH_MATMUL",
        4: "CALL_ONCE DEPTH_TO_SPACE LEAKY_RELU SOFTMAX SPACE_TO_DEPTH SPLIT SPLIT_V",
        8: "CONCATENATION GATHER IF PACK UNPACK WHILE",
        16: "UNIDIRECTIONAL_SEQUENCE_LSTM",
        24: "STRIDED_SLICE",
        28: "CONV_2D DEPTHWISE_CONV_2D",
        36: "RESHAPE SQUEEZE",
        40: "AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D",
        (1, 4, 4): "ARG_MAX ARG_MIN DIV L2_NORMALIZATION MIRROR_PAD MUL SHAPE",
        (2, 8, 8): "ADD CAST SUB",
        (5, 16, 16): "FULLY_CONNECTED",
        (8, 8, 16): "VAR_HANDLE",
        (8, 12, 12): "SVDF",
        (16, 20, 20): "TRANSPOSE_CONV",
    }
)
"""An operator's parsed options. Those whose size is no multiple of 4 hold only single bytes."""

DATA = _by_name(
    {
        0: "ADD_N ARG_MAX ARG_MIN ASSIGN_VARIABLE BATCH_TO_SPACE_ND BROADCAST_ARGS BROADCAST_TO "
        "CAST CEIL COS CUMSUM DEPTH_TO_SPACE DYNAMIC_UPDATE_SLICE EMBEDDING_LOOKUP EXP EXPAND_DIMS "
        "FILL FLOOR FLOOR_DIV FLOOR_MOD GATHER GATHER_ND L2_POOL_2D LOG LOGICAL_AND LOGICAL_NOT "
        "LOGICAL_OR LOG_SOFTMAX MAXIMUM MINIMUM NEG PACK READ_VARIABLE RESHAPE RESIZE_BILINEAR "
        "RESIZE_NEAREST_NEIGHBOR REVERSE_V2 ROUND SHAPE SIN SLICE SPACE_TO_DEPTH SPLIT SPLIT_V "
        "SQRT SQUARE SQUEEZE TFLM_DECODE TRANSPOSE UNPACK ZEROS_LIKE",
        1: "SELECT_V2",
        4: "L2_NORMALIZATION SPACE_TO_BATCH_ND VAR_HANDLE",
        8: "CALL_ONCE CIRCULAR_BUFFER IF RELU6 WHILE",
        16: "LOGISTIC TANH",
        20: "HARD_SWISH MIRROR_PAD",
        24: "LEAKY_RELU",
        28: "ABS DIV PRELU RELU RSQRT",
        32: "AVERAGE_POOL_2D DEQUANTIZE EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL MAX_POOL_2D "
        "NOT_EQUAL QUANTIZE",
        36: "MUL SVDF",
        44: "MEAN REDUCE_ALL REDUCE_MAX REDUCE_MIN SUM",
        52: "SUB",
        56: "PAD PADV2",
        60: "ADD",
        84: "STRIDED_SLICE",
        112: "SQUARED_DIFFERENCE TFLite_Detection_PostProcess",
        256: "ELU",
        688: "UNIDIRECTIONAL_SEQUENCE_LSTM",
        (16, 16, 32): "BATCH_MATMUL",
        (24, 24, 40): "CONCATENATION",
        (48, 48, 64): "FULLY_CONNECTED",
        (56, 56, 72): "CONV_2D DEPTHWISE_CONV_2D",
        (56, 56, 80): "SOFTMAX",
        (72, 72, 80): "TRANSPOSE_CONV",
    }
)
"""What the reference kernel keeps whatever its operands, for every operator that TFLM has."""

IN_PACKAGE = {
    "allocator": 448,
    "subgraph": 24,
    "ASSIGN_VARIABLE": 4,
    "CONCATENATION": 80,
    "SVDF": 48,
    "CONV_2D": 80,
    "DEPTHWISE_CONV_2D": 80,
    "FULLY_CONNECTED": 72,
    "TRANSPOSE_CONV": 88,
}
"""These are larger in the tflite-micro package, which records allocations and can decompress."""

OPTIONS_IN_PACKAGE = {"FULLY_CONNECTED": 32}
"""The package is also newer than the sources that the other sizes are from."""
