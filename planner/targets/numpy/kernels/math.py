"""Formulas for the less common element-wise operators."""

import numpy as np

from ir.dtypes import Array
from ir.errors import UnsupportedError
from ir.graph import Node
from ir.ops import math as ops
from planner.targets.numpy.formulas import formula, ufunc_formula
from planner.targets.numpy.kernel import Kernel, kernel
from planner.targets.numpy.kernels.elementwise import formula_kernel
from planner.targets.numpy.scratch import NumpyType
from planner.targets.numpy.strided import Formula

for _op, _ufunc, _kinds in (
    (ops.Sin, np.sin, "f"),
    (ops.Cos, np.cos, "f"),
    (ops.Tan, np.tan, "f"),
    (ops.Asin, np.arcsin, "f"),
    (ops.Acos, np.arccos, "f"),
    (ops.Atan, np.arctan, "f"),
    (ops.Sinh, np.sinh, "f"),
    (ops.Cosh, np.cosh, "f"),
    (ops.Asinh, np.arcsinh, "f"),
    (ops.Acosh, np.arccosh, "f"),
    (ops.Atanh, np.arctanh, "f"),
    (ops.Expm1, np.expm1, "f"),
    (ops.Log1p, np.log1p, "f"),
    (ops.Floor, np.floor, "fiu"),
    (ops.Ceil, np.ceil, "fiu"),
    (ops.Round, np.rint, "f"),
    (ops.Sign, np.sign, "fiu"),
    (ops.Mod, np.mod, "fiu"),
    (ops.TruncatedMod, np.fmod, "fiu"),
    (ops.ShiftLeft, np.left_shift, "iu"),
    (ops.ShiftRight, np.right_shift, "iu"),
    (ops.JoinText, np.add, "O"),
):
    ufunc_formula(_op, _ufunc, _kinds)


@formula(ops.Softplus)
def _softplus(op: ops.Softplus, dtype: NumpyType) -> Formula:
    def apply(x: Array, tail: Array, out: Array) -> None:
        # Written so that exp never overflows.
        np.negative(np.absolute(x, tail), tail)
        np.log1p(np.exp(tail, tail), tail)
        np.maximum(x, 0, out=out)
        out += tail

    return Formula(apply, (dtype,))


@formula(ops.Softsign)
def _softsign(op: ops.Softsign, dtype: NumpyType) -> Formula:
    def apply(x: Array, divisor: Array, out: Array) -> None:
        np.absolute(x, divisor)
        divisor += 1
        np.divide(x, divisor, out)

    return Formula(apply, (dtype,))


@formula(ops.Elu)
def _elu(op: ops.Elu, dtype: NumpyType) -> Formula:
    def apply(x: Array, below: Array, out: Array) -> None:
        np.expm1(np.minimum(x, 0, out=below), below)
        below *= op.alpha
        np.maximum(x, 0, out=out)
        out += below
        out *= op.gamma

    return Formula(apply, (dtype,))


@kernel(ops.Bitcast)
def _bitcast(node: Node) -> Kernel:
    if node.results[0].type.dtype.is_packed:
        raise UnsupportedError("no kernel reinterprets values that are narrower than a byte")

    def apply(x: Array, out: Array) -> None:
        out[...] = x.view(out.dtype)

    return formula_kernel(node, Formula(apply))


@formula(ops.SquaredDifference, "fi")
def _squared_difference(op: ops.SquaredDifference, dtype: NumpyType) -> Formula:
    def apply(a: Array, b: Array, out: Array) -> None:
        np.subtract(a, b, out)
        out *= out

    return Formula(apply)
