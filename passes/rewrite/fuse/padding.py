"""Moving a Pad into the window of the convolution or pooling that reads it."""

import math
from collections.abc import Iterator
from dataclasses import replace

from ir.dims import Shape
from ir.graph import Node
from ir.ops.movement import Pad
from ir.ops.spatial import Conv, Pool, Window, split_image
from passes.rewrite.fuse.rewriter import Fusion, Rewriter, Rule, is_plain


def _padded_window(node: Node, value: float, rewriter: Rewriter) -> tuple[Node, Window] | None:
    """The Pad with `value` around the spatial axes of the node's image, and the grown window."""
    op, image = node.op, node.operands[0]
    assert isinstance(op, Conv | Pool)
    pad = rewriter.producer(image)
    if pad is None or not isinstance(pad.op, Pad):
        return None
    if (pad.op.mode, pad.op.value) != ("constant", value):
        return None
    *outer_before, before = split_image(pad.op.before, op.channels_last)
    *outer_after, after = split_image(pad.op.after, op.channels_last)
    # A quantised window pads with its image's zero point, as a Pad does that doesn't requantise.
    is_same = pad.operands[0].type.quantisation == image.type.quantisation
    if not is_same or any(amount != 0 for amount in (*outer_before, *outer_after)):
        return None
    window = op.window
    return pad, replace(window, before=_sum(window.before, before), after=_sum(window.after, after))


def _sum(left: Shape, right: Shape) -> Shape:
    return tuple(a + b for a, b in zip(left, right, strict=True))


def _into_conv(node: Node, rewriter: Rewriter) -> Iterator[Fusion]:
    assert isinstance(node.op, Conv)
    if found := _padded_window(node, 0, rewriter):
        pad, window = found
        operands = (*pad.operands, *node.operands[1:])
        yield Fusion.of(node, [pad], replace(node.op, window=window), operands)


def _into_pool(node: Node, rewriter: Rewriter) -> Iterator[Fusion]:
    op = node.op
    assert isinstance(op, Pool)
    found = _padded_window(node, -math.inf if op.reduction == "max" else 0, rewriter)
    if not found or not is_plain(node):
        return
    pad, window = found
    fused = replace(op, window=window)
    if op.reduction == "average":
        # What the Pad added counts, and so does as much beyond it as did before.
        assert isinstance(pad.op, Pad)
        before, after = (split_image(n, op.channels_last)[2] for n in (pad.op.before, pad.op.after))
        if op.counted_before:
            before, after = _sum(before, op.counted_before), _sum(after, op.counted_after)
        fused = replace(fused, counted_before=before, counted_after=after)
    yield Fusion.of(node, [pad], fused, pad.operands)


RULES: tuple[Rule, ...] = ((Conv, _into_conv), (Pool, _into_pool))
