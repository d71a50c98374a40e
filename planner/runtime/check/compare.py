"""Running a plan beside its model without reuse, and comparing every tensor.

Folding quantisation may move an integer by a step. So that is checked first and by itself, against
the model as imported, and the plan is then held to the folded model's very integers.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import ml_dtypes
import numpy as np

from ir.dtypes import Array, DType
from ir.errors import VerificationError
from ir.graph import Graph, Node, Tensor
from ir.op import ViewOp
from ir.ops.elementwise import Cast, Requantise
from ir.ops.integer import DequantiseLinear
from ir.ops.reduction import Reduce
from ir.types import TensorType
from passes.plan import Role
from passes.settings import Technique
from planner.api.plan import Plan
from planner.runtime.check.expected import expected_value
from planner.runtime.check.feeds import seeded_feeds, successive_feeds
from planner.runtime.check.imported import as_imported
from planner.runtime.check.poison import POISON, dying_spans, is_all_live, poison
from planner.runtime.check.windows import FedWindows
from planner.runtime.execute.loops import WatchPiece
from planner.runtime.execute.runtime import Runtime
from planner.runtime.execute.steps import Hooks, WatchStep
from planner.runtime.memory.buffers import Tensors
from planner.runtime.memory.region import Region
from planner.runtime.runnable import planned_for_numpy, runnable

TOLERANCE = 1e-4
"""For floats, relative to the tensor's largest finite value."""

_ROUNDINGS = 4
_GUARD_BYTES = 4096
_CHUNK = 1 << 18
_WITHOUT_REUSE = (
    "as in the run without reuse. "
    "Find the technique at fault with --without, and check any custom kernel's in_place."
)
_AS_IMPORTED = (
    "as in the model as imported. "
    "Its quantisation or its weights were rewritten wrongly, so don't use this plan."
)


@dataclass(frozen=True)
class CheckResult:
    tensors: int
    """How many of the model's were compared, whole, in pieces or in another layout."""
    runs: int
    largest_error: float
    """Among the floats, relative to each tensor's largest value."""
    model_tensors: int = 0
    """How many the model computes. The rest never exist in this plan, as after a fusion."""

    def __str__(self) -> str:
        runs = f" over {self.runs} runs" if self.runs > 1 else ""
        floats = f"floats within {self.largest_error:.1e}" if self.largest_error else "all exactly"
        covered = f"that covers {self.tensors} of the model's {self.model_tensors}"
        return f"{self.tensors} tensor(s) match a run without reuse{runs}, {floats}; {covered}"


def check(plan: Plan, feeds: Mapping[str, Any] | None = None) -> CheckResult:
    """Raise `VerificationError`, naming the first tensor that differs, unless the runs agree.

    Dead bytes are poisoned after every step. Integers must be equal, and floats within
    `TOLERANCE`. A model with state is run several times. Without feeds, seeded ones are used.
    A sliding plan is compared with the unchanged model on each window.
    """
    running = runnable(plan)
    feeds = seeded_feeds(plan) if feeds is None else feeds
    windows, whole = FedWindows(plan), replace(plan, options=replace(plan.options, slide=()))
    unshared = planned_for_numpy(whole, *(set(Technique) - {Technique.DEAD_CODE}), io="arena")
    runs = windows.hops(feeds) or successive_feeds(running, feeds)
    largest_error = 0.0
    imported = as_imported(unshared)
    if imported and _has_quantised_tensors(running):
        wholes = [*map(FedWindows(plan).after, runs)]
        folding = _Comparer(unshared, _AS_IMPORTED)
        _run_both(folding, unshared, imported, wholes, FedWindows(unshared))
        largest_error = folding.largest_error
        del folding  # With its arena.
    elif imported:
        # Only weights were narrowed, or the plan is from a release that folded nothing.
        unshared = imported
    comparison = _Comparer(running, _WITHOUT_REUSE)
    _run_both(comparison, running, unshared, runs, windows)
    covered = comparison.compared & comparison.recorded
    largest_error = max(largest_error, comparison.largest_error)
    return CheckResult(len(covered), len(runs), largest_error, len(comparison.recorded))


def _has_quantised_tensors(plan: Plan) -> bool:
    graphs = plan.memory.graph.walk()
    return any(each.type.quantisation for graph in graphs for each in graph.tensors.values())


def _run_both(
    comparison: "_Comparer",
    plan: Plan,
    simpler: Plan,
    runs: Sequence[Mapping[str, Any]],
    windows: FedWindows,
) -> None:
    reference = _Watched(simpler, None, None, comparison.record)
    hooks = (comparison.before_step, comparison.after_step, comparison.after_piece)
    checked = _Watched(plan, comparison.arena, *hooks)
    for run, each in enumerate(runs):
        comparison.begin(f" of run {run + 1}" if len(runs) > 1 else "")
        expected, actual = _results(reference, windows.after(each)), _results(checked, each)
        comparison.end(windows.comparable(actual, expected), expected)
        checked.set_state(reference.read_state())


class _Watched(Runtime):
    def __init__(
        self,
        plan: Plan,
        arena: Region | None,
        before: WatchStep | None,
        after: WatchStep,
        piece: WatchPiece | None = None,
    ) -> None:
        self._before, self._after, self._piece = before, after, piece
        super().__init__(plan, arena)

    def _hooks(self) -> Hooks:
        return replace(
            super()._hooks(),
            before_step=self._before,
            after_step=self._after,
            after_piece=self._piece,
        )


def _activations(graph: Graph) -> set[str]:
    """The names of all but the weights, which a model may widen or move as it runs."""
    weights = {each for each in graph.tensors.values() if each.is_constant}
    for node in graph.nodes:
        is_of_weights = node.operands and weights.issuperset(node.operands)
        if is_of_weights and (isinstance(node.op, ViewOp | Cast | Requantise | DequantiseLinear)):
            weights.update(node.results)
    return {name for name, each in graph.tensors.items() if each not in weights}


def _results(runtime: Runtime, feeds: Mapping[str, Any]) -> dict[str, Array]:
    outputs = runtime.run(feeds)
    kept = {tensor.name: runtime.read(tensor.name) for tensor in runtime.plan.memory.graph.kept}
    return outputs | kept | runtime.read_state()


class _Comparer:
    """Follows both runs step by step.

    A float that passes is replaced by the reference's, so that rounding doesn't add up, nor tip
    a later integer. So is a folded integer that is one step from the reference's. Pieces and
    permuted tensors are found by their provenance.
    """

    def __init__(self, plan: Plan, verdict: str) -> None:
        self._verdict = verdict
        self.compared: set[str] = set()
        self.largest_error = 0.0
        self.recorded: set[str] = set()
        memory, self._source = plan.memory, _activations(plan.model.graph)
        self._wanted = {
            tensor.itself.tensor for each in memory.graph.walk() for tensor in each.tensors.values()
        }
        self._expected: dict[str, tuple[TensorType, Array]] = {}
        self._scales: dict[str, float] = {}
        self._least_scales: dict[str, float] = {}
        self._dying = dying_spans(memory)
        self._arena_bytes = memory.arena_bytes
        self.arena = Region.allocate(memory.arena_bytes + _GUARD_BYTES)
        self._bytes = self.arena.typed("uint8", self.arena.nbytes)
        self._run = ""

    def begin(self, run: str) -> None:
        self._run = run
        self._expected.clear()
        self._scales.clear()
        self._bytes[...] = POISON

    def record(self, tensors: Tensors, step: int) -> None:
        node = tensors.memory.graph.nodes[step]
        if isinstance(node.op, Reduce) and node.op.reduction in ("sum", "mean"):
            self._note_terms(node.results[0].name, tensors[node.operands[0].name].array)
        for result in node.results:
            if result.name not in self._source:
                continue
            self.recorded.add(result.name)
            if result.name in self._wanted:
                array = tensors[result.name].array
                # Without reuse, nothing in the arena is overwritten before the next run.
                stays = tensors.memory.buffer_of(result).role is Role.ARENA
                self._expected[result.name] = result.type, array if stays else array.copy()

    def _note_terms(self, name: str, terms: Array) -> None:
        """A sum that cancels, as the mean of a normalised tensor does, is all rounding error."""
        if terms.dtype.kind == "f":
            roundings = _ROUNDINGS * float(np.finfo(terms.dtype).eps)
            self._least_scales[name] = _largest_finite(terms) * roundings / _tolerance(terms.dtype)

    def before_step(self, tensors: Tensors, step: int) -> None:
        poison(self._bytes, self._dying.get(step, []))
        node = tensors.memory.graph.nodes[step]
        # The later pieces of a tiled region would compare the same operand again and again.
        if not tensors.memory.steps[step].skipped and not (node.tile and node.tile.piece):
            for operand in node.operands:
                self._visit(tensors, step, operand, "reads")

    def after_step(self, tensors: Tensors, step: int) -> None:
        for result in tensors.memory.graph.nodes[step].results:
            self._visit(tensors, step, result, "gives")

    def after_piece(self, node: Node, number: int, piece: Tensor, actual: Array) -> None:
        if self._is_expected(node.results[0]):
            self._match(piece, actual, f"piece {number} of {node.label}{self._run} gives")

    def end(self, actual: Mapping[str, Array], expected: Mapping[str, Array]) -> None:
        if (self._bytes[self._arena_bytes :] != POISON).any():
            raise VerificationError(
                "a kernel wrote past the end of the arena. Don't use this plan."
            )
        for name, array in actual.items():
            where = f"the end{self._run or ' of the run'} gives"
            self._compare(name, array, expected[name], where, expected[name])

    def _visit(self, tensors: Tensors, step: int, tensor: Tensor, verb: str) -> None:
        memory = tensors.memory
        if self._is_expected(tensor) and is_all_live(memory, tensor, step):
            where = f"step {step} ({memory.graph.nodes[step].label}){self._run} {verb}"
            self._match(tensor, tensors[tensor.name].array, where)

    def _is_expected(self, tensor: Tensor) -> bool:
        if tensor.itself.tensor not in self._expected or tensor.is_constant:
            return False
        # A rewrite may give the name of a tensor that it removed to another.
        return tensor.provenance is not None or tensor.type == self._expected[tensor.name][0]

    def _match(self, tensor: Tensor, actual: Array, where: str) -> None:
        name = tensor.itself.tensor
        source, value = self._expected[name]
        expected = expected_value(tensor, source, value)
        if expected is None:
            return
        if name != tensor.name:
            where += f", in {tensor.name},"
        if tensor.type.quantisation and not source.quantisation and actual.flags.writeable:
            np.copyto(actual, expected, where=np.abs(actual.astype(np.int32) - expected) == 1)
        whole = value if tensor.type.dtype is source.dtype else expected
        if self._compare(name, actual, expected, where, whole) and actual.flags.writeable:
            np.copyto(actual, expected)

    def _compare(
        self, name: str, actual: Array, expected: Array, where: str, whole: Array
    ) -> float:
        """A piece's error counts against the largest value of the `whole` tensor."""

        def scale() -> float:
            if name not in self._scales:
                self._scales[name] = max(_largest_finite(whole), self._least_scales.get(name, 0))
            return self._scales[name]

        error, problem = difference(actual, expected, scale)
        if problem is None:
            self.compared.add(name)
            self.largest_error = max(self.largest_error, error)
            return error
        raise VerificationError(f"{where} a wrong {name}: {problem} {self._verdict}")


def difference(
    actual: Array, expected: Array, scale: Callable[[], float] | None = None
) -> tuple[float, str | None]:
    """The error, and what is wrong if it is too large. It is relative to `scale`, by default the
    largest value."""
    if actual.shape != expected.shape:
        return np.inf, f"its shape is {list(actual.shape)}, not {list(expected.shape)}"
    error, index = _largest_difference(actual, expected)
    if 0 < error < np.inf:
        error /= (scale() if scale else _largest_finite(expected)) or 1
    if error <= _tolerance(expected.dtype):
        return error, None
    position = list(map(int, np.unravel_index(index, actual.shape)))
    return error, f"element {position} is {actual.flat[index]}, not {expected.flat[index]}"


def _is_inexact(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "c" or DType.of(dtype).is_float


def _tolerance(dtype: np.dtype[Any]) -> float:
    if not _is_inexact(dtype):
        return 0
    rounding = float(ml_dtypes.finfo(dtype).eps)  # type: ignore[no-untyped-call]
    return max(TOLERANCE, rounding * (_ROUNDINGS if dtype.itemsize > 1 else 1))


def _largest_finite(values: Array) -> float:
    sizes = np.abs(values)
    return float(sizes.max(where=np.isfinite(sizes), initial=0))


def _largest_difference(actual: Array, expected: Array) -> tuple[float, int]:
    """The error and its flat index. It is infinite for values that aren't floats."""
    is_inexact = _is_inexact(expected.dtype)
    if np.array_equal(actual, expected):
        return 0.0, 0
    if not is_inexact:
        return np.inf, int(np.argmax(actual != expected))
    wide = np.complex128 if expected.dtype.kind == "c" else np.float64
    worst, index = 0.0, 0
    actual, expected = actual.reshape(-1), expected.reshape(-1)
    for start in range(0, expected.size, _CHUNK):
        got, wanted = (each[start : start + _CHUNK].astype(wide) for each in (actual, expected))
        with np.errstate(all="ignore"):
            errors = np.nan_to_num(np.abs(got - wanted), nan=np.inf, posinf=np.inf)
        errors[(got == wanted) | (np.isnan(got) & np.isnan(wanted))] = 0
        if errors.max() > worst:
            worst, index = float(errors.max()), start + int(errors.argmax())
    return worst, index
