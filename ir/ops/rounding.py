"""How an operator on quantised tensors arrives at whole numbers. Each format has its own way."""

from dataclasses import dataclass, field
from typing import Literal

from ir.op import Op


@dataclass(frozen=True, kw_only=True)
class Rounded(Op, abstract=True):
    """An operator whose result, if it is quantised, has to be rounded."""

    arithmetic: Literal["fixed_point", "float32"] = field(default="fixed_point", repr=False)
    """`fixed_point` is the arithmetic of TensorFlow Lite's reference kernels. `float32` is ONNX's:
    operands, or the exact sums of a product or a mean, are scaled in float32, and halves round to
    even. It means nothing for plain numbers."""


def rounds_in_floats(op: Op) -> bool:
    return isinstance(op, Rounded) and op.arithmetic == "float32"
