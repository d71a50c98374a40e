"""The products, activations and norms that ONNX Runtime's optimiser fuses, taken apart again."""

from collections.abc import Callable, Sequence

from ir.errors import UnsupportedError
from ir.graph import Tensor
from ir.op import require
from ir.ops import elementwise as e
from ir.ops.linalg import MatMul
from ir.ops.normalisation import LayerNorm
from planner.frontends.onnx.builder import Builder
from planner.frontends.onnx.context import Context
from planner.frontends.onnx.converters.linalg import gemm, matrix_product, scaled
from planner.frontends.onnx.converters.spatial import conv
from planner.frontends.onnx.registry import RUNTIME_DOMAIN, converts

# Each takes as many parameters as it has, in the order of ONNX's attributes.
_ACTIVATIONS: dict[str, Callable[..., e.Unary]] = {
    "Clip": e.Clip,
    "Elu": e.Elu,
    "HardSigmoid": e.HardSigmoid,
    "HardSwish": lambda *_: e.HardSwish(),
    "LeakyRelu": e.LeakyRelu,
    "Relu": e.Relu,
    "Sigmoid": e.Sigmoid,
    "Softplus": e.Softplus,
    "Softsign": e.Softsign,
    "Tanh": e.Tanh,
}
_SELU = {"alpha": 1.6732632, "gamma": 1.050701}


@converts("FusedConv", domain=RUNTIME_DOMAIN)
def fused_conv(node: Context, g: Builder) -> Tensor:
    y = conv(node, g)
    y = g.apply(e.Add(), y, node.operand(3)) if node.has(3) else y
    return _activated(node, g, y, node.numbers("activation_params", ()))


@converts("FusedGemm", domain=RUNTIME_DOMAIN)
def fused_gemm(node: Context, g: Builder) -> Tensor:
    y, name = gemm(node, g), node.string("activation", "")
    if name == "Selu":
        return g.apply(e.Elu(*(node.number(f"activation_{k}", v) for k, v in _SELU.items())), y)
    if name == "ThresholdedRelu":
        return g.apply(e.Where(), g.apply(e.Greater(), y, node.number("activation_alpha", 1)), y, 0)
    defaults = {"Elu": (1.0,), "LeakyRelu": (0.01,), "HardSigmoid": (0.2, 0.5)}.get(name, ())
    named = zip(("activation_alpha", "activation_beta"), defaults, strict=False)
    return _activated(node, g, y, [node.number(*each) for each in named])


def _activated(node: Context, g: Builder, y: Tensor, parameters: Sequence[float]) -> Tensor:
    if not node.string("activation", ""):
        return y
    name = node.choice("activation", list(_ACTIVATIONS))
    try:
        return g.apply(_ACTIVATIONS[name](*parameters), y)
    except TypeError:
        raise UnsupportedError(f"its {name} can't take {len(parameters)} parameter(s)") from None


@converts("FusedMatMul", "TransposeMatMul", domain=RUNTIME_DOMAIN)
def fused_matmul(node: Context, g: Builder) -> Tensor:
    def factor(index: int, letter: str) -> Tensor:
        x = node.operand(index)
        if node.flag(f"transBatch{letter}", False):
            require(x.type.rank > 2, "its transposed batches need three axes or more")
            x = g.move_axis(x, 0, -2)
        is_transposed = node.flag(f"trans{letter}", False) and x.type.rank > 1
        return g.move_axis(x, -1, -2) if is_transposed else x

    y = matrix_product(g, MatMul(), factor(0, "A"), factor(1, "B"))
    return scaled(g, y, node.number("alpha", 1.0))


@converts("Gelu", "BiasGelu", "FastGelu", domain=RUNTIME_DOMAIN)
def gelu(node: Context, g: Builder) -> Tensor:
    x = plus(g, node.operand(0), node.optional(1))
    return g.apply(e.Gelu(approximate=node.op_type == "FastGelu"), x)


@converts("QuickGelu", domain=RUNTIME_DOMAIN)
def quick_gelu(node: Context, g: Builder) -> Tensor:
    x = node.operand(0)
    return g.apply(
        e.Mul(), x, g.apply(e.Sigmoid(), g.apply(e.Mul(), x, node.number("alpha", 1.702)))
    )


@converts("SkipLayerNormalization", "SkipSimplifiedLayerNormalization", domain=RUNTIME_DOMAIN)
def skip_layer_norm(node: Context, g: Builder) -> Sequence[Tensor | None]:
    is_centred = node.op_type == "SkipLayerNormalization"
    beta, bias = (node.optional(3), node.optional(4)) if is_centred else (None, node.optional(3))
    total = plus(g, g.apply(e.Add(), node.operand(0), node.operand(1)), bias)
    epsilon = node.number("epsilon", 1e-12)
    op = LayerNorm(total.type.rank - 1, epsilon, bias=beta is not None, centred=is_centred)
    return g.apply(op, total, node.operand(2), *filter(None, [beta])), None, None, total


def plus(g: Builder, x: Tensor, bias: Tensor | None) -> Tensor:
    return g.apply(e.Add(), x, bias) if bias else x
