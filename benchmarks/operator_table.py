"""Run ONNX's conformance cases, and write docs/operators.md from what passes."""

import textwrap
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import onnx

from benchmarks.conformance import node_cases, outcomes, outcomes_in_c
from planner.formats.files import write_atomically
from planner.frontends.onnx.registry import RUNTIME_DOMAIN, built_in_converters
from planner.frontends.tflite.operators import CONVERTED

PAGE = Path(__file__).resolve().parents[1] / "docs" / "operators.md"
TFLITE_OPERATORS = CONVERTED | {"IF", "WHILE"}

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

# Cases that C computes well, but that hold float32's rounding errors as their expected values.
INEXACT_IN_C = {"test_dft_inverse", "test_dft_inverse_opset19"}

# TFLite's operators, where their names aren't just ONNX's in another case.
_IN_TFLITE = """
    And:LOGICAL_AND AveragePool:AVERAGE_POOL_2D BitShift:RIGHT_SHIFT Concat:CONCATENATION
    Clip:RELU6,RELU_0_TO_1,RELU_N1_TO_1 ConstantOfShape:FILL Conv:CONV_2D,DEPTHWISE_CONV_2D,CONV_3D
    ConvTranspose:TRANSPOSE_CONV,CONV_3D_TRANSPOSE DFT:RFFT2D DequantizeLinear:DEQUANTIZE
    Expand:BROADCAST_TO Gemm:FULLY_CONNECTED GreaterOrEqual:GREATER_EQUAL If:IF Loop:WHILE
    LRN:LOCAL_RESPONSE_NORMALIZATION LSTM:UNIDIRECTIONAL_SEQUENCE_LSTM LessOrEqual:LESS_EQUAL
    LpNormalization:L2_NORMALIZATION LpPool:L2_POOL_2D MatMul:BATCH_MATMUL Max:MAXIMUM
    MaxPool:MAX_POOL_2D Mean: Min:MINIMUM Mod:FLOOR_MOD Not:LOGICAL_NOT Or:LOGICAL_OR
    Pad:PAD,PADV2,MIRROR_PAD QLinearConv:CONV_2D QLinearMatMul:BATCH_MATMUL QuantizeLinear:QUANTIZE
    ReduceMean:MEAN ReduceSum:SUM Resize:RESIZE_BILINEAR,RESIZE_NEAREST_NEIGHBOR Sigmoid:LOGISTIC
    Slice:SLICE,STRIDED_SLICE Split:SPLIT,SPLIT_V Sum:ADD_N TensorScatter:DYNAMIC_UPDATE_SLICE
    TopK:TOPK_V2 Unsqueeze:EXPAND_DIMS Where:SELECT,SELECT_V2
"""

_TEXT = """\
# Operators

`python -m benchmarks.operator_table` generates this page. [onnx.md](onnx.md) and
[tflite.md](tflite.md) describe the imports.

With onnx {version}, **{passed:,} of its {total:,} node cases pass** on the `numpy` target, and
**{in_c:,} in C**. Every other case is refused with a `PlannerError`, but for two of the inverse DFT
in C: they expect rounding errors of 2e-7 where C gives 0. The inputs that decide a shape are frozen
to constants, and the tolerances are the cases' own.

C has no kernels for strings, uint64, activations narrower than a byte, or 8-bit floats. It takes
float64 only in element-wise operators, and no result whose size depends on the data.

## Supported

The columns for numpy and C count the cases that pass. *Inlined* means that the function body in
ONNX's schema takes the node's place. The TFLite column names the operators that do the same work
and are imported too.

| ONNX | numpy | C | TFLite | notes |
|-|-|-|-|-|
{rows}

## ONNX Runtime's domain

These operators of `com.microsoft` are supported:

{contrib}

## TFLite's other operators

These are supported too:

{tflite}

## Not supported

{unsupported}

A node of any domain but ONNX's default can be a [custom operator](custom-operators.md).
"""


def page(passed: set[str], in_c: set[str]) -> str:
    cases: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    for case in node_cases():
        node = case.model.graph.node[-1]
        cases[node.domain, node.op_type].add(case.name)
    converted = set(built_in_converters())
    supported = converted | {key for key, each in cases.items() if each & passed}
    builtins = {key: _in_tflite(key[1]) for key in sorted(supported) if key[0] != RUNTIME_DOMAIN}
    rows = []
    for key, alike in builtins.items():
        own = cases[key]
        counts = (
            f"{len(own & each)} of {len(own)}" if own else "no cases" for each in (passed, in_c)
        )
        notes = filter(None, ["inlined" * (key not in converted), LIMITS.get(key[1])])
        rows.append(f"| {' | '.join([_name(key), *counts, ', '.join(alike), '; '.join(notes)])} |")
    known = {(each.domain, each.name) for each in onnx.defs.get_all_schemas()}
    return _TEXT.format(
        version=onnx.__version__,
        passed=len(passed),
        in_c=len(in_c),
        total=len(node_cases()),
        rows="\n".join(rows),
        contrib=_listed(name for domain, name in sorted(converted) if domain == RUNTIME_DOMAIN),
        tflite=_listed(sorted(TFLITE_OPERATORS.difference(*builtins.values()))),
        unsupported=_listed(map(_name, sorted(known - supported))),
    )


def _in_tflite(name: str) -> list[str]:
    renamed = dict(each.split(":") for each in _IN_TFLITE.split())
    if name in renamed:
        return [each for each in renamed[name].split(",") if each]
    return [each for each in TFLITE_OPERATORS if each.replace("_", "") == name.upper()]


def _name(key: tuple[str, str]) -> str:
    return ".".join(filter(None, key))


def _listed(names: Iterable[str]) -> str:
    return textwrap.fill(", ".join(names) + ".", 100)


def main() -> None:
    (passed, faults), (in_c, c_faults) = outcomes(node_cases()), outcomes_in_c(node_cases())
    faults |= {f"{name} in C": c_faults[name] for name in c_faults.keys() - INEXACT_IN_C}
    if faults:
        raise SystemExit("\n".join(f"{name}: {error}" for name, error in faults.items()))
    write_atomically(PAGE, page(passed, in_c))
    print(f"Of {len(node_cases()):,} cases, {len(passed):,} pass on numpy and {len(in_c):,} in C")


if __name__ == "__main__":
    main()
