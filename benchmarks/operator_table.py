"""Run ONNX's conformance cases, and write docs/operators.md from what passes."""

import textwrap
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import onnx

from benchmarks.conformance import node_cases, outcomes
from planner.formats.files import write_atomically
from planner.frontends.onnx.registry import built_in_converters

PAGE = Path(__file__).resolve().parents[1] / "docs" / "operators.md"

# Uses of a supported operator that are refused.
LIMITS = {
    "AveragePool": "not dilations, `ceil_mode` past the padding and `count_include_pad` together",
    "Cast": "to `float8e8m0`, only `round_mode` up; no 6-bit floats",
    "DFT": "up to 256 points, or 2048 with no prime factor above 11",
    "Dropout": "not in training mode",
    "GRU": "no Affine, ScaledTanh or ThresholdedRelu activation",
    "Identity": "a model's inputs and outputs are tensors",
    "If": "results are tensors",
    "LSTM": "as GRU",
    "Loop": "shapes can't depend on the iteration, as they do in all these cases",
    "OptionalGetElement": "a model's inputs are tensors",
    "OptionalHasElement": "a model's inputs are tensors",
    "RNN": "as GRU",
    "RoiAlign": "`avg` mode",
    "STFT": "frame lengths as for DFT",
    "Scan": "from opset 9",
    "ScatterElements": "no `mean` reduction",
    "ScatterND": "no `mean` reduction",
    "SequenceInsert": "a model's inputs and outputs are tensors",
    "SplitToSequence": "a model's outputs are tensors",
    "Unique": "numbers, not rows or strings",
}

_TEXT = """\
# ONNX operators

`python -m benchmarks.operator_table` generates this page. [onnx.md](onnx.md) describes the import.

With onnx {version}, **{passed:,} of its {total:,} node cases pass** on the `numpy` target. Every
other case is refused with a `PlannerError`. The inputs that decide a shape are frozen to constants,
the arena starts full of 0xFF, and the tolerances are the cases' own.

## Supported

*Inlined* means that the function body in ONNX's schema takes the node's place.

| operator | how | cases that pass | limits |
|-|-|-|-|
{rows}

## ONNX Runtime's domain

These operators of `com.microsoft` are supported:

{contrib}

## Not supported

{unsupported}

A node of any domain but ONNX's default can be a [custom operator](custom-operators.md).
"""


def page(passed: set[str]) -> str:
    results: defaultdict[tuple[str, str], list[bool]] = defaultdict(list)
    for case in node_cases():
        node = case.model.graph.node[-1]
        results[node.domain, node.op_type].append(case.name in passed)
    converted = set(built_in_converters())
    supported = converted | {key for key, each in results.items() if any(each)}
    rows = []
    for key in sorted(key for key in supported if key[0] != "com.microsoft"):
        how = "converted" if key in converted else "inlined"
        cases = f"{sum(results[key])} of {len(results[key])}" if results[key] else "none exist"
        rows.append(f"| {_name(key)} | {how} | {cases} | {LIMITS.get(key[1], '')} |")
    known = {(each.domain, each.name) for each in onnx.defs.get_all_schemas()}
    return _TEXT.format(
        version=onnx.__version__,
        passed=len(passed),
        total=len(node_cases()),
        rows="\n".join(rows),
        contrib=_listed(name for domain, name in sorted(converted) if domain == "com.microsoft"),
        unsupported=_listed(map(_name, sorted(known - supported))),
    )


def _name(key: tuple[str, str]) -> str:
    return ".".join(filter(None, key))


def _listed(names: Iterable[str]) -> str:
    return textwrap.fill(", ".join(names) + ".", 100)


def main() -> None:
    passed, faults = outcomes(node_cases())
    if faults:
        raise SystemExit("\n".join(f"{name}: {error}" for name, error in faults.items()))
    write_atomically(PAGE, page(passed))
    print(f"{len(passed):,} of {len(node_cases()):,} cases pass, and the rest are refused")


if __name__ == "__main__":
    main()
