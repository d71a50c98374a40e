"""What TFLM's kernels tolerate. docs/tflm.md lists the sources that each rule was checked in."""

from collections.abc import Container
from copy import copy
from dataclasses import replace
from typing import Self

from ir.dims import fixed_shape
from ir.errors import InputError, UnsupportedError
from ir.graph import Graph, Node
from ir.op import JoinOp, ViewOp
from ir.ops import elementwise as ops
from ir.ops.movement import Pad
from ir.ops.spatial import Conv, Pool
from ir.ops.views import Transpose
from passes.plan import MemoryPlan
from passes.target import Contract, Target, TilingCosts
from planner.formats.tflite.file import TfliteFile, blaming
from planner.targets.shared.cpus import CPUS, Cpu
from planner.targets.shared.leads import elementwise_lead, pad_lead, window_lead
from planner.targets.tflm.builtins import builtin_of, is_writable
from planner.targets.tflm.choice import SourceFile
from planner.targets.tflm.figures import DeviceFigures
from planner.targets.tflm.kernels import library_of
from planner.targets.tflm.kernels.instructions import instructions
from planner.targets.tflm.kernels.operator import StockOperator
from planner.targets.tflm.kernels.reference import ALIGNMENT, Library, aligned
from planner.targets.tflm.lowering import lower_padding
from planner.targets.tflm.notes import device_fault, library_notes
from planner.targets.tflm.tail import estimated_tail_bytes

_DEPTHWISE = "DEPTHWISE_CONV_2D"
_USUAL_CPUS = (CPUS["cortex-m4"], CPUS["cortex-m55"])


class TflmTarget(Target):
    """Safe with the reference kernels, CMSIS-NN and ESP-NN."""

    name = "tflm"
    alignment = ALIGNMENT
    keeps_operators = True
    takes_caller_io = False
    tiling = TilingCosts(loops=False)

    source: SourceFile
    """Set by `for_file`."""
    _depthwise: Container[int | None] = ()
    """Which of the file's operators are. With one input channel, a node doesn't show it."""

    def __init__(self, cpu: Cpu | None = None) -> None:
        self.cpu, self.library = cpu, library_of(cpu)
        self.devices = [self.library] if cpu else list(map(self._library_on, _USUAL_CPUS))
        """The builds of TFLM that the file is likely to meet."""
        if cpu:
            # `step_cost` then counts instructions.
            self.tiling = replace(self.tiling, per_step=600, per_byte=1, per_multiply_accumulate=1)

    def for_file(self, file: TfliteFile, graph: Graph) -> Self:
        """The target for one model, whose graph is the file as TFLM runs it."""
        target = copy(self)
        target.source = SourceFile(file, graph, self.name, self.library)
        operators = enumerate(file.subgraphs[0].operators)
        target._depthwise = {i for i, each in operators if file.builtin(each) == _DEPTHWISE}
        return target

    def _stock(self, node: Node) -> StockOperator:
        operator = StockOperator.of_node(node)
        if isinstance(node.op, Conv) and node.origin in self._depthwise:
            return replace(operator, name=_DEPTHWISE)
        return operator

    def _library_on(self, cpu: Cpu) -> Library:
        return library_of(cpu)

    def contract(self, node: Node) -> Contract:
        result_bytes = node.results[0].type.nbytes if node.results else 0
        lead = self.lead(node) if result_bytes and node.operands else None
        return Contract(
            alignment=ALIGNMENT,
            in_place=_in_place(node),
            leads={} if lead is None or lead >= result_bytes else {0: lead},
            # The operator still runs, and copies each byte onto itself.
            skippable=isinstance(node.op, ViewOp | JoinOp) and not isinstance(node.op, Transpose),
            scratch_bytes=sum(map(aligned, self.library.scratch(self._stock(node)))),
        )

    def lead(self, node: Node) -> int | None:
        """How far below its first operand the node's result must start, if they may overlap."""
        lead = _conversion_lead(node)
        return 0 if lead == 0 else None

    def lower(self, graph: Graph) -> Graph:
        return lower_padding(graph)

    def supports(self, node: Node) -> bool:
        try:
            if not (builtin_of(node) and is_writable(node)):
                return False
        except UnsupportedError:
            return False
        # A piece can have a shape that a library gets wrong, where the whole has not.
        return not any(device_fault(self._stock(node), each) for each in self.devices)

    def notes(self, graph: Graph) -> tuple[str, ...]:
        with blaming("the model"):
            return tuple(library_notes(self.source.file, self.library, self.devices))

    def step_cost(self, node: Node) -> float:
        if self.cpu is None:
            return super().step_cost(node)
        return instructions(self._stock(node), self.library)

    def overhead_bytes(self, graph: Graph) -> int:
        return estimated_tail_bytes(graph, self.library)

    def arena_bytes(self, plan: MemoryPlan) -> int:
        return self.source.choose(plan).footprint.head_bytes

    def budgeted_bytes(self, plan: MemoryPlan) -> int:
        return self.source.choose(plan).footprint.needed_bytes

    def device_figures(self, plan: MemoryPlan) -> dict[str, DeviceFigures]:
        """By CPU: the plan's own, or without one, two usual ones."""
        files = self.source.file, self.source.choose(plan).file
        return {each.cpu.name: DeviceFigures.of(*files, each) for each in self.devices if each.cpu}


class TflmReferenceTarget(TflmTarget):
    """Only for the reference kernels, which store one element after another, in order."""

    name = "tflm-reference"

    def __init__(self, cpu: Cpu | None = None) -> None:
        if cpu and cpu.tflm_library:
            raise InputError(
                f"on the {cpu.name}, TensorFlow Lite Micro uses {cpu.tflm_library}, whose kernels "
                "work in another order than the reference ones. The overlaps of tflm-reference "
                "would corrupt its results without any error. Use --target tflm, or leave out "
                "--cpu if your firmware really has only the reference kernels."
            )
        super().__init__(cpu)

    def _library_on(self, cpu: Cpu) -> Library:
        return Library(cpu)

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
