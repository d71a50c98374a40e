"""Small graphs in text form, and a target whose contracts a test can choose."""

from dataclasses import replace

from ir.op import JoinOp, ViewOp
from ir.ops.elementwise import Elementwise
from ir.text import parse_graph
from passes.allocate.search import allocate
from passes.settings import Boundary, Settings, Technique
from passes.target import Contract, Target, any_strides
from passes.verify import verify


def graph(inputs, body, dims=""):
    return parse_graph(f"{dims}\ngraph main({inputs}) {{\n{body}\n}}")


class Permissive(Target):
    """Any strides, views, joins and in-place element-wise kernels; `changes` are by op name."""

    name = "permissive"

    def __init__(self, alignment=4, **changes):
        self.alignment = alignment
        self.changes = changes

    def accepts_boundary(self, shape, strides):
        return True

    def contract(self, node):
        contract = Contract(
            reads=any_strides,
            writes=any_strides,
            interleaves=True,
            skippable=isinstance(node.op, ViewOp | JoinOp),
            in_place=tuple(range(len(node.operands))) if isinstance(node.op, Elementwise) else (),
        )
        return replace(contract, **self.changes.get(type(node.op).__name__, {}))


def planned(source, target=None, without=(), caller=False):
    target = target or Permissive()
    settings = Settings(Boundary(caller, caller), frozenset(map(Technique, without)))
    plan = allocate(source, target, settings)
    verify(plan, target)
    return plan


def shares(plan, first, second):
    return plan.views[first].buffer == plan.views[second].buffer


def refusal(plan, tensor, other):
    """Why `tensor` was last refused the bytes of `other`."""
    return [d.refusal for d in plan.decisions if (d.tensor, d.other) == (tensor, other)][-1]
