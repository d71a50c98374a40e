"""Fits the C target's cost model to counts on emulators: `python -m benchmarks.fit_rates [CPU]`.

It rewrites planner/targets/shared/rates.csv. The samples are seeded random layers, and small
chains of them for the loops, so the benchmarks' models are left to test the result.
"""

import argparse
import csv
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

import planner
from ir.build.builder import constant_tensor
from ir.graph import Graph, Node, Tensor
from ir.op import Op
from ir.ops import elementwise as ops
from ir.ops.linalg import MatMul
from ir.ops.movement import Pad
from ir.ops.normalisation import LayerNorm, Softmax
from ir.ops.partial import PartialMatMul
from ir.ops.reduction import Reduce
from ir.ops.spatial import Conv, Pool, Window
from ir.ops.tiled import Tiled
from ir.ops.views import Transpose
from ir.types import Quantisation
from passes.plan import Role
from planner.runtime.check.board import run_on_board
from planner.targets.c.cost.estimate import data_bytes, dense_calls, estimate, loop_work
from planner.targets.c.cost.work import Work, work_of
from planner.targets.c.firmware.emulator import Emulation, Emulator
from planner.targets.c.generate import HOST_NAME, hosted
from planner.targets.c.kernel import Call, Stage
from planner.targets.c.operands import AddressSpace, Operand
from planner.targets.c.tables import Tables
from planner.targets.shared import cpus
from planner.targets.shared.cpus import CPUS, Cpu
from tests.support import quantised_cases
from tests.support.boards import run_steps
from tests.support.tflm import import_model, model_path

Rates = dict[str, dict[str, float]]
Sample = tuple[Call, Work]

RATES = Path(cpus.__file__).with_name("rates.csv")
_ROOM = 1 << 18
_MOST_PRODUCTS = 300_000
_SHARING = {
    **dict.fromkeys(("depthwise_s8", "reduce_int", "conv_int"), "conv_s8"),
    "depthwise_s16": "conv_s16",
    "depthwise_f32": "conv_f32",
}
"""Kernels that link much of what a convolution does, such as floats in software."""


class Layers:
    """Layers as networks have them, of any size down to the one row that a loop gives."""

    def __init__(self) -> None:
        self.random = np.random.default_rng(0)

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def tensor(self, dtype: str, *shape: int, scale: float = 0.05, is_constant: bool = False):
        zero_point = self.pick(-128, -128, 5) * (dtype == "int8" and not is_constant)
        kind = None if dtype == "float32" else Quantisation((scale,), (zero_point,))
        values = self.random.standard_normal(shape) * (1 if dtype == "float32" else 30)
        tensor = constant_tensor("x", values.astype(dtype), None, kind)
        return tensor if is_constant else Tensor("x", tensor.type)

    def node(self, op: Op, *operands: Tensor, result: Tensor | None = None) -> Node:
        (kind,) = op.infer(tuple(each.type for each in operands))
        like = (result or operands[0]).type.quantisation
        return Node(op, operands, (Tensor("y", replace(kind, quantisation=like)),))

    def channels(self) -> int:
        return self.pick(
            8, 8, 16, 16, 24, 32, 32, 48, 64, 96, 128, 240, *self.random.integers(5, 70, 4)
        )

    def window(self, *sizes: tuple[int, int]) -> tuple[Window, tuple[int, int]]:
        size, stride = self.pick(*sizes), self.pick(1, 1, 2)
        rows, columns = self.pick(1, 1, 2, 5), self.pick(1, 3, 5, 6, 8, 12, 24, 48)
        is_same = self.pick(True, True, False)
        padding = ((size[0] - 1) // 2 * (is_same and rows > 2), (size[1] - 1) // 2 * is_same)
        outputs = zip((rows, columns), size, padding, strict=True)
        image = tuple((count - 1) * stride + reach - 2 * pad for count, reach, pad in outputs)
        return Window(size, (stride, stride), (1, 1), padding, padding), image

    def product(self, dtype: str, kind: str, is_computed: bool = False) -> Node:
        channels, filters = self.channels(), self.channels()
        op: Conv | MatMul
        if kind == "matrix":
            depth = self.pick(channels, 256, 640)
            op, x, weights = MatMul(), (self.pick(1, 1, 4), depth), (depth, filters)
        elif kind == "depthwise":
            window, image = self.window((3, 3), (3, 3), (3, 3), (5, 5), (7, 7), (9, 1))
            op, x = Conv(window, channels, True), (1, *image, channels)
            weights, filters = (channels, *window.size, 1), channels
        else:
            window, image = self.window((1, 1), (1, 1), (1, 1), (3, 3), (3, 3), (5, 4))
            channels = self.pick(1, 3, channels, channels) if window.size[0] > 1 else channels
            op, x = Conv(window, 1, True), (1, *image, channels)
            weights = (filters, *window.size, channels)
        is_float = dtype == "float32"
        narrow, wide = (dtype, dtype) if is_float else ("int8", f"int{int(dtype[3:]) * 4}")
        operands = (
            self.tensor(dtype, *x),
            self.tensor(narrow, *weights, scale=0.002, is_constant=not is_computed),
            self.tensor(wide, filters, is_constant=True),
        )
        if dtype == "int8" and not self.random.integers(12):
            # Weights with a zero point, or a multiplier too large for the quick rounding.
            rare = self.pick(Quantisation((0.002,), (9,)), Quantisation((0.7,), (0,)))
            changed = replace(operands[1], type=replace(operands[1].type, quantisation=rare))
            operands = (operands[0], changed, operands[2])
        rounding = self.pick("fixed_point", "fixed_point", "float32") if dtype == "int8" else None
        op = replace(op, bias=True, arithmetic=rounding or op.arithmetic)
        return self.node(op, *operands, result=self.tensor(dtype, 1))

    def products(self) -> Iterator[Node]:
        for dtype, count in (("int8", 110), ("int16", 25), ("float32", 45)):
            for kind in ("convolution", "convolution", "depthwise", "depthwise", "matrix"):
                yield from (
                    self.product(dtype, kind) for _ in range(count // (1 + 3 * (kind == "matrix")))
                )
        yield from self.general_products()

    def general_products(self) -> Iterator[Node]:
        """With computed weights, and as the pieces of a sum."""
        for _ in range(12):
            yield self.product("int8", "matrix", True)
            x, weights, _ = self.product("int8", "matrix").operands
            (totals,) = PartialMatMul(carried=False).infer((x.type, weights.type))
            yield Node(PartialMatMul(carried=False), (x, weights), (Tensor("y", totals),))

    def others(self) -> Iterator[Node]:
        for dtype in ("int8", "float32") * 8:
            window, image = self.window((2, 2), (3, 3), (6, 5))
            x = self.tensor(dtype, 1, *image, self.pick(4, 8, 20, 64))
            real = "float32" if dtype == "int8" else "fixed_point"
            for op in (
                Pool(self.pick("max", "average"), window, True),
                Reduce("mean", self.pick((1, 2), (1, 2), (3,))),
                ops.Sigmoid() if dtype == "float32" else ops.HardSwish(),
                ops.Relu(),
                Transpose((0, 3, 1, 2)),
                Pad((0, 1, 1, 0), (0, 1, 1, 0)),
            ):
                yield self.node(op, x)
            yield self.node(Transpose((0, 2, 1, 3)), x)
            other = self.tensor(dtype, *x.type.shape, scale=0.03)
            yield self.node(self.pick(ops.Add(), ops.Add(), ops.Mul()), x, other)
            yield self.node(ops.Add(arithmetic=real), x, other)
            scores = self.tensor(dtype, self.pick(1, 1, 6), self.pick(2, 12, 100))
            steps = Tensor("y", replace(scores.type, quantisation=_PROBABILITIES))
            for softmax in (Softmax(1), Softmax(1, arithmetic=real)):
                yield self.node(softmax, scores, result=steps if dtype == "int8" else None)
            if dtype == "float32":
                yield self.node(LayerNorm(3, scale=False, bias=False), x)
                yield self.node(ops.Requantise("int8"), x, result=self.tensor("int8", 1))
            else:
                yield self.node(ops.SquaredDifference(), x, other)
                yield self.node(Pool("average", window, True, arithmetic=real), x)
        for name, dtype in quantised_cases.CASES:
            if any(word in name.upper() for word in ("LSTM", "SVDF", "RESIZE")):
                for seed in range(4):
                    yield from import_model(
                        quantised_cases.build_case(name, dtype, seed)
                    ).graph.nodes

        # Those layers are all so small that only the cost of a call would show.
        for name in ("dtln", "mnist_lstm", "svdf_kw"):
            nodes = planner.compile(model_path(name), target="c").memory.graph.nodes
            yield from (node for node in nodes if len(node.results) > 1)

    def chain(self) -> Graph:
        """A network that only a loop can shrink, so narrow that the loop's own work shows."""
        x = self.tensor("int8", 1, self.pick(30, 50, 80), 3, 4)
        nodes, last = [], x
        for index in range(self.pick(3, 5, 9)):
            channels, size = last.type.shape[3], self.pick(1, 3) if index else 3
            groups = channels if size == 3 and index else 1
            filters = channels if groups > 1 else self.pick(8, 16)
            op = Conv(Window.of((size, size), 1, size // 2), groups, True)
            shape = (filters, size, size, channels // op.groups)
            weights = self.tensor("int8", *shape, scale=0.002, is_constant=True)
            node = self.node(op, last, replace(weights, name=f"w{index}"))
            last = replace(node.results[0], name=f"y{index}")
            nodes.append(replace(node, results=(last,)))
        weights = self.tensor("int8", 2, 1, 3, last.type.shape[3], scale=0.002, is_constant=True)
        nodes.append(self.node(Conv(Window.of((1, 3)), 1, True), last, replace(weights, name="w")))
        return Graph((x,), tuple(nodes), nodes[-1].results)


_PROBABILITIES = Quantisation((1 / 256,), (-128,))


def samples(nodes: Sequence[Node], cpu: Cpu) -> dict[str, list[Sample]]:
    """By kernel."""
    found, firsts = defaultdict(list), []
    for node in nodes:
        products = node.multiply_accumulates
        if products <= _MOST_PRODUCTS and all(t.type.nbytes < _ROOM for t in node.operands):
            for call in dense_calls(node, cpu):
                found[call.kernel].append((call, work_of(call, node, cpu)))
                firsts += [(call, node)] * (
                    call.kernel == "conv_s8" and call.fields["channels"] == 3
                )
    # Only the passes make a tensor strided, as when a model's input has its channels first.
    for call, node in firsts[:12]:
        rows, columns = (call.fields[axis]["inputs"] for axis in ("rows", "columns"))
        strides = {"batch": 0, "row": columns, "column": 1, "channel": rows * columns}
        turned = call._replace(fields={**call.fields, "x": strides})
        found[call.kernel].append((turned, work_of(turned, node, cpu)))
    ring = Operand.dense(AddressSpace(Role.STATE), planner.DType.UINT8, (_ROOM,))
    for nbytes in (64, 320, 1000, 4096):
        turn = Call("turn", {"from": 1024, "bytes": nbytes}, [ring])
        found["turn"].append((turn, {"calls": 1, "bytes": nbytes}))
    return {**found, "totals_s8": totals_samples(nodes[0], cpu)}


def totals_samples(node: Node, cpu: Cpu) -> list[Sample]:
    """Only tiling makes these calls, whose work doesn't depend on the node."""
    x, totals = (
        Operand.dense(AddressSpace(role), planner.DType.UINT8, (_ROOM,))
        for role in (Role.ARENA, Role.STATE)
    )
    calls = []
    for channels, pixels in ((8, 0), (64, 0), (8, 3), (64, 5), (200, 1), (32, 24)):
        fields = {"channels": channels, "pixels": pixels, "stride": channels, "divisor": 9}
        calls.append(Call("totals_s8", {**fields, "low": -128, "high": 127}, [x, totals]))
    return [(call, work_of(call, node, cpu)) for call in calls]


def emulate(emulator: Emulator, calls: Sequence[Call]) -> Emulation:
    stages = [Stage("", [call]) for call in calls]
    files, weights = hosted(Tables(HOST_NAME, 0, 0), stages, emulator.cpu)
    # Ordinary floats, which take their usual time in software, are also random enough as integers.
    inputs = np.random.default_rng(0).standard_normal(_ROOM // 4, np.float32).view(np.uint8)
    return run_steps(emulator, files, len(calls), weights, [inputs, np.zeros(_ROOM, np.uint8)])[1]


def fitted(works: Sequence[Work], counts: Sequence[float], totals: Sequence[float] = ()) -> Work:
    """The rates with the least error relative to the totals, of which none is negative."""
    terms = sorted({term for work in works for term, count in work.items() if count})
    weights = 1 / np.array(totals or counts, float)
    while terms:
        matrix = np.array([[work.get(term, 0) for term in terms] for work in works], float)
        rates = np.linalg.lstsq(matrix * weights[:, None], counts * weights, rcond=None)[0]
        if rates.min() >= 0:
            return dict(zip(terms, rates.tolist(), strict=True))
        del terms[rates.argmin()]
    return {}


def code_bytes(emulator: Emulator, calls: Sequence[Call], done: Emulation) -> int:
    """The driver is given the weights in RAM, and has a table for each call."""
    weights = hosted(Tables(HOST_NAME, 0, 0), [Stage("", calls)], emulator.cpu)[1]
    tables = data_bytes(calls) - weights.size + 8 * len(calls)
    return max(done.figures["flash"][0] - emulate(emulator, []).figures["flash"][0] - tables, 0)


def add_shared_code(rates: Rates, found: dict[str, list[Sample]], emulator: Emulator) -> None:
    for kernel, conv in _SHARING.items():
        if kernel in found and conv in found:
            calls = [found[conv][0][0], found[kernel][0][0]]
            both = code_bytes(emulator, calls, emulate(emulator, calls))
            shared = rates[conv]["flash"] + rates[kernel]["flash"] - both
            rates[kernel][f"flash shared with {conv}"] = max(shared, 0)


def kernel_rates(nodes: Sequence[Node], emulator: Emulator) -> Rates:
    found, rates = samples(nodes, emulator.cpu), {}
    for kernel, each in sorted(found.items()):
        calls, works = zip(*each, strict=True)
        done = emulate(emulator, calls)
        rates[kernel] = own = fitted(works, done.instructions)
        guesses = [sum(own.get(term, 0) * n for term, n in work.items()) for work in works]
        error = np.abs(np.divide(guesses, done.instructions) - 1)
        print(f"  {kernel}: {len(calls)} calls, off by {np.median(error):.1%} to {error.max():.0%}")
        if "dense values" in own:
            own.setdefault("strided values", own["dense values"])
        own |= {"flash": code_bytes(emulator, calls, done), "stack": done.figures["stack"][0]}
    add_shared_code(rates, found, emulator)
    # What has no samples is taken to be as slow as the general kernels.
    slow, each_value = rates["conv_int"], rates["binary_int"]["dense values"]
    terms = ("results", "values", "dense values", "strided values")
    rates["other"] = {
        **dict.fromkeys(terms, each_value),
        **{term: slow[term] for term in ("flash", "stack")},
        "calls": rates["copy"]["calls"],
        "products": rates["recurrent_f32"]["products"],
    }
    return rates


def runner_rates(layers: Layers, cpu: Cpu) -> Rates:
    """What whole firmware adds to its kernels, with and without loops, once theirs are known."""
    nothing = dict.fromkeys(("flash", "stack", "pieces", "checks"), 0.0)
    cpu.rates.update(firmware=nothing, loop=nothing)
    works, rests, totals, sizes, stacks, rates = [], [], [], [], [], {}
    for budget in (None, *["min"] * 8):
        plan = planner.compile(layers.chain(), target="c", cpu=cpu.name, budget=budget)
        found = run_on_board(plan, planner.seeded_feeds(plan)).measured
        memory, guess = plan.memory, estimate(plan.memory, cpu)
        flash, stack = found.flash_bytes - guess.flash_bytes, found.stack_bytes - guess.stack_bytes
        steps = zip(memory.graph.nodes, memory.steps, strict=True)
        loops = [(node.op, step) for node, step in steps if isinstance(node.op, Tiled)]
        if budget is None:
            rates["firmware"] = {"flash": max(flash, 0), "stack": stack}
        elif loops and guess.instructions:
            each = [loop_work(*loop, memory, cpu)[1] for loop in loops]
            works.append({term: sum(work[term] for work in each) for term in ("pieces", "checks")})
            rests.append(found.instructions - guess.instructions)
            totals.append(found.instructions)
            sizes.append((sum(len(op.body.nodes) for op, _ in loops), max(flash, 1)))
            stacks.append(stack)
    code = fitted([{"flash": 1, "flash for each step": n} for n, _ in sizes], [b for _, b in sizes])
    return rates | {"loop": nothing | fitted(works, rests, totals) | code | {"stack": max(stacks)}}


def save(columns: dict[str, Rates]) -> None:
    rows = sorted({(k, t) for rates in columns.values() for k, each in rates.items() for t in each})
    with RATES.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["kernel", "term", *columns])
        for kernel, term in rows:
            values = (rates.get(kernel, {}).get(term) for rates in columns.values())
            writer.writerow(
                [kernel, term, *("" if v is None else f"{_short(v):g}" for v in values)]
            )


def _short(value: float) -> float:
    return (
        round(value, 2 - math.floor(math.log10(abs(value))))
        if 0 < abs(value) < 100
        else round(value)
    )


def main() -> None:
    measured = {n: cpu for n, cpu in CPUS.items() if cpu.board and cpu.like in ("", n)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cpus", nargs="*", help=f"default: {', '.join(measured)}")
    chosen = parser.parse_args().cpus or list(measured)
    layers = Layers()
    nodes = [*layers.products(), *layers.others()]
    for name in chosen:
        print(name)
        cpu = measured[name]
        # The plans that are made from here on use the new rates.
        cpu.rates.clear()
        cpu.rates.update(kernel_rates(nodes, Emulator.find(cpu)))
        cpu.rates.update(runner_rates(Layers(), cpu))
        save({name: cpu.rates for name, cpu in measured.items()})


if __name__ == "__main__":
    main()
