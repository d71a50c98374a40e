"""The untiled graph, as the search sees it: what is live between steps, and what each costs."""

import math
from collections import defaultdict

from ir.graph import Graph, Tensor
from ir.op import ViewOp
from ir.ops.views import Identity, Reshape
from ir.pieces import is_divisible, part_type
from passes.allocate.liveness import last_reads
from passes.allocate.search import Arrangement
from passes.allocate.share import geometry
from passes.live_bytes import loads_of, temporary_bytes
from passes.plan import Role
from passes.target import Accepts
from passes.tile.probe import Prober


class Baseline:
    def __init__(self, graph: Graph, arrangement: Arrangement, prober: Prober) -> None:
        self.graph, self.prober = graph, prober
        self.costs = prober.target.tiling
        self._draft = arrangement.draft
        self.traits = list(map(prober.traits, graph.nodes, arrangement.contracts))
        self.last_reads = last_reads(graph)
        self.roots: dict[Tensor, Tensor] = {}
        """For each tensor that is not a constant, the one that it is a view of, or itself."""
        self.aliases: dict[Tensor, list[Tensor]] = defaultdict(list)
        self._find_views()
        self.ends = {
            root: max(self.last_reads[each] for each in aliases)
            for root, aliases in self.aliases.items()
        }
        """For each root, the last step that needs it or a view of it."""
        loads = loads_of(graph, arrangement.contracts, prober.settings, self._draft)
        self.loads, self.live = loads.profile(range(len(graph.nodes)))
        """The arena bytes in use during each step, and those before each and after the last."""
        self.times = [
            0.0 if step.skipped and self.costs.loops else prober.target.step_cost(node)
            for node, step in zip(graph.nodes, self._draft.steps, strict=False)
        ]
        self.multiply_accumulates = graph.multiply_accumulates
        self.overhead_bytes = prober.target.overhead_bytes(graph)
        self._overheads: dict[int, int] = {}

    def arena_bytes(self, tensor: Tensor) -> int:
        """The bytes that keep `tensor` alive: none if it is not in the arena."""
        root = self.roots.get(tensor)
        if root is None or self._draft.buffer_of(root).role is not Role.ARENA:
            return 0
        return root.type.nbytes

    def new_bytes(self, step: int) -> int:
        results = self.graph.nodes[step].results
        return sum(self.arena_bytes(each) for each in results if self.roots[each] is each)

    def temporary_bytes(self, step: int) -> int:
        return temporary_bytes(self._draft, step)

    def node_overhead_bytes(self, step: int) -> int:
        if step not in self._overheads:
            self._overheads[step] = self.prober.overhead_bytes([self.graph.nodes[step]])
        return self._overheads[step]

    def is_view(self, step: int) -> bool:
        return any(self.roots[each] is not each for each in self.graph.nodes[step].results)

    def is_free(self, step: int) -> bool:
        """Whether the node is a view that would stay one if a loop gave its operand."""
        node = self.graph.nodes[step]
        is_rearranged = node.results and node.results[0] in self.graph.observed
        is_rearranged = is_rearranged and not isinstance(node.op, Identity | Reshape)
        return self.is_view(step) and not (is_rearranged and self.costs.loops)

    def is_strided_view(self, step: int) -> bool:
        """Whether it is a view of something that is not dense, or doesn't keep it so."""
        node = self.graph.nodes[step]
        if not self.is_view(step) or not is_divisible(node):
            return False
        (result,), source = node.results, self.graph.producers.get(node.operands[0])
        is_dense = geometry.is_contiguous(result.type, self._draft.views[result.name].layout)
        return not is_dense or (source is not None and self.is_strided_view(source))

    def has_rows(self, tensor: Tensor, axis: int, may_move: bool) -> bool:
        """Whether each range of `axis` is one run of bytes, or the axis can be made outermost."""
        if math.prod(tensor.type.static_shape[:axis]) == 1:
            return True
        if not may_move or self.roots.get(tensor) is not tensor or not self.arena_bytes(tensor):
            return False
        byte_strides = geometry.axis_major_layout(tensor.type, axis).strides
        strides = tuple(stride // tensor.type.itemsize for stride in byte_strides)
        return self.streams(tensor, axis) and all(
            self.traits[step].contract.reads_operand(index)(tensor.type.shape, strides)
            for step in self.graph.readers[tensor]
            for index, operand in enumerate(self.graph.nodes[step].operands)
            if operand is tensor
        )

    def takes_slices(self, tensor: Tensor, axis: int, accepts: Accepts) -> bool:
        """Whether a kernel that accepts these strides can read a range of `axis` where it is."""
        if self.arena_bytes(tensor) and self.streams(tensor, axis):
            layout = geometry.axis_major_layout(tensor.type, axis)
        else:
            layout = self._draft.views[tensor.name].layout
        part = part_type(tensor.type, axis, 0, max(tensor.type.static_shape[axis] // 2, 1))
        strides = tuple(stride // part.itemsize for stride in layout.strides)
        return geometry.is_contiguous(part, layout) or accepts(part.shape, strides)

    def streams(self, tensor: Tensor, axis: int) -> bool:
        """Whether each range of `axis` can be one run of bytes, to be freed or filled in turn."""
        wanted = geometry.axis_major_layout(tensor.type, axis)
        if self.roots[tensor] is not tensor:
            given = self._draft.views[tensor.name].layout._replace(offset=0)
            return geometry.same_layout(tensor.type, given, wanted)
        step = self.graph.producers.get(tensor)
        accepts: Accepts = self.prober.target.accepts_boundary
        if step is not None and tensor not in self.graph.observed:
            accepts = self.traits[step].contract.writes
        strides = tuple(stride // tensor.type.itemsize for stride in wanted.strides)
        return geometry.is_contiguous(tensor.type, wanted) or accepts(tensor.type.shape, strides)

    def _find_views(self) -> None:
        for tensor in self.graph.tensors.values():
            if tensor.is_constant:
                continue
            step = self.graph.producers.get(tensor)
            root = tensor
            if step is not None and self._draft.steps[step].skipped:
                node = self.graph.nodes[step]
                if isinstance(node.op, ViewOp):
                    root = self.roots.get(node.operands[0], tensor)
            self.roots[tensor] = root
            self.aliases[root].append(tensor)
