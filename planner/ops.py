"""The operators, for `Builder.apply`: `planner.ops.Relu()`, `planner.ops.Concat(axis=1)`.

They have the names that the text form gives them. `Window` is here too.
"""

from typing import Any

from ir.ops import op_classes as _op_classes
from ir.ops.spatial import Window as Window

# A name here is promised for ever, so those that only importers and passes make stay out.
_PUBLIC = """
    Abs Acos Acosh Add And ArgReduce Asin Asinh Atan Atanh Bitcast Broadcast Cast Ceil
    ChannelAffine Clip Concat Conv ConvTranspose Cos Cosh Cumulative DequantiseLinear Determinant
    DimValues Div Elu Equal Erf Exp Expm1 Floor Fourier Frames Gather GatherElements GatherND Gelu
    Greater GreaterOrEqual HardSigmoid HardSwish Identity If IntegerConv IntegerMatMul IsNaN
    JoinText LayerNorm Leading LeakyRelu Less LessOrEqual Log Log1p Loop MatMul Max Min Mod Mul Neg
    NonZero Not Opaque Or PRelu Pad Pool Pow QuantiseLinear Range Reciprocal Recurrent Reduce Relu
    ReplaceNaN Requantise Reshape Resize RoiAlign Round Rsqrt Scan ScatterElements ScatterND
    SequenceLstm ShiftLeft ShiftRight Sigmoid Sign Silu Sin Sinh Slice Softmax Softplus Softsign
    Split Sqrt SquaredDifference Sub SuppressBoxes Svdf Tan Tanh TopK Transpose TruncatedMod
    UnitLength UpdateCache Where Xor
"""
__all__ = ["Window"]
__all__ += _PUBLIC.split()


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"there is no operator {name}; see dir(planner.ops)")
    return _op_classes()[name]


def __dir__() -> list[str]:
    return __all__
