"""Whole models in a planned arena, against the real TensorFlow Lite Micro."""

import dataclasses
import functools

import numpy as np
import pytest

import planner
from benchmarks.heap import call_counted, heap_growth
from ir.ops.delay import Delay
from ir.ops.movement import Pad
from ir.ops.spatial import Conv
from ir.ops.views import Identity, Slice
from planner.targets.numpy.scratch import fresh_scratch
from tests.support.kernel_runs import assert_matches
from tests.support.needs import need_program
from tests.support.tflm import (
    MODELS,
    SMALL_OR_STATEFUL,
    import_model,
    kept_channels,
    model_path,
    random_inputs,
    trace_tflm,
)


class _Watched(planner.Runtime):
    """Copies each result as its step ends. Keeping them in the plan would undo its sharing."""

    def __init__(self, plan):
        self.seen = {}
        arena = fresh_scratch(plan.arena_bytes)
        arena.fill(0xFF)
        super().__init__(plan, arena)

    def _hooks(self):
        return dataclasses.replace(super()._hooks(), after_step=self._record)

    def _record(self, tensors, step):
        for result in tensors.memory.graph.nodes[step].results:
            self.seen[result.origin] = result, np.array(tensors[result.name].array)


def _feeds(name, runs):
    names = [each.name for each in import_model(name).graph.inputs]
    return [dict(zip(names, inputs, strict=True)) for inputs in runs]


@pytest.mark.parametrize("name", MODELS)
def test_every_tensor_is_that_of_tflm(name):
    plan = planner.compile(model_path(name))
    # Planning may fold these into their readers, and then they have no value to compare.
    graph = import_model(name).graph
    fusable = {
        node.results[0].origin
        for node in graph.nodes
        if isinstance(node.op, Pad) or (isinstance(node.op, Conv) and name.endswith("f32"))
    }
    # A delay line is a ring, which is never read or shifted whole.
    if any(isinstance(node.op, Delay) for node in plan.memory.graph.nodes):
        fusable |= {n.results[0].origin for n in graph.nodes if isinstance(n.op, Identity | Slice)}
    runtime, runs = _Watched(plan), random_inputs(name, 5 if name in SMALL_OR_STATEFUL else 1)
    for number, (feeds, expected) in enumerate(
        zip(_feeds(name, runs), trace_tflm(name, runs), strict=True)
    ):
        runtime.run(feeds)
        assert expected.keys() - runtime.seen.keys() <= fusable
        for index in sorted(expected.keys() & runtime.seen.keys()):
            tensor, value = runtime.seen[index]
            right = kept_channels(tensor, expected[index])
            assert_matches(value, right, f"run {number}, tensor {index}")


def hidden_bytes(names):
    """For each model, how far the heap grows in a run."""
    growth = {}
    for name in names:
        runtime = planner.Runtime(planner.compile(model_path(name)))
        (feeds,) = _feeds(name, random_inputs(name))
        out = runtime.run(feeds)
        growth[name] = heap_growth(functools.partial(runtime.run, feeds, out))
    return growth


def test_a_run_allocates_nothing_in_proportion_to_the_model():
    need_program("cc")
    names = ["mbv2_torch224", "mcunet_det", "ad", "dtln", "svdf_kw"]
    for name in names:
        model_path(name)
    module = "tests.planner.targets.numpy.kernels.quantised.test_models"
    growth = call_counted(module, "hidden_bytes", names)
    assert max(growth.values()) < 48 << 10, growth
