"""Compiling: a model and options in, a verified plan out."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial

from numpy.typing import ArrayLike

from ir.errors import InputError, UnsupportedError
from ir.graph import Graph
from ir.layout import align
from passes.pipeline import MissingKernel, missing_kernels, plan_memory, prepare
from passes.settings import Progress
from passes.target import Target
from planner.api.boundary import device_memories, slides_of, with_boundary
from planner.api.options import Changes, GivenDim, changed
from planner.api.plan import Plan, target_and_graph
from planner.api.refusals import reworded
from planner.formats.model import Model
from planner.formats.options import Options
from planner.formats.plan_file import SavedPlan, is_plan_file, read_plan
from planner.frontends import ModelSource, narrow_dims, read_model
from planner.frontends.fixed_inputs import fix_inputs
from planner.targets import target_of
from planner.targets.numpy.evaluate import evaluate


def compile(
    source: "ModelSource | Plan",
    *,
    target: str | None = None,
    dims: Mapping[str, GivenDim] | None = None,
    budget: int | str | None = None,
    io: str | None = None,
    keep: Iterable[str] | None = None,
    without: Iterable[str] | None = None,
    state: Mapping[str, str] | None = None,
    max_recompute: float | None = None,
    max_slowdown: float | None = None,
    cpu: str | None = None,
    signature: str | None = None,
    slide: Mapping[str, tuple[int, int]] | tuple[int, int] | None = None,
    memories: Mapping[str, int | str] | None = None,
    place: Mapping[str, str] | None = None,
    fix: Mapping[str, ArrayLike] | None = None,
    quantised_io: bool | None = None,
    progress: Progress | None = None,
) -> Plan:
    """Plan a model's memory.

    `source` is the path of an ONNX, TFLite, .pt2 or text-form model, an `onnx.ModelProto`, a
    `torch.export.ExportedProgram`, or a built graph. It may also be a plan or a plan file, which is
    planned again with its own options, but for those that are given here.

    - `target`: `numpy` (the default), `c`, `tflm` or `tflm-reference`.
    - `dims`: for each named dimension, its value, its inclusive `(low, high)` bounds,
      `(low, high, step)` for only the multiples of a step, or a formula such as `"past + tokens"`.
    - `budget`: bytes, a size such as `"256KiB"`, or `"min"`. Without it nothing is tiled.
    - `io`: inputs and outputs live in the `"arena"` (the default), stay with the `"caller"`, or
      `"stream"` in and out by rows.
    - `keep`: inputs and intermediates that stay readable after a run.
    - `without`: techniques to turn off.
    - `state`: inputs that survive between runs, each with the output that is its next value.
    - `max_recompute`: the extra multiply-accumulates that tiling may add, 0.25 by default.
    - `max_slowdown`: how many times slower a tiled plan may be estimated to run, or `math.inf`.
    - `cpu`: for the `c` and tflm targets, the processor, such as `"cortex-m4"`.
    - `signature`: which entry point of a TFLite file to plan; by default, its first subgraph.
    - `memories`: the size of each, fastest first. The arena is spread over them.
    - `place`: the memory that must hold an input, an output, a kept tensor, or `"state"`.
    - `fix`: inputs that become constants, such as a sample rate, each with its value.
    - `quantised_io`: a quantised model's float inputs and outputs become its own integers.
    - `slide`: inputs that are windows on a stream, each with its `(axis, hop)`. A run then takes
      only the `hop` new positions. For a model with one input, the pair alone will do.
    - `progress`: is told in a few words what long work is doing.
    """
    changes = Changes(
        target=target,
        dims=dims,
        budget=budget,
        io=io,
        keep=keep,
        without=without,
        state=state,
        max_recompute=max_recompute,
        max_slowdown=max_slowdown,
        cpu=cpu,
        memories=memories,
        place=place,
        signature=signature,
        slide=slide,
        fix=fix,
        quantised_io=quantised_io,
    )
    earlier: Plan | SavedPlan | None = source if isinstance(source, Plan) else None
    if isinstance(source, str | os.PathLike) and is_plan_file(source):
        earlier = read_plan(source)
    options = changed(earlier.options if earlier else Options(), changes)
    target_of(options)  # A wrong target is named before a large model is read.
    options.settings(progress).progress("reading the model")
    if earlier is None:
        assert not isinstance(source, Plan)
        model = read_model(
            source, options.dim_values, evaluate, options.signature, dict(options.fix)
        )
        return plan_model(model, options, progress)
    if options.signature != earlier.options.signature:
        raise InputError("a plan's signature can't be changed. Start from the original model.")
    moved = dict(options.dim_texts.items() - earlier.options.dim_texts.items())
    values = {name: value for name, value in options.dim_values.items() if name in moved}
    newly_fixed = dict(options.fix[len(earlier.options.fix) :])
    graph = fix_inputs(narrow_dims(earlier.model.graph, values), newly_fixed, evaluate)
    return plan_model(replace(earlier.model, graph=graph), options, progress)


def plan_model(model: Model, options: Options, progress: Progress | None = None) -> Plan:
    try:
        return _planned(model, options, progress)
    except UnsupportedError as error:
        raise reworded(error, model, options.target, partial(_missing, model, options)) from None


def _missing(model: Model, options: Options, name: str) -> list[MissingKernel]:
    """What another target lacks for the model."""
    options = replace(options, target=name, cpu=None)
    _, target, graph = _starting_point(model, options)
    return missing_kernels(prepare(graph, target, options.settings()), target)


def _starting_point(model: Model, options: Options) -> tuple[Model, Target, Graph]:
    if target_of(options).keeps_operators:
        model = _as_stock(model, options)
    target, graph = target_and_graph(model, options)
    return model, target, with_boundary(graph, options)


def _planned(model: Model, options: Options, progress: Progress | None) -> Plan:
    model, target, graph = _starting_point(model, options)
    settings = replace(options.settings(progress), memories=device_memories(graph, options))
    memory = plan_memory(graph, target, settings, slides_of(graph, options))
    if (taken := target.arena_bytes(memory)) > memory.arena_bytes:
        memory = replace(memory, arena_bytes=taken, optimal=False)
    return Plan(memory, model, options, _unshared_bytes(graph, target.alignment))


def _as_stock(model: Model, options: Options) -> Model:
    """The model with the file that TFLM is to run."""
    if options.io != "arena" or options.state:
        raise UnsupportedError(
            "TensorFlow Lite Micro keeps a model's inputs and outputs in its arena, so the tflm "
            "targets take neither --io caller nor --state, nor --io stream. Leave them out, or use "
            "--target c."
        )
    if options.memories:
        raise UnsupportedError(
            "TensorFlow Lite Micro takes an offline plan as offsets in one arena, so the tflm "
            "targets can't use --memory. Give a --budget, or use --target c."
        )
    if options.slide:
        raise UnsupportedError(
            "TensorFlow Lite Micro runs a file's operators on whole tensors, so the tflm targets "
            "can't use --slide. Use --target c."
        )
    if options.fix:
        raise UnsupportedError(
            "the tflm targets keep a file's inputs, so they don't take --fix. Leave it out and "
            "write the value before each run, or use --target c."
        )
    if options.quantised_io:
        raise UnsupportedError(
            "the tflm targets keep a file's inputs and outputs, so they don't take --quantised-io. "
            "Convert with inference_input_type and inference_output_type, or use --target c."
        )
    from planner.frontends.tflite import stock_model

    return stock_model(model, options.dim_values, evaluate, options.signature)


def _unshared_bytes(graph: Graph, alignment: int) -> int:
    states = {state.current for state in graph.states}
    return sum(
        align(tensor.type.nbytes, alignment)
        for each in graph.walk()
        for tensor in each.tensors.values()
        if not tensor.is_constant and tensor not in states
    )
