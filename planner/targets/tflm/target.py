"""What TFLM's kernels tolerate. docs/tflm.md lists the sources that each rule was checked in."""

from ir.dims import fixed_shape
from ir.errors import UnsupportedError
from ir.graph import Graph, Node
from ir.op import JoinOp, ViewOp
from ir.ops import elementwise as ops
from ir.ops.movement import Pad
from ir.ops.spatial import Conv, Pool
from ir.ops.views import Transpose
from passes.plan import MemoryPlan
from passes.target import Contract, Target, TilingCosts
from planner.targets.shared.cpus import Cpu
from planner.targets.shared.leads import elementwise_lead, pad_lead, window_lead
from planner.targets.tflm.builtins import builtin_of, is_writable
from planner.targets.tflm.lowering import lower_padding
from planner.targets.tflm.scratch import ALIGNMENT, aligned, scratch_requests
from planner.targets.tflm.tail import planning_bytes, tail_bytes


class TflmTarget(Target):
    """Safe with any kernel library."""

    name = "tflm"
    alignment = ALIGNMENT
    keeps_operators = True
    takes_caller_io = False
    tiling = TilingCosts(loops=False)

    def __init__(self, cpu: Cpu | None = None) -> None:
        self.cpu = cpu

    def contract(self, node: Node) -> Contract:
        result_bytes = node.results[0].type.nbytes if node.results else 0
        lead = self.lead(node) if result_bytes and node.operands else None
        return Contract(
            alignment=ALIGNMENT,
            in_place=_in_place(node),
            leads={} if lead is None or lead >= result_bytes else {0: lead},
            # The operator still runs, and copies each byte onto itself.
            skippable=isinstance(node.op, ViewOp | JoinOp) and not isinstance(node.op, Transpose),
            scratch_bytes=sum(map(aligned, scratch_requests(node))),
        )

    def lead(self, node: Node) -> int | None:
        """How far below its first operand the node's result must start, if they may overlap."""
        lead = _conversion_lead(node)
        return 0 if lead == 0 else None

    def lower(self, graph: Graph) -> Graph:
        return lower_padding(graph)

    def supports(self, node: Node) -> bool:
        try:
            return bool(builtin_of(node)) and is_writable(node)
        except UnsupportedError:
            return False

    def overhead_bytes(self, graph: Graph) -> int:
        return tail_bytes(graph)

    def budgeted_bytes(self, plan: MemoryPlan) -> int:
        return max(plan.arena_bytes, planning_bytes(plan.graph)) + tail_bytes(plan.graph)


class TflmReferenceTarget(TflmTarget):
    """Only for the reference kernels, which store one element after another, in order."""

    name = "tflm-reference"

    def lead(self, node: Node) -> int | None:
        op, x, result = node.op, node.operands[0].type, node.results[0].type
        if not x.nbytes or x.dtype.is_packed:
            return None
        match op:
            case Conv() if x.dtype is result.dtype:
                return window_lead(x, result, op.window, op.groups)
            case Pool():
                return window_lead(x, result, op.window, x.static_shape[-1])
            case Pad():
                return pad_lead(x, result, fixed_shape(op.before))
        return _conversion_lead(node)


def _in_place(node: Node) -> tuple[int, ...]:
    if not isinstance(node.op, ops.Unary | ops.Binary | ops.Requantise):
        return ()
    result = node.results[0].type
    return tuple(
        index
        for index, operand in enumerate(node.operand_types)
        if operand.size == result.size
        and not operand.dtype.is_packed
        and (operand.dtype is result.dtype or operand.dtype.bits == result.dtype.bits == 8)
    )


def _conversion_lead(node: Node) -> int | None:
    if not isinstance(node.op, ops.Requantise):
        return None
    x, result = node.operands[0].type, node.results[0].type
    # C++ lets a compiler assume that two wider types never alias, and reorder their accesses.
    narrow, wide = sorted((x.dtype.bits, result.dtype.bits))
    return elementwise_lead(x, result) if narrow == 8 < wide else None
