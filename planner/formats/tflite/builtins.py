"""The builtin operators that are one of ours as they stand, for reading and for writing."""

from typing import Literal

from ir.op import Op
from ir.ops import elementwise as ops

DEPTHWISE_AXES = (3, 1, 2, 0)
"""Between TFLite's depthwise weights, `[1, height, width, out]`, and ours. Its own inverse."""

DETECTION = "TFLite_Detection_PostProcess"
DECODE = "TFLM_DECODE"
"""A custom operator that decompresses weights for the very next operator."""

UNARY: dict[str, Op] = {
    "ABS": ops.Abs(),
    "CEIL": ops.Ceil(),
    "COS": ops.Cos(),
    "ELU": ops.Elu(),
    "EXP": ops.Exp(),
    "FLOOR": ops.Floor(),
    "HARD_SWISH": ops.HardSwish(),
    "LOG": ops.Log(),
    "LOGICAL_NOT": ops.Not(),
    "LOGISTIC": ops.Sigmoid(),
    "NEG": ops.Neg(),
    "RELU": ops.Relu(),
    "RELU6": ops.Clip(0.0, 6.0),
    "RELU_0_TO_1": ops.Clip(0.0, 1.0),
    "RELU_N1_TO_1": ops.Clip(-1.0, 1.0),
    "ROUND": ops.Round(),
    "RSQRT": ops.Rsqrt(),
    "SIN": ops.Sin(),
    "SQRT": ops.Sqrt(),
    "TANH": ops.Tanh(),
}


BINARY: dict[str, Op] = {
    "EQUAL": ops.Equal(),
    "FLOOR_MOD": ops.Mod(),
    "GREATER": ops.Greater(),
    "GREATER_EQUAL": ops.GreaterOrEqual(),
    "LESS": ops.Less(),
    "LESS_EQUAL": ops.LessOrEqual(),
    "LOGICAL_AND": ops.And(),
    "LOGICAL_OR": ops.Or(),
    "MAXIMUM": ops.Max(),
    "MINIMUM": ops.Min(),
    "POW": ops.Pow(),
    "PRELU": ops.PRelu(),
}


ARITHMETIC: dict[str, tuple[type[ops.Binary], str]] = {
    "ADD": (ops.Add, "AddOptions"),
    "DIV": (ops.Div, "DivOptions"),
    "MUL": (ops.Mul, "MulOptions"),
    "SUB": (ops.Sub, "SubOptions"),
}
"""Those with a fused activation, and the kind of their options."""


REDUCTIONS: dict[str, Literal["sum", "mean", "max", "min", "prod"]] = {
    "MEAN": "mean",
    "REDUCE_MAX": "max",
    "REDUCE_MIN": "min",
    "REDUCE_PROD": "prod",
    "SUM": "sum",
}
