"""Two realistic networks with seeded weights, built in Python so that nothing is downloaded.

`python examples/networks.py segmenter.graph` saves the first in the text form.
"""

import math
import sys
from pathlib import Path

import numpy as np

import planner
from planner import ops

RELU6 = ops.Clip(0.0, 6.0)


class Layers:
    def __init__(self, name):
        self.graph = planner.Builder(name)
        self.random = np.random.default_rng(0)

    def conv(self, x, name, channels, size=1, stride=1, groups=1, activation=RELU6):
        shape = (channels, x.type.shape[1] // groups, size, size)
        weights = self.random.normal(0, math.sqrt(2 / math.prod(shape[1:])), shape)
        bias = self.random.normal(0, 0.1, channels)
        options = {"stride": stride, "padding": size // 2, "groups": groups}
        return self.graph.conv(x, weights, bias, activation=activation, name=name, **options)

    def inverted_residual(self, x, name, channels, stride=1):
        wide = 4 * x.type.shape[1]
        y = self.conv(x, f"{name}.expand", wide)
        y = self.conv(y, f"{name}.depthwise", wide, size=3, stride=stride, groups=wide)
        y = self.conv(y, f"{name}.project", channels, activation=None)
        return self.graph.add(x, y, name=f"{name}.sum") if x.type == y.type else y

    def upsample(self, x, name, channels):
        shape = (x.type.shape[1], channels, 2, 2)
        weights = self.graph.constant(self.random.normal(0, shape[0] ** -0.5, shape), "float32")
        op = ops.ConvTranspose(ops.Window.of((2, 2), stride=2), extra=(0, 0))
        return self.graph.apply(op, x, weights, name=name)


def segmenter():
    """A MobileNet-style encoder and a U-Net-style decoder, for a 128x128 image."""
    net = Layers("segmenter")
    x = net.conv(net.graph.input("image", (1, 3, 128, 128)), "stem", 16, size=3, stride=2)
    skips = []
    for level, channels in enumerate((24, 32, 64)):
        skips.append(x)
        x = net.inverted_residual(x, f"down{level}", channels, stride=2)
        x = net.inverted_residual(x, f"block{level}", channels)
    for level, skip in reversed(list(enumerate(skips))):
        channels = skip.type.shape[1]
        up = net.upsample(x, f"up{level}", channels)
        joined = net.graph.concat([skip, up], axis=1, name=f"join{level}")
        x = net.conv(joined, f"mix{level}", channels, size=3)
    logits = net.conv(x, "logits", 4, activation=None)
    return net.graph.build(net.graph.softmax(logits, axis=1, name="classes"))


def branchy_network(cells=3, branches=5):
    """Cells of parallel branches, as architecture search finds them, listed layer by layer."""
    net = Layers("branchy")
    x = previous = net.conv(net.graph.input("image", (1, 3, 32, 32)), "stem", 16, size=3)
    for cell in range(cells):
        names = [f"cell{cell}.branch{branch}" for branch in range(branches)]
        widths = [16 * int(net.random.integers(2, 6)) for _ in names]
        ys = [
            net.conv((x, previous)[index % 2], f"{name}.expand", width)
            for index, (name, width) in enumerate(zip(names, widths, strict=True))
        ]
        ys = [
            net.conv(y, f"{name}.depthwise", width, size=3, groups=width)
            for y, name, width in zip(ys, names, widths, strict=True)
        ]
        ys = [net.conv(y, f"{name}.project", 8) for y, name in zip(ys, names, strict=True)]
        joined = net.graph.concat([net.graph.add(ys[0], ys[1]), *ys[1:]], axis=1)
        previous, x = x, net.conv(joined, f"cell{cell}.out", 16)
    return net.graph.build({"features": net.graph.mean(x, (2, 3))})


if __name__ == "__main__":
    path = Path(sys.argv[1] if len(sys.argv) > 1 else "segmenter.graph")
    path.write_text(planner.format_graph(segmenter()), encoding="utf-8")
    print(f"wrote {path}")
