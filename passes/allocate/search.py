"""From a graph that has kernels to a placed plan: schedule, share, place.

These steps interact, so a few candidates are arranged, and the one that places lowest is kept.
"""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace
from itertools import chain, combinations

from ir.graph import Graph, Node, Tensor
from ir.layout import align
from ir.op import JoinOp
from ir.ops.tiled import Tiled
from passes.allocate.boundary_copies import with_boundary_copies
from passes.allocate.buffers import draft_plan
from passes.allocate.loops import plan_loop
from passes.allocate.schedule.search import schedule
from passes.allocate.scratch import widen_scratch
from passes.allocate.share.context import Restraint
from passes.allocate.share.overlap import find_overlaps
from passes.allocate.share.rules import Sharing, share
from passes.placement import DEFAULT_NODES, Buffer, Overlap, Problem, lower_bound, place
from passes.plan import MemoryPlan, Role
from passes.settings import Settings, Technique
from passes.target import Contract, Target, contract_of

_JOIN_ROUNDS = 4

_GREEDY = (Technique.VIEWS, Technique.CONCAT, Technique.IN_PLACE)
"""These share wherever they safely can, which now and then keeps more bytes alive than a copy."""
_MOST_NODES_TO_RETRY = (2000, 200, 200)
"""Without one of those, two, and all three."""


@dataclass(frozen=True)
class Arrangement:
    """One order and one set of shares, not yet placed."""

    draft: MemoryPlan
    """Complete but for the arena's size and the offsets in it."""
    contracts: list[Contract]
    sharing: Sharing
    problem: Problem
    """Of the draft's arena buffers, in order."""
    lower_bound_bytes: int


def allocate(graph: Graph, target: Target, settings: Settings) -> MemoryPlan:
    return allocated(graph, target, settings)[0]


def allocated(graph: Graph, target: Target, settings: Settings) -> tuple[MemoryPlan, Arrangement]:
    """The plan, and the arrangement that was placed to make it."""
    return _Allocator(target, settings).allocate(graph)


def arrange(graph: Graph, target: Target, settings: Settings) -> Arrangement:
    """The sharing and the bound for the graph's own order."""
    allocator = _Allocator(target, settings)
    return allocator.arrange(allocator.with_planned_bodies(graph))


def scheduled(graph: Graph, target: Target, settings: Settings) -> Graph:
    """The graph in the order that has the lowest bound."""
    allocator = _Allocator(target, settings)
    orders = allocator.orders(allocator.with_planned_bodies(graph))
    return min(orders, key=lambda order: order[1].lower_bound_bytes)[0]


class _Allocator:
    def __init__(self, target: Target, settings: Settings, is_body: bool = False) -> None:
        self.target, self.settings, self.is_body = target, settings, is_body
        self.contracts: dict[Node, Contract] = {}
        self.bodies: dict[Graph, MemoryPlan] = {}

    def allocate(self, graph: Graph) -> tuple[MemoryPlan, Arrangement]:
        graph = self.with_planned_bodies(graph)
        first, *others = self.candidates(graph)
        best, chosen = self.place(first), first
        for candidate in chain(others, self.restrained_candidates(graph, first)):
            if candidate.lower_bound_bytes < best.arena_bytes:
                plan = self.place(candidate)
                if plan.arena_bytes < best.arena_bytes:
                    best, chosen = plan, candidate
        return widen_scratch(best, chosen.contracts, self.target.alignment), chosen

    def candidates(self, graph: Graph) -> list[Arrangement]:
        """The lowest bound first."""
        found = [each for order in self.orders(graph) for each in self.variants(*order)]
        return sorted(found, key=lambda each: each.lower_bound_bytes)

    def restrained_candidates(self, graph: Graph, best: Arrangement) -> Iterator[Arrangement]:
        """What `--without` would give, so that turning a technique off doesn't win."""
        if any(node.tile for node in graph.nodes):
            return
        used = {each.technique for each in best.draft.decisions}
        for count, most_nodes in enumerate(_MOST_NODES_TO_RETRY, 1):
            for dropped in combinations(filter(self.settings.uses, _GREEDY), count):
                if len(graph.nodes) <= most_nodes and used.intersection(dropped):
                    other = copy(self)
                    without = self.settings.without.union(dropped)
                    other.settings = replace(self.settings, without=without)
                    yield from other.candidates(graph)

    def orders(self, graph: Graph) -> Iterator[tuple[Graph, Arrangement]]:
        given = self.arrange(graph)
        yield graph, given
        # A tiled graph is already in the order that its regions were designed for.
        if self.settings.uses(Technique.REORDER) and not any(n.tile for n in graph.nodes):
            self.settings.progress("ordering operators")
            reordered = schedule(graph, given.draft, given.contracts, self.settings)
            if reordered is not graph:
                yield reordered, self.arrange(reordered)

    def variants(self, graph: Graph, eager: Arrangement) -> Iterator[Arrangement]:
        """The arrangement with every share, and some without the shares that may cost."""
        yield eager
        best, restraint = eager, Restraint()
        if eager.sharing.has_holes:
            compact = self.arrange(graph, Restraint(no_holes=True))
            yield compact
            if compact.lower_bound_bytes < eager.lower_bound_bytes:
                best, restraint = compact, Restraint(no_holes=True)
        latest = best
        for _ in range(_JOIN_ROUNDS):
            joins = _joins_begun_at_peak(latest.draft) - restraint.copied_joins
            if not joins or latest.lower_bound_bytes > best.lower_bound_bytes:
                return
            restraint = replace(restraint, copied_joins=restraint.copied_joins | joins)
            latest = self.arrange(graph, restraint)
            yield latest

    def contract(self, node: Node) -> Contract:
        if node not in self.contracts:
            self.contracts[node] = contract_of(node, self.target)
        return self.contracts[node]

    def with_planned_bodies(self, graph: Graph) -> Graph:
        if not any(node.bodies for node in graph.nodes):
            return graph
        return replace(graph, nodes=tuple(map(self._with_planned_bodies, graph.nodes)))

    def _with_planned_bodies(self, node: Node) -> Node:
        if not node.bodies:
            return node
        if isinstance(node.op, Tiled):
            planned = plan_loop(node.op, self.target, self.settings)
            self.bodies[node.op.body], self.contracts[node] = planned
            return node
        settings = replace(self.settings, boundary=self.contract(node).body_boundary)

        def plan_body(body: Graph) -> Graph:
            plan = _Allocator(self.target, settings, is_body=True).allocate(body)[0]
            self.bodies[plan.graph] = plan
            return plan.graph

        return node.map_bodies(plan_body)

    def arrange(self, graph: Graph, restraint: Restraint | None = None) -> Arrangement:
        self.settings.progress("sharing buffers")
        graph = with_boundary_copies(graph, self.is_body)
        contracts = [self.contract(node) for node in graph.nodes]
        sharing = share(graph, contracts, self.target, self.settings, restraint or Restraint())
        alignment = self.target.alignment
        draft = draft_plan(graph, contracts, self.bodies, sharing, alignment, self.settings)
        overlaps: list[Overlap] = []
        if self.settings.uses(Technique.OVERLAP):
            overlaps, decisions = find_overlaps(draft, contracts)
            draft = replace(draft, decisions=(*draft.decisions, *decisions))
        problem = _problem(draft, overlaps, alignment)
        return Arrangement(draft, contracts, sharing, problem, lower_bound(problem))

    def place(self, arrangement: Arrangement) -> MemoryPlan:
        def report(height: int, bound: int) -> None:
            self.settings.progress(f"placing buffers: {height:,} bytes, bound {bound:,}")

        self.settings.progress("placing buffers")
        nodes = DEFAULT_NODES if self.settings.uses(Technique.SEARCH) else 0
        solution = place(arrangement.problem, nodes=nodes, progress=report)
        offsets = map(int, solution.offsets)
        buffers = tuple(
            replace(buffer, offset=next(offsets)) if buffer.role is Role.ARENA else buffer
            for buffer in arrangement.draft.buffers
        )
        bound = solution.lower_bound
        if not all(body.optimal for step in arrangement.draft.steps for body in step.bodies):
            bound = _bound_with_best_bodies(arrangement, self.target.alignment)
        return replace(
            arrangement.draft,
            buffers=buffers,
            arena_bytes=solution.height,
            lower_bound_bytes=bound,
            optimal=bound == solution.height,
        )


def _bound_with_best_bodies(arrangement: Arrangement, alignment: int) -> int:
    """The bound if each sub-graph were placed at its own, which no search has ruled out."""
    draft = arrangement.draft
    buffers = list(draft.buffers)
    for step in draft.steps:
        if step.body_arena is not None:
            nbytes = align(max(body.lower_bound_bytes for body in step.bodies), alignment)
            buffers[step.body_arena] = replace(buffers[step.body_arena], nbytes=nbytes)
    shrunk = _problem(replace(draft, buffers=tuple(buffers)), [], alignment)
    return lower_bound(replace(shrunk, overlaps=arrangement.problem.overlaps))


def _joins_begun_at_peak(draft: MemoryPlan) -> set[Tensor]:
    """The joins that come after the peak, but whose buffers are partly filled during it."""
    return {
        node.results[0]
        for node in draft.graph.nodes[draft.peak_step + 1 :]
        if isinstance(node.op, JoinOp) and node.tile is None
        for buffer in [draft.buffer_of(node.results[0])]
        if buffer.role is Role.ARENA and buffer.taken_at(draft.peak_step)
    }


def _problem(draft: MemoryPlan, overlaps: list[Overlap], alignment: int) -> Problem:
    chosen = [index for index, each in enumerate(draft.buffers) if each.role is Role.ARENA]
    return placement_problem(draft, chosen, overlaps, alignment)


def placement_problem(
    draft: MemoryPlan, chosen: list[int], overlaps: list[Overlap], alignment: int
) -> Problem:
    """Of some of the draft's buffers, by index."""
    position = {index: at for at, index in enumerate(chosen)}
    buffers = [
        Buffer(str(index), each.lower, each.upper, each.nbytes, alignment, gaps=each.gaps)
        for index in chosen
        for each in [draft.buffers[index]]
    ]
    pairs = [
        Overlap(position[o.below], position[o.above], align(o.lead, alignment))
        for o in overlaps
        if o.below in position and o.above in position
    ]
    return Problem.of(buffers, pairs)
