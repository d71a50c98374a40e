"""What the passes may know of a target: one contract for each node's kernel.

What may share memory is a property of a kernel, never of an operator. The default contract
shares nothing.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from ir.dims import Shape, Symbol
from ir.dtypes import Array
from ir.errors import InputError, UnsupportedError
from ir.graph import Graph, Node
from ir.layout import is_dense
from ir.ops.tiled import Tiled
from ir.rewrite import specialise_node, symbols_in
from passes.plan import MemoryPlan
from passes.settings import IN_CALLERS_MEMORY, Boundary

Accepts = Callable[[Shape, Shape], bool]
"""Whether a kernel can use a tensor of this shape with these strides, counted in elements.

Dense strides are accepted without asking. Strides may be zero or negative for an operand. Both
arguments may hold bounded dimensions; an answer that depends on their values counts as no.
"""


def dense(shape: Shape, strides: Shape) -> bool:
    return is_dense(shape, strides)


def any_strides(shape: Shape, strides: Shape) -> bool:
    return True


def dense_inner(count: int) -> Accepts:
    """The last `count` axes are dense, and the others have any strides."""

    def accepts(shape: Shape, strides: Shape) -> bool:
        first = max(len(shape) - count, 0)
        return is_dense(shape[first:], strides[first:])

    return accepts


@dataclass(frozen=True, slots=True)
class Contract:
    """What one node's kernel needs, and what it tolerates. Constants are the kernel's concern."""

    reads: Accepts | tuple[Accepts, ...] = dense
    """The strides that it accepts: for all operands, or for each."""
    writes: Accepts = dense
    alignment: int = 1
    """Of the first byte of every operand and result. Elements are always aligned to their size."""
    in_place: tuple[int, ...] = ()
    """The operands that the first result may replace, element for element."""
    leads: Mapping[int, int] = field(default_factory=dict)
    """By operand: the first result may overlap it, if both are dense and the result starts at
    least this many bytes below it."""
    interleaves: bool = False
    """An operand may lie between the elements of a result, as two parts of one join do."""
    skippable: bool = False
    """For a view or a join: what is already where the index map puts it is left untouched."""
    scratch_bytes: int = 0
    """The scratch that it is planned with, for any strides that it accepts."""
    optional_scratch_bytes: int = 0
    """The part of that which is only for speed. It may vary in any way with the shapes, so a plan
    for bounded dimensions doesn't hold it for every value."""
    wanted_scratch_bytes: int = 0
    """More makes it faster, up to this. It gets what is free without growing the arena."""
    allocates: bool = False
    """It returns results in memory of its own, outside the arena."""
    body_boundary: Boundary = field(default_factory=Boundary)
    """How it passes values to its sub-graphs, which take turns in one part of the arena."""

    @property
    def least_scratch_bytes(self) -> int:
        return self.scratch_bytes - self.optional_scratch_bytes

    def reads_operand(self, index: int) -> Accepts:
        return self.reads[index] if isinstance(self.reads, tuple) else self.reads


LOOP_CONTRACT = Contract(body_boundary=IN_CALLERS_MEMORY)
"""No kernel runs a tiled region's loop. What more it tolerates follows from its pieces."""


@dataclass(frozen=True, slots=True)
class TilingCosts:
    """What running in pieces costs on a target, and how far it may go.

    Only the ratios of times steer the search, so a target chooses their unit. The defaults are
    rough nanoseconds, for compiled kernels on a desktop core.
    """

    loops: bool = True
    """Its runtime can run a loop. Otherwise each piece becomes nodes of its own."""
    per_multiply_accumulate: float = 0.1
    per_byte: float = 0.1
    """For each byte that a step reads or writes, weights included."""
    per_step: float = 100.0
    turn_steps: float = 0.5
    """What a ring's turn costs beside its bytes, in steps."""
    max_slowdown: float = 3.0
    """No plan is made whose estimated time is more than this many times the untiled plan's."""

    def turn_time(self, turns: int, nbytes: int) -> float:
        """For moving the rows that line buffers keep."""
        return self.time(turns * self.turn_steps, 2 * nbytes)

    def time(self, steps: float, nbytes: float, products: float = 0) -> float:
        return (
            steps * self.per_step + nbytes * self.per_byte + products * self.per_multiply_accumulate
        )


class Target(ABC):
    """A set of kernels, and the runtime that calls them."""

    name: str
    alignment: int
    """Of the arena and of every buffer in it."""
    tiling: TilingCosts = TilingCosts()
    keeps_operators: bool = False
    """The model's own operators are what runs, so none is removed or fused."""
    takes_caller_io: bool = True
    """Whether inputs and outputs can lie outside the arena."""

    @abstractmethod
    def contract(self, node: Node) -> Contract:
        """For a node with fixed shapes. Raises `UnsupportedError` if it has no kernel."""

    def accepts_boundary(self, shape: Shape, strides: Shape) -> bool:
        """Whether an input, an output or a kept tensor in the arena may have these strides."""
        return dense(shape, strides)

    def evaluate(self, node: Node, values: Sequence[Array]) -> Sequence[Array]:
        """Compute a node while planning, for a constant or a table. Values are in storage form."""
        raise UnsupportedError(f"the {self.name} target computes nothing ahead of time")

    def wants_channels_last(self, node: Node) -> bool:
        """Whether the node's images have their channels first, and its kernel prefers them last."""
        return False

    def lower(self, graph: Graph) -> Graph:
        """Rewrite one simplified graph, but not its sub-graphs, into nodes that have kernels."""
        return graph

    def supports(self, node: Node) -> bool:
        """Whether a pass may put this node, which it has made, into the graph."""
        try:
            contract_of(node, self)
        except UnsupportedError:
            return False
        return True

    def notes(self, graph: Graph) -> tuple[str, ...]:
        """What the user must know about running the planned graph here, each as whole sentences."""
        return ()

    def step_cost(self, node: Node) -> float:
        """The time of one call of the node's kernel, in the unit of `tiling`.

        It is also asked of pieces, and of views and joins that may turn out to be skipped.
        """
        written = sum(each.type.nbytes for each in node.results)
        products = node.multiply_accumulates
        # A node that multiplies nothing picks from a large constant, such as embeddings.
        read = sum(
            min(each.type.nbytes, written)
            if each.is_constant and not products
            else each.type.nbytes
            for each in node.operands
        )
        return self.tiling.time(1, read + written, products)

    def plan_cost(self, plan: MemoryPlan) -> float | None:
        """The time of a whole run, if a finished plan tells more of it than `step_cost` could."""
        return None

    def overhead_bytes(self, graph: Graph) -> int:
        """About what the runtime keeps beside the planned buffers, to steer a search by."""
        return 0

    def arena_bytes(self, plan: MemoryPlan) -> int:
        """What the plan's buffers really take. It differs where the runtime places scratch."""
        return plan.arena_bytes

    def budgeted_bytes(self, plan: MemoryPlan) -> int:
        """All that a whole model's plan needs, at any time: what must be within a budget."""
        return plan.arena_bytes + self.overhead_bytes(plan.graph)


def sample_dims(dims: Sequence[Symbol]) -> list[dict[str, int]]:
    """Values of bounded dimensions that stand for all: the largest, smallest and one between."""
    return [
        {each.name: each.high for each in dims},
        {each.name: each.low for each in dims},
        {each.name: (each.low + each.high + 1) // 2 for each in dims},
    ]


def contract_of(node: Node, target: Target) -> Contract:
    """The node's contract. With bounded dimensions, the strictest of those for sample values."""
    if isinstance(node.op, Tiled):
        return LOOP_CONTRACT
    is_static = all(tensor.type.is_static for tensor in (*node.operands, *node.results))
    dims = symbols_in(node.op if is_static else node)
    if not dims:
        return target.contract(node)
    each = [target.contract(specialise_node(node, values)) for values in sample_dims(dims)]
    each += _lopsided_contracts(node, dims, target)
    return Contract(
        reads=tuple(_all_of([c.reads_operand(i) for c in each]) for i in range(len(node.operands))),
        writes=_all_of([c.writes for c in each]),
        alignment=max(c.alignment for c in each),
        in_place=tuple(i for i in each[0].in_place if all(i in c.in_place for c in each)),
        interleaves=all(c.interleaves for c in each),
        skippable=all(c.skippable for c in each),
        scratch_bytes=max(c.scratch_bytes for c in each),
        wanted_scratch_bytes=max(c.wanted_scratch_bytes for c in each),
        allocates=each[0].allocates,
        body_boundary=each[0].body_boundary,
    )


def _lopsided_contracts(node: Node, dims: Sequence[Symbol], target: Target) -> Iterator[Contract]:
    """With one dimension at its least but not empty, where a kernel may work in another way."""
    largest = {each.name: each.high for each in dims}
    for each in dims:
        # The model need not work for such a mix, and a run that meets it is told so.
        with suppress(InputError):
            fixed = specialise_node(node, largest | {each.name: max(each.low, 1)})
            fixed.op.infer(fixed.operand_types)
            yield target.contract(fixed)


def _all_of(tests: Sequence[Accepts]) -> Accepts:
    return lambda shape, strides: all(test(shape, strides) for test in tests)
