"""Applying the options that change what a graph takes and gives: `state`, `keep` and `place`."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ir.build.builder import constant_tensor
from ir.errors import InputError
from ir.graph import Graph, State, Tensor
from ir.names import brief, did_you_mean
from ir.rewrite import Names
from ir.validate import validate
from passes.settings import DeviceMemory
from planner.formats.options import Options


def with_boundary(graph: Graph, options: Options) -> Graph:
    if not options.state and not options.keep:
        return graph
    graph = _with_state(graph, options.state)
    named = (_find(name, "tensor", graph.tensors.values()) for name in options.keep)
    graph = replace(graph, kept=tuple(dict.fromkeys((*graph.kept, *named))))
    validate(graph)
    return graph


def device_memories(graph: Graph, options: Options) -> tuple[DeviceMemory, ...]:
    memories = {name: DeviceMemory(name, size) for name, size in options.memories}
    ends = [each for each in (*graph.inputs, *graph.outputs, *graph.kept) if not each.is_constant]
    states = {"state", *(each.current.name for each in graph.states)} - {t.name for t in ends}
    for name, home in options.place:
        if home not in memories:
            hint = did_you_mean(home, memories) or f" Add --memory {home}=SIZE."
            raise InputError(f"{name} can't be placed in {home}: there is no such memory.{hint}")
        memory = memories[home]
        if name in states:
            if any(each.holds_state for each in memories.values() if each is not memory):
                raise InputError("all the state is in one region. Place it in one memory.")
            memories[home] = replace(memory, holds_state=True)
            continue
        tensor = _find(name, "input, output or kept tensor", ends)
        if options.io != "arena" and tensor in (*graph.inputs, *graph.outputs):
            raise InputError(
                f"with --io {options.io}, {name} is outside the arena, wherever you put it. "
                "Leave out its --place."
            )
        memories[home] = replace(memory, required=(*memory.required, tensor.name))
    return tuple(memories.values())


def _with_state(graph: Graph, pairs: tuple[tuple[str, str], ...]) -> Graph:
    """Each pair turns an input and an output into one state, which starts as zeros."""
    names = Names(graph.tensors)
    states = []
    for input_name, output_name in pairs:
        current = _find(input_name, "input", graph.inputs)
        kind = current.type
        zero = 0 if kind.quantisation is None else kind.quantisation.zero_point
        zeros = np.broadcast_to(np.asarray(zero, kind.dtype.numpy), kind.static_shape)
        name = names.fresh(f"{input_name}_initial")
        initial = constant_tensor(name, zeros, kind.dtype, kind.quantisation)
        states.append(State(current, _find(output_name, "output", graph.outputs), initial))
    currents, nexts = {state.current for state in states}, {state.next for state in states}
    return replace(
        graph,
        inputs=tuple(tensor for tensor in graph.inputs if tensor not in currents),
        outputs=tuple(tensor for tensor in graph.outputs if tensor not in nexts),
        states=(*graph.states, *states),
    )


def _find(name: str, role: str, tensors: Iterable[Tensor]) -> Tensor:
    by_name = {tensor.name: tensor for tensor in tensors}
    if name in by_name:
        return by_name[name]
    # A name that was copied from a summary or a report must work too.
    shown = [each for each in by_name if brief(each) == name]
    if len(shown) == 1:
        return by_name[shown[0]]
    if shown:
        raise InputError(f"{name} fits several {role}s. Give one in full, such as {shown[0]}.")
    hint = did_you_mean(str(name), by_name) or " Check the name against the model."
    raise InputError(f"the model has no {role} named {name}.{hint}")
