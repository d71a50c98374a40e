"""Meeting a budget where the peak grows with a bounded dimension, by loops along that dimension."""

from bisect import bisect_left
from dataclasses import replace
from functools import cache

from ir.dims import Symbol, upper
from ir.graph import Graph, Node, Tile
from ir.op import ViewOp
from ir.ops.chunked import Chunked
from ir.ops.control import measured_within
from ir.pieces import is_divisible
from ir.rewrite import specialise_node, symbols_in
from passes.allocate.search import allocate
from passes.plan import MemoryPlan, TiledRegion, Tiling
from passes.settings import Settings, Technique
from passes.target import Target, sample_dims
from passes.tile.chunks import Chunker
from passes.tile.fitting import fit as fit_fixed
from passes.tile.search import Cap
from passes.tile.trade import budget_error
from passes.tile.tuning import TUNING


def fit(graph: Graph, target: Target, settings: Settings) -> MemoryPlan:
    """The fastest plan found within `settings.budget`, or for "min", the smallest."""
    dims = [each for each in symbols_in(graph) if each not in measured_within(graph)]
    if not dims or not target.tiling.loops or not settings.uses(Technique.TILING):
        return fit_fixed(graph, target, settings)
    goal = settings.budget if isinstance(settings.budget, int) else -1
    untiled = allocate(graph, target, settings)
    if untiled.arena_bytes <= goal:
        return untiled
    ladders = [_Ladder(graph, dim, target, settings) for dim in dims]
    usable = (each for each in ladders if each.sizes and each.least_bytes < untiled.arena_bytes)
    ladder = min(usable, key=lambda each: each.least_bytes, default=None)
    size = ladder.coarsest_within(max(goal, ladder.least_bytes)) if ladder else 0
    plan = ladder.plan(size) if ladder else untiled
    if plan.arena_bytes > goal and any(map(_is_fixed, graph.nodes)):
        plan = fit_fixed(ladder.graph(size) if ladder else graph, target, settings)
    elif plan.arena_bytes > goal >= 0:
        cap = Cap.TIME if any(each.is_capped for each in ladders) else None
        raise budget_error(plan, plan.arena_bytes, goal, cap, target, settings)
    return _described(plan, graph, untiled.arena_bytes, ladder.slowdown(size)) if ladder else plan


class _Ladder:
    """The plans for pieces of each size along one dimension."""

    def __init__(self, graph: Graph, dim: Symbol, target: Target, settings: Settings) -> None:
        self._target = target
        # There is a body for each layer, and their orders matter little beside their sizes.
        self._settings = replace(settings, without=settings.without | {Technique.REORDER})
        self.graph, self.plan = cache(Chunker(graph, dim).chunked), cache(self._plan)
        self._whole_time = max(self._time(graph), 1)
        free = 1 + target.tiling.time(TUNING.free_steps, 0) / self._whole_time
        most = settings.max_slowdown or max(target.tiling.max_slowdown, free)
        sizes = [1 << bits for bits in reversed(range(1, (dim.high - 1).bit_length()))]
        if sizes and not any(isinstance(node.op, Chunked) for node in self.graph(sizes[0]).nodes):
            sizes = []
        self.sizes = sizes[: bisect_left(sizes, True, key=lambda size: self.slowdown(size) > most)]
        """The largest first."""
        self.is_capped = self.sizes != sizes

    @property
    def least_bytes(self) -> int:
        return self.arena_bytes(self.sizes[-1])

    def arena_bytes(self, size: int) -> int:
        return self.plan(size).arena_bytes

    def coarsest_within(self, goal: int) -> int:
        """The finest must be within it."""
        index = bisect_left(self.sizes[:-1], True, key=lambda size: self.arena_bytes(size) <= goal)
        return self.sizes[index]

    def slowdown(self, size: int) -> float:
        """With each dimension at its largest."""
        return max(self._time(self.graph(size)) / self._whole_time, 1)

    def _plan(self, size: int) -> MemoryPlan:
        self._settings.progress(f"trying pieces of {size}")
        return allocate(self.graph(size), self._target, self._settings)

    def _time(self, graph: Graph) -> float:
        def time(node: Node) -> float:
            if isinstance(op := node.op, Chunked):
                ends = zip((*node.operands, *node.results), op.axes, strict=True)
                copied = sum(each.type.nbytes for each, axis in ends if axis is not None)
                return _trips(op) * self._time(op.body) + self._target.tiling.time(0, 2 * copied)
            return self._target.step_cost(specialise_node(node, sample_dims(symbols_in(node))[0]))

        return sum(time(node) for node in graph.nodes if not isinstance(node.op, ViewOp))


def _is_fixed(node: Node) -> bool:
    return is_divisible(node) and not isinstance(node.op, ViewOp)


def _trips(op: Chunked) -> int:
    return -(-upper(op.length) // op.size)


def _described(plan: MemoryPlan, whole: Graph, untiled_bytes: int, slowdown: float) -> MemoryPlan:
    """Its loops join any regions of fixed shapes."""
    regions, nodes = list(plan.tiling.regions if plan.tiling else ()), []
    for node in plan.graph.nodes:
        if isinstance(op := node.op, Chunked):
            node = replace(node, tile=Tile(len(regions), 0))
            first, last = op.body.nodes[0].label, op.body.nodes[-1].label
            regions.append(
                TiledRegion(first, last, len(op.body.nodes), _trips(op), op.result_axes[0], 0)
            )
        nodes.append(node)
    slowdown *= plan.tiling.estimated_slowdown if plan.tiling else 1
    tiling = Tiling(tuple(regions), untiled_bytes, whole.multiply_accumulates, round(slowdown, 3))
    return replace(plan, graph=replace(plan.graph, nodes=tuple(nodes)), tiling=tiling)
