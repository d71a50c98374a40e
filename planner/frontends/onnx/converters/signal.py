"""Fourier transforms. A complex number is a last axis of two floats."""

from ir.dims import Dim, fixed
from ir.graph import Tensor
from ir.op import require
from ir.ops.elementwise import Mul
from ir.ops.signal import Fourier, Frames
from planner.frontends.onnx.builder import Builder
from planner.frontends.onnx.context import Context, normalise_axis
from planner.frontends.onnx.registry import converts


@converts("DFT")
def dft(node: Context, g: Builder) -> Tensor:
    x = node.operand(0)
    given = (
        fixed(node.scalar(2)) if node.has(2) else node.integer("axis", 1 if node.opset < 20 else -2)
    )
    axis = normalise_axis(given, x.type.rank)
    inverse, one_sided = node.flag("inverse"), node.flag("onesided")
    length = x.type.shape[axis]
    length = (
        node.scalar(1) if node.has(1) else 2 * (length - 1) if inverse and one_sided else length
    )
    return g.apply(Fourier(axis, length, inverse, one_sided), x)


@converts("STFT")
def stft(node: Context, g: Builder) -> Tensor:
    x, window = node.operand(0), node.optional(2)
    x = g.unsqueeze(x, 2) if x.type.rank == 2 else x
    require(x.type.rank == 3, "its signal must be [batch, sample, 1 or 2]")
    length: Dim = node.scalar(3) if node.has(3) else window.type.size if window else x.type.shape[1]
    frames = g.apply(Frames(1, fixed(length), fixed(node.scalar(1))), x)
    if window:
        frames = g.apply(Mul(), frames, g.reshape(window, (length, 1)))
    return g.apply(Fourier(2, length, one_sided=node.flag("onesided")), frames)
