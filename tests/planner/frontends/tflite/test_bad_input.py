import struct
import tracemalloc
from contextlib import suppress

import numpy as np
import pytest

import planner
from planner.formats.tflite.flatbuffer import Table, encode
from tests.support import litert_cases
from tests.support.mutations import ROUNDS
from tests.support.tflm import export_bytes, import_model, open_file
from tests.support.tflm_builder import TfliteBuilder, options
from tests.support.tflm_cases import CASES, case_model
from tests.support.tflm_models import CONTROL_FLOW, branches, small_network

AWKWARD = (0, 1, -1, 2, 3, -2, 7, 255, 1 << 16, (1 << 31) - 1, -(1 << 31))


def changed(data, collection, index, **fields):
    """The model with one tensor or operator of its main subgraph changed."""
    file = open_file(data)
    tables = list(getattr(file.subgraphs[0], collection))
    tables[index] = tables[index].changed(**fields)
    main = file.subgraphs[0].changed(**{collection: tables})
    return encode(file.model.changed(subgraphs=[main, *file.subgraphs[1:]]))


def test_every_truncation_is_refused():
    data = case_model("add-int8")
    for length in range(len(data.rstrip(b"\0"))):
        with pytest.raises(planner.InputError, match=r"model\.tflite is not a valid TFLite model"):
            import_model(data[:length])


@pytest.mark.parametrize(
    ("collection", "index", "fields", "message"),
    [
        ("operators", 0, {"inputs": (0, 99, 2)}, "operator 0 of subgraph 0 refers to tensor 99"),
        ("operators", 0, {"outputs": (-1,)}, "refers to tensor -1"),
        ("operators", 0, {"opcode_index": 4}, "refers to operator code 4"),
        ("operators", 0, {"inputs": (0,)}, "lacks operand 1"),
        ("operators", 0, {"inputs": (3, 1, 2)}, "t3 is read before anything writes it"),
        ("operators", 0, {"outputs": (0,)}, "t0 is written twice"),
        ("operators", 0, {"builtin_options": options("Conv2DOptions")}, "positive sizes, strides"),
        ("tensors", 1, {"buffer": 50}, "tensor 1 of subgraph 0 refers to buffer 50"),
        ("tensors", 2, {"shape": (7, 9)}, "takes 252 bytes, but its buffer has 28"),
        ("tensors", 0, {"shape": (1, -6, 8, 4)}, "negative dimension"),
        ("tensors", 0, {"shape": (1 << 30,) * 4}, "past the limit"),
        ("tensors", 3, {"shape": (1, 9, 4, 7)}, r"gives int8\[1,3,4,7\], but t3 is"),
        ("tensors", 1, {"shape": (5, 3, 3, 4)}, "7 scales don't match axis 0"),
        ("tensors", 0, {"type": 5}, "of string, which has no fixed size"),
    ],
)
def test_a_fault_is_named(collection, index, fields, message):
    with pytest.raises(planner.InputError, match=message):
        import_model(changed(case_model("conv-int8"), collection, index, **fields))


def test_a_subgraph_that_calls_itself_is_refused():
    given = options("IfOptions", then_subgraph_index=0, else_subgraph_index=1)
    with pytest.raises(planner.LimitError, match="nesting of subgraphs"):
        import_model(changed(branches(), "operators", 1, builtin_options=given))


def test_calls_that_multiply_are_refused():
    model = TfliteBuilder()
    graphs = [model, *(model.subgraph() for _ in range(30))]
    for graph in graphs[:-1]:
        callee = graph.number + 1
        given = options("IfOptions", then_subgraph_index=callee, else_subgraph_index=callee)
        graph.op("IF", [graph.constant([True])], [], given)
    with pytest.raises(planner.LimitError, match="all calls of subgraphs"):
        import_model(model.build([]))


def test_a_huge_variable_takes_no_memory_to_import():
    model = TfliteBuilder()
    data = model.build([model.op("NEG", [model.variable((1 << 30,))], [model.tensor((1 << 30,))])])
    tracemalloc.start()
    graph = import_model(data).graph
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert graph.states[0].current.type.nbytes == 1 << 32
    assert peak < 4 << 20


@pytest.mark.parametrize("words", [[], [1, 1, 3, 0, 0, 0], [1, 1, 4, 0], [1, 1, 4, 0, -1, -1, -7]])
def test_a_broken_offline_plan_is_refused(words, tmp_path):
    model = open_file(case_model("conv-int8")).model
    plan = Table("Buffer", data=np.array(words, "<i4").view(np.uint8))
    entry = Table("Metadata", name=b"OfflineMemoryAllocation", buffer=len(model.buffers))
    data = encode(model.changed(buffers=[*model.buffers, plan], metadata=[entry]))
    with pytest.raises(planner.InputError, match="doesn't give each tensor an offset"):
        export_bytes(data, tmp_path)


def mutated(data, random):
    data = bytearray(data)
    for _ in range(random.integers(1, 3)):
        if random.random() < 0.3:
            data[random.integers(len(data))] = random.integers(256)
        else:
            position = 4 * random.integers(2, len(data) // 4)
            struct.pack_into("<i", data, position, random.choice(AWKWARD))
    return bytes(data)


@pytest.mark.parametrize("seed", range(4))
def test_a_fuzzed_model_is_exported_or_refused(seed, tmp_path):
    random = np.random.default_rng(seed)
    models = [*map(case_model, CASES[seed::4]), *(build() for build in CONTROL_FLOW.values())]
    models.append(export_bytes(small_network(), tmp_path, "tflm-reference")[0])
    exported = 0
    for round_ in range(200 * ROUNDS):
        data = mutated(models[round_ % len(models)], random)
        with suppress(planner.PlannerError):
            import_model(data)
            result, _ = export_bytes(data, tmp_path, ("tflm", "tflm-reference")[seed % 2])
            exported += bool(open_file(result).subgraphs)
    assert exported > 10 * ROUNDS


def test_a_fuzzed_model_with_inferred_shapes_is_imported_or_refused():
    random, imported = np.random.default_rng(0), 0
    for data, _ in map(litert_cases.build, litert_cases.CASES.values()):
        for _ in range(10 * ROUNDS):
            with suppress(planner.PlannerError):
                imported += bool(import_model(mutated(data, random)))
    assert imported > 50 * ROUNDS
