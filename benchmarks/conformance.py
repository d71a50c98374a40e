"""ONNX's own conformance cases for single nodes, made ready for a planner."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import numpy_helper

import planner
from ir.errors import UnsupportedError
from ir.graph import Graph
from ir.rewrite import replace_tensors
from planner.targets.numpy.scratch import fresh_scratch

# By operator, the inputs that decide a shape. A plan needs them as constants.
_SHAPE_INPUTS = {
    **dict.fromkeys(["BlackmanWindow", "HammingWindow", "HannWindow", "ConstantOfShape"], (0,)),
    **dict.fromkeys(["AffineGrid", "CenterCropPad", "CumProd", "CumSum", "Expand"], (1,)),
    **dict.fromkeys(["OneHot", "Reshape", "Split", "SplitToSequence", "Squeeze", "Tile"], (1,)),
    **dict.fromkeys(["TopK", "Unpack", "Unsqueeze", "Upsample"], (1,)),
    **dict.fromkeys(["Col2Im", "DFT", "Dropout"], (1, 2)),
    **dict.fromkeys(["MaxUnpool", "NonMaxSuppression"], (2,)),
    **dict.fromkeys(["Pad", "STFT"], (1, 3)),
    "Loop": (0,),
    "MelWeightMatrix": (0, 1, 2, 3, 4),
    "Range": (0, 1, 2),
    "Resize": (1, 2, 3),
    "Slice": (1, 2, 3, 4),
}

_FOR_C: dict[str, Any] = {"target": "c", "without": ["reorder"]}
_CASES_A_BUILD = 250


class Case(NamedTuple):
    name: str
    model: onnx.ModelProto
    inputs: list[Any]
    outputs: list[Any]
    rtol: float
    atol: float


@cache
def node_cases() -> list[Case]:
    from onnx.backend.test.loader import load_model_tests

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        loaded = load_model_tests(kind="node")
    return [
        Case(each.name, each.model, *each.data_sets[0], each.rtol, each.atol)
        for each in loaded
        if "_expanded" not in each.name
    ]


def as_array(value: Any) -> Any:
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return value if isinstance(value, list) or value is None else np.asarray(value)


def shape_inputs(graph: onnx.GraphProto) -> set[str]:
    names = set()
    for node in graph.node:
        places = (1,) if node.op_type.startswith("Reduce") else _SHAPE_INPUTS.get(node.op_type, ())
        names.update(node.input[place] for place in places if place < len(node.input))
    return names


def frozen(case: Case, names: set[str]) -> tuple[onnx.ModelProto, dict[str, Any]]:
    """The model with these inputs as constants, and the feeds for the others."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    feeds = {}
    for declared, value in zip(case.model.graph.input, map(as_array, case.inputs), strict=True):
        if declared.name in names and isinstance(value, np.ndarray):
            model.graph.initializer.append(numpy_helper.from_array(value, declared.name))
        else:
            feeds[declared.name] = value
    return model, feeds


def run_case(case: Case, names: set[str]) -> None:
    """Compile, run in a dirty arena and compare. A refusal is a `PlannerError`."""
    model, feeds = frozen(case, names)
    plan = planner.compile(model, dims=_open_dims(model, feeds))
    arena = fresh_scratch(plan.arena_bytes)
    arena.fill(0xFF)
    outputs = planner.Runtime(plan, arena=arena).run(feeds)
    for declared, expected in zip(model.graph.output, case.outputs, strict=True):
        assert_close(outputs[declared.name], as_array(expected), case.rtol, case.atol)


def outcomes(
    cases: Iterable[Case], frozen_inputs: Callable[[onnx.GraphProto], set[str]] = shape_inputs
) -> tuple[set[str], dict[str, str]]:
    """The names of those that pass, and the errors of those that are neither right nor refused."""
    passed, faults = set(), {}
    for case in cases:
        try:
            run_case(case, frozen_inputs(case.model.graph))
            passed.add(case.name)
        except UnsupportedError:
            pass
        except Exception as error:
            faults[case.name] = repr(error)[:300]
    return passed, faults


def outcomes_in_c(cases: Iterable[Case]) -> tuple[set[str], dict[str, str]]:
    """As `outcomes`. The cases run side by side, since each build takes seconds."""
    taken = []
    for case in cases:
        model, feeds = frozen(case, shape_inputs(case.model.graph))
        with suppress(UnsupportedError):
            plan = planner.compile(model, dims=_open_dims(model, feeds), **_FOR_C)
            taken.append((case, plan.model.graph, feeds))
    passed, faults = set(), {}
    for start in range(0, len(taken), _CASES_A_BUILD):
        batch = taken[start : start + _CASES_A_BUILD]
        whole = _side_by_side({case.name: graph for case, graph, _ in batch})
        fed = {f"{case.name}/{name}": x for case, _, feeds in batch for name, x in feeds.items()}
        outputs = planner.Runtime(planner.compile(whole, **_FOR_C)).run(fed)
        for case, _, _ in batch:
            try:
                for declared, expected in zip(case.model.graph.output, case.outputs, strict=True):
                    found = outputs[f"{case.name}/{declared.name}"]
                    assert_close(found, as_array(expected), case.rtol, case.atol)
                passed.add(case.name)
            except AssertionError as error:
                faults[case.name] = repr(error)[:300]
    return passed, faults


def _side_by_side(graphs: Mapping[str, Graph]) -> Graph:
    parts = [
        replace_tensors(graph, {t: replace(t, name=f"{prefix}/{t.name}") for t in graph.mentions()})
        for prefix, graph in graphs.items()
    ]
    fields = ("inputs", "nodes", "outputs")
    return Graph(*(tuple(x for part in parts for x in getattr(part, name)) for name in fields))


def _open_dims(model: onnx.ModelProto, feeds: dict[str, Any]) -> dict[str, int]:
    dims = {}
    for declared in model.graph.input:
        if isinstance(feed := feeds.get(declared.name), np.ndarray):
            for axis, dim in enumerate(declared.type.tensor_type.shape.dim):
                if not dim.HasField("dim_value"):
                    dims[dim.dim_param or f"{declared.name}_dim{axis}"] = feed.shape[axis]
    return dims


def assert_close(actual: Any, expected: Any, rtol: float, atol: float) -> None:
    assert actual.shape == expected.shape
    if expected.dtype.kind in "OUS":
        assert actual.tolist() == expected.tolist()
        return
    assert actual.dtype == expected.dtype
    if "float" not in expected.dtype.name and expected.dtype.kind != "c":
        np.testing.assert_array_equal(actual, expected)
        return
    if expected.dtype.name == "bfloat16":
        # As in ONNX's own runner: two steps of bfloat16.
        rtol = max(rtol, 2**-6)
    wide = complex if expected.dtype.kind == "c" else float
    np.testing.assert_allclose(actual.astype(wide), expected.astype(wide), rtol, atol)
