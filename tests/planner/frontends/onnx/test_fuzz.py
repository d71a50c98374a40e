"""A damaged model is refused with a `PlannerError`, or gives a verified plan that runs."""

import contextlib
import random
from functools import cache

import numpy as np
from google.protobuf.descriptor import FieldDescriptor
from onnx import numpy_helper

import planner
from benchmarks.conformance import frozen, node_cases, shape_inputs
from planner.runtime.check.feeds import seeded_feeds
from tests.support.mutations import ROUNDS
from tests.support.random_graphs import random_model

INTEGERS = [-(2**63), -(2**31), -3, -2, -1, 0, 0, 1, 1, 2, 3, 4, 5, 7, 64, 2**20, 2**31, 2**63 - 1]
FLOATS = [0.0, -1.0, 0.5, 3.0, 1e-30, 1e30, float("inf"), float("nan")]
MOST_RUN_BYTES = 1 << 18


def fields_of(message):
    for field, value in message.ListFields():
        yield message, field, value
        if field.type == FieldDescriptor.TYPE_MESSAGE:
            for child in value if field.is_repeated else [value]:
                yield from fields_of(child)


def replacement(field, value, rng, fields):
    if field.type in (FieldDescriptor.TYPE_FLOAT, FieldDescriptor.TYPE_DOUBLE):
        return rng.choice(FLOATS)
    if field.name == "raw_data" and len(value) >= 8:
        number = rng.choice([np.int64(rng.choice(INTEGERS)), np.float32(rng.choice(FLOATS))])
        start = rng.randrange(len(value) // number.nbytes) * number.nbytes
        return value[:start] + number.tobytes() + value[start + number.nbytes :]
    if field.name in ("elem_type", "data_type"):
        return rng.randrange(30)
    if field.name == "op_type":
        return rng.choice(rng.choice(node_cases()).model.graph.node).op_type
    if isinstance(value, int):
        return rng.choice([*INTEGERS, value - 1, value + 1])
    texts = [v for _, f, v in fields if f.type == field.type and not f.is_repeated]
    return rng.choice([value[:0], value[:-1], *texts])


def mutate(model, rng):
    fields = list(fields_of(model))
    message, field, value = rng.choice(fields)
    is_message = field.type == FieldDescriptor.TYPE_MESSAGE
    # Protobuf itself refuses a number that its field can't hold.
    with contextlib.suppress(ValueError):
        if field.is_repeated:
            index, roll = rng.randrange(len(value)), rng.random()
            if roll < 0.2 or (is_message and roll < 0.6):
                del value[index]
            elif roll < 0.3 or is_message:
                value.append(value[index])
            else:
                value[index] = replacement(field, value[index], rng, fields)
        elif is_message:
            message.ClearField(field.name)
        else:
            setattr(message, field.name, replacement(field, value, rng, fields))


@cache
def cases_by_operator():
    """So that each operator is as likely as any other, however many cases it has."""
    found = {}
    for case in node_cases():
        found.setdefault(case.model.graph.node[-1].op_type, []).append(case)
    return list(found.values())


def sound_model(rng):
    if rng.random() < 0.15:
        model = random_model(rng.randrange(50))[0]
        # Large enough to be cut out of the file before it is parsed.
        model.graph.initializer.append(numpy_helper.from_array(np.ones(1100, np.float32), "large"))
        return model
    case = rng.choice(rng.choice(cases_by_operator()))
    lucky = {each.name for each in case.model.graph.input if rng.random() < 0.3}
    model, _ = frozen(case, shape_inputs(case.model.graph) | lucky)
    # The importer ignores these types, so damage to them would be wasted.
    for output in model.graph.output:
        output.ClearField("type")
    return model


def damaged(seed):
    rng = random.Random(seed)
    model = sound_model(rng)
    if rng.random() < 0.85:
        for _ in range(rng.choice([1, 1, 1, 2, 3])):
            mutate(model, rng)
        return model.SerializeToString()
    data = bytearray(model.SerializeToString())
    for _ in range(rng.choice([1, 2, 8])):
        data[rng.randrange(len(data))] = rng.randrange(256)
    return bytes(data)


def is_planned(path):
    try:
        plan = planner.compile(path)
    except planner.PlannerError:
        return False
    if plan.arena_bytes + plan.weight_bytes < MOST_RUN_BYTES:
        with contextlib.suppress(planner.PlannerError):
            planner.Runtime(plan).run(seeded_feeds(plan))
    return True


def test_fuzzed_models_are_refused_or_planned(tmp_path):
    planned, count = 0, 600 * ROUNDS
    for seed in range(count):
        path = tmp_path / f"{seed}.onnx"
        path.write_bytes(damaged(seed))
        try:
            planned += is_planned(path)
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
        path.unlink()
    assert count // 10 < planned < count * 9 // 10
