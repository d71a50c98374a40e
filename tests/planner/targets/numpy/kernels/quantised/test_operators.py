"""Every operator against the real TensorFlow Lite Micro, on seeded random models."""

import pytest

from planner.formats.tflite.flatbuffer import encode
from planner.formats.tflite.schema import enum_values
from tests.support.kernel_runs import WAYS, assert_matches, run_nodes
from tests.support.quantised_cases import CASES, Case, build_case
from tests.support.tflm import assert_identical, import_model, open_file, random_inputs, run_tflm
from tests.support.tflm_builder import options

SEEDS = 18


@pytest.mark.parametrize(("name", "dtype"), CASES)
def test_results_are_those_of_tflm(name, dtype):
    for seed in range(SEEDS):
        data, way = build_case(name, dtype, seed), WAYS[seed % len(WAYS)]
        graph = import_model(data).graph
        runs = random_inputs(data, 3 if graph.states else 1, seed)
        for found, expected in zip(
            run_nodes(graph, runs, way, seed), run_tflm(data, runs), strict=True
        ):
            assert_matches(found[0], expected[0], f"seed {seed}, {way}")


@pytest.mark.parametrize("flags", [{}, {"align_corners": True}, {"half_pixel_centers": True}])
def test_a_float_resize_picks_the_pixels_that_tflm_does(flags):
    """Its positions are rounded in single precision, which shows at only a few sizes."""
    for old in range(2, 31):
        case, chosen = Case("float32", 0), options("ResizeNearestNeighborOptions", **flags)
        x, results = case.input((1, old, 1, 1)), []
        for new in range(1, 48):
            operands, y = [x, case.constant([new, 1])], case.tensor((1, new, 1, 1))
            results.append(case.op("RESIZE_NEAREST_NEIGHBOR", operands, [y], chosen))
        data = case.build(results)
        runs = random_inputs(data)
        assert_identical(run_nodes(import_model(data).graph, runs, "roomy"), run_tflm(data, runs))


def test_a_row_is_normalised_as_in_tflm():
    for seed in range(SEEDS):
        case = Case("int8", seed)
        shape = (*case.shape(2, 4), case.pick(1, 2, 7, 128, 700))
        x, y = case.input(shape, **case.numbers()), case.tensor(shape, "int8", 2**-7)
        data = case.build([case.op("L2_NORMALIZATION", [x], [y], options("L2NormOptions"))])
        runs = random_inputs(data, 2, seed)
        found = run_nodes(import_model(data).graph, runs, WAYS[seed % len(WAYS)], seed)
        assert_identical(found, run_tflm(data, runs))


def test_a_16_bit_bilinear_resize_blends_as_an_8_bit_one():
    """TFLM has only the latter."""
    for seed in range(6):
        data = build_case("RESIZE_BILINEAR", "int8", seed)
        model, runs = open_file(data).model, random_inputs(data)
        main, int16 = model.subgraphs[0], enum_values("TensorType")["INT16"]
        tensors = [t.changed(type=int16) if t.quantization else t for t in main.tensors]
        wide = import_model(encode(model.changed(subgraphs=[main.changed(tensors=tensors)])))
        found = run_nodes(wide.graph, [[runs[0][0].astype("int16")]], "roomy")
        assert_matches(found[0][0], run_tflm(data, runs)[0][0].astype("int16"))


def _large_sub(case):
    a, b = (case.input((300, 300), "int16", scale) for scale in (0.000314159, 0.000471405))
    return case.op("SUB", [a, b], [case.tensor((300, 300), "int16", 0.000707107)])


def _large_fully_connected(case):
    x, w = (
        case.input((300, 3), "int16", 0.000314159),
        case.constant(_noise(case, 300, 3), scale=0.00693147),
    )
    y = case.tensor((300, 300), "int16", 0.000471405)
    chosen = options("FullyConnectedOptions")
    return case.op("FULLY_CONNECTED", [x, w, case.bias(300, x, w, "int32")], [y], chosen)


def _large_svdf(case):
    x, state = (
        case.input((900, 8), "int8", 0.0314159),
        case.variable((900, 900), "int16", 0.000471405),
    )
    feature = case.constant(_noise(case, 900, 8), scale=0.00693147)
    time = case.constant(_noise(case, 900, 1).astype("int16"), scale=0.0130103)
    operands = [x, feature, time, case.bias(900, state, time, "int32"), state]
    y = case.tensor((900, 900), "int8", 0.0223607)
    return case.op("SVDF", operands, [y], options("SVDFOptions", rank=1))


def _noise(case, *shape):
    return case.random.integers(-128, 128, shape).astype("int8")


@pytest.mark.parametrize("build", [_large_sub, _large_fully_connected, _large_svdf])
def test_multipliers_are_derived_in_double_precision(build):
    """Single precision would change only a rare result, which small models never show."""
    case = Case("int16", 0)
    data = case.build([build(case)])
    runs = random_inputs(data)
    found = run_nodes(import_model(data).graph, runs, "roomy")
    assert_matches(found[0][0], run_tflm(data, runs)[0][0])
