"""The real TensorFlow Lite Micro interpreter, as the oracle for .tflite files."""

import re
from pathlib import Path

import numpy as np

import planner
from planner.cli.summary import summary_json
from planner.formats.tflite.file import TfliteFile, tensor_type, type_name
from planner.formats.tflite.flatbuffer import Table, encode
from planner.frontends.tflite import read_tflite
from planner.targets.numpy.evaluate import evaluate
from tests.support.needs import need_data, need_module
from tests.support.tflm_builder import operator_code

TWELVE = (
    "kws",
    "vww",
    "resnet",
    "sww",
    "resnet_f32",
    "person_detect",
    "micro_speech",
    "mbv2_torch224",
    "mcunet_vww",
    "mcunet_det",
    "mcunetv2_large",
    "magic_wand_f32",
)
SMALL_OR_STATEFUL = (
    "ad",
    "hello_world",
    "dtln",
    "mnist_lstm",
    "svdf_kw",
    "mww_okay_nabu",
    "rnnoise",
)
MODELS = TWELVE + SMALL_OR_STATEFUL
SEVEN = ("kws", "vww", "resnet", "sww", "person_detect", "mcunet_vww", "ad")
"""The int8 models whose instructions are counted."""

_PLAN = "OfflineMemoryAllocation"


def model_path(name):
    return need_data(f"tflite/{name}.tflite")


def case_path(name):
    return need_data(f"cases/{name}.tflite")


def model_bytes(source):
    """`source` is the bytes of a model, a path, or one of `MODELS`."""
    if isinstance(source, str):
        source = model_path(source)
    return source.read_bytes() if isinstance(source, Path) else bytes(source)


def open_file(source):
    return TfliteFile(memoryview(model_bytes(source)))


def import_model(source):
    return read_tflite(memoryview(model_bytes(source)), "model.tflite", {}, evaluate)


def random_inputs(source, runs=1, seed=0):
    """For each run, a list of arrays: integers of their whole range, and normal floats."""
    subgraph, random = open_file(source).subgraphs[0], np.random.default_rng(seed)
    types = [tensor_type(subgraph.tensors[index]) for index in subgraph.inputs]
    return [[_random(random, each.dtype.numpy, each.shape) for each in types] for _ in range(runs)]


def _random(random, dtype, shape):
    if dtype.kind in "iu":
        return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, True)
    values = random.standard_normal(shape)
    return np.asarray(values > 0 if dtype.kind == "b" else values, dtype)


def _interpreter(file, arena_bytes=None, **options):
    runtime = need_module("tflite_micro.python.tflite_micro.runtime")
    arena_bytes = arena_bytes or (1 << 20) + _all_tensor_bytes(file) // 4 * 16
    return runtime.Interpreter.from_bytes(bytes(file.data), arena_size=arena_bytes, **options)


def run_tflm(source, runs, arena_bytes=None, **options):
    """The outputs of consecutive runs of one interpreter. `runs` is as from `random_inputs`."""
    file = open_file(source)
    interpreter = _interpreter(file, arena_bytes, **options)
    results = []
    for inputs in runs:
        for position, value in enumerate(inputs):
            interpreter.set_input(value, position)
        interpreter.invoke()
        outputs = range(len(file.subgraphs[0].outputs))
        results.append([np.asarray(interpreter.get_output(position)) for position in outputs])
    return results


def trace_tflm(source, runs):
    """For each run, every result of the main subgraph's operators, by its index in the file.

    That index is the `origin` of our tensor. An offline plan in the file stays in force.
    """
    file = open_file(source)
    data, tapped = _with_taps(file)
    first = len(file.subgraphs[0].outputs)
    return [dict(zip(tapped, each[first:], strict=True)) for each in run_tflm(data, runs)]


def _all_tensor_bytes(file):
    return sum(tensor_type(each).nbytes + 16 for sub in file.subgraphs for each in sub.tensors)


def _with_taps(file):
    """After each operator, a RESHAPE copies each result to a new output above the plan."""
    model, main = file.model, file.subgraphs[0]
    tensors, operators, tapped = list(main.tensors), [], []
    for operator in main.operators:
        operators.append(operator)
        for index in operator.outputs:
            if type_name(tensors[index]) != "RESOURCE" and tensor_type(tensors[index]).nbytes:
                ends = {"inputs": (index,), "outputs": (len(tensors),)}
                operators.append(Table("Operator", opcode_index=len(model.operator_codes), **ends))
                tensors.append(tensors[index].changed(name=b"tap", buffer=len(model.buffers)))
                tapped.append(index)
    outputs = (*main.outputs, *range(len(main.tensors), len(tensors)))
    changed = main.changed(tensors=tensors, operators=operators, outputs=outputs)
    buffers = [*model.buffers, Table("Buffer")]
    for entry in model.metadata:
        if entry.name.decode() == _PLAN:
            buffers[entry.buffer] = _plan_with_taps(file, tensors[len(main.tensors) :])
    model = model.changed(
        subgraphs=(changed, *file.subgraphs[1:]),
        operator_codes=(*model.operator_codes, operator_code("RESHAPE")),
        buffers=buffers,
    )
    return encode(model), tapped


def _plan_with_taps(file, taps):
    version, subgraphs, count, *offsets = np.frombuffer(file.metadata[_PLAN], "<i4").tolist()
    top, added = _all_tensor_bytes(file) // 16 * 16 + max(*offsets, 0), []
    for tap in taps:
        added.append(top)
        top += -(-tensor_type(tap).nbytes // 16) * 16
    main = len(file.subgraphs[0].tensors)
    words = [version, subgraphs, count + len(taps), *offsets[:main], *added, *offsets[main:]]
    return Table("Buffer", data=np.array(words, "<i4").view(np.uint8))


def compile_bytes(data, folder, **options):
    path = folder / "model.tflite"
    path.write_bytes(model_bytes(data))
    return planner.compile(path, **options)


def export_bytes(source, folder, target="tflm", **options):
    """The exported file, and what `planner.export` reported."""
    plan = compile_bytes(source, folder, target=target, **options)
    done = planner.export(plan, folder / "planned.tflite", measure=False)
    return done.files[0].read_bytes(), done


def promised_bytes(plan):
    """The smallest arena, as `compile --json` gives it."""
    return summary_json(plan, 0)["smallest_arena_bytes"]


def assert_identical(found, expected):
    """Two results of `run_tflm` or `trace_tflm` have the very same bytes."""
    for run, (mine, theirs) in enumerate(zip(found, expected, strict=True)):
        assert len(mine) == len(theirs)
        for key in theirs if isinstance(theirs, dict) else range(len(theirs)):
            assert mine[key].tobytes() == theirs[key].tobytes(), f"tensor {key} in run {run}"


def reported_sizes(source, capfd):
    """The head and the tail, as TFLM prints them. `capfd` is pytest's fixture."""
    _interpreter(open_file(source)).print_allocations()
    sizes = re.findall(r"Arena allocation (?:head|tail) (\d+)", capfd.readouterr().err)
    return tuple(map(int, sizes[-2:]))


def kept_channels(tensor, value):
    """Of a value in the file's own shape, what is left once constant channels are removed."""
    for axis, indices in tensor.itself.picks:
        value = value.take(indices, axis)
    return value
