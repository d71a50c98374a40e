"""Small plans and lifetimes files for the report's tests."""

from functools import cache

import numpy as np

import planner
from tests.support.graphs import graph

# `a` waits through the peak, at step 2, so `b` can't be written over it; `d` can be, over `c`.
SKIP = """graph main(x: float32[8,32]) {
  constant up: float32[32,128] = [0.5]
  constant down: float32[128,32] = [0.25]
  a = Neg(x)
  b = Abs(a)
  wide = MatMul(b, up)
  c = MatMul(wide, down)
  d = Sub(c, a)
  flat = Reshape(d, shape=[256])
  return flat
}"""

AWKWARD_NAMES = [
    "</script><script>window.ran=1</script>",
    "<img src=x onerror=\"window.ran='1'\">",
    "<!-- $title &amp; ]]>",
    "back\\slash\\N\\",
    "卷积/שלום/é",
    "bell\x07\x1b[31m\nline",
]

LIFETIMES = """id,lower,upper,size,offset,gaps
a,10,14,64,0,
b,12,20,32,64,15-17
c,14,18,48,0,16-18@16:48
"""


@cache
def skip_plan(**options):
    return planner.compile(planner.parse_graph(SKIP), without=["fusion"], **options)


@cache
def awkward_plan():
    """The graph, the input and every result have a name that would be markup somewhere."""
    builder = planner.Builder(AWKWARD_NAMES[0])
    tensors = [builder.input(AWKWARD_NAMES[0], (16, 16))]
    for name in AWKWARD_NAMES[1:-1]:
        tensors.append(builder.matmul(tensors[-1], tensors[0], name=name))
    joined = builder.concat(tensors[1:], name=AWKWARD_NAMES[-1])
    return planner.compile(builder.build(joined))


@cache
def branching_plan():
    """With state, and an If whose branches have arenas of their own."""
    branch = "graph {}(v: float32[8,8]) {{ inner = MatMul(v, v) y = MatMul(inner, v) return y }}"
    body = f"""constant zero: float32[8,8] = [0.0]
      state total: float32[8,8] = zero
      y = If(c, x, then_body={branch.format("yes")}, else_body={branch.format("no")})
      more = Add(total, y)
      update total = more
      return y"""
    return planner.compile(graph("c: bool[], x: float32[8,8]", body))


@cache
def tiled_plan():
    builder = planner.Builder()
    x = builder.input("x", (256, 4))
    wide = builder.matmul(x, np.ones((4, 128), np.float32), name="wide")
    narrow = builder.matmul(wide, np.ones((128, 4), np.float32), name="narrow")
    return planner.compile(builder.build(narrow), budget="48KiB")


@cache
def image_plan(**options):
    """Its input is larger than all that is left of `wide`, once that is made in pieces."""
    builder = planner.Builder()
    value = builder.input("image", (1, 4, 48, 16))
    for name, channels in (("wide", (16, 4)), ("narrow", (1, 16))):
        value = builder.conv(value, np.ones((*channels, 3, 3), np.float32), name=name)
    return planner.compile(builder.build(value), **options)


@cache
def memories_plan(fast=4096, **options):
    sizes = {"dtcm": fast, "sram": "64KiB"}
    source = planner.parse_graph(SKIP)
    return planner.compile(source, without=["fusion", "tiling"], memories=sizes, **options)


@cache
def rings_in_memories_plan():
    return planner.compile(image_plan(), memories={"dtcm": "4KiB", "sram": "32KiB"})


FUSED = ";net/BatchNorm;net/Conv2D"


@cache
def fused_names_plan():
    """As TFLite's converter writes them: weights named like their layer, and twins."""
    builder = planner.Builder()
    value = builder.input("x", (4, 4))
    weights = builder.constant(np.ones((4, 4), np.float32), name=f"net/Relu{FUSED}")
    value = builder.matmul(value, weights, name=f"net/Relu{FUSED}1")
    for number in (1, 2, 12):
        value = builder.matmul(value, value, name=f"split{FUSED}{number}")
    return planner.compile(builder.build(value))


def saved(plan, folder, name="m.plan"):
    plan.save(folder / name)
    return folder / name
