"""Applying the options that change what a graph takes and gives: `state`, `keep` and `place`."""

import re
from collections.abc import Iterable
from dataclasses import replace
from operator import add

from ir.errors import InputError
from ir.graph import Graph, Tensor
from ir.names import brief, did_you_mean
from ir.validate import validate
from passes.rewrite.state import with_states
from passes.settings import DeviceMemory
from planner.formats.options import Options

_MOST_STARS = 4


def with_boundary(graph: Graph, options: Options) -> Graph:
    if not options.state and not options.keep:
        return graph
    graph = with_states(graph, _state_pairs(graph, options.state))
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


def _state_pairs(graph: Graph, given: Iterable[tuple[str, str]]) -> list[tuple[Tensor, Tensor]]:
    """Each `*` of an output's pattern stands for what that of the input's matched."""
    pairs: dict[Tensor, Tensor] = {}
    for pattern, output in given:
        named = {pattern: output}
        if "*" in pattern and all(tensor.name != pattern for tensor in graph.inputs):
            named = _matches(pattern, output, [tensor.name for tensor in graph.inputs])
        for name, following in named.items():
            pairs[_find(name, "input", graph.inputs)] = _find(following, "output", graph.outputs)
    return list(pairs.items())


def _matches(pattern: str, output: str, inputs: list[str]) -> dict[str, str]:
    if not pattern.count("*") == output.count("*") <= _MOST_STARS:
        raise InputError(
            f"the state {pattern}={output} is not understood. "
            f"Give each side as many * as the other, and at most {_MOST_STARS}."
        )
    expression = re.compile("(.*?)".join(map(re.escape, pattern.split("*"))), re.DOTALL)
    found = {
        match[0]: "".join(map(add, output.split("*"), (*match.groups(), "")))
        for match in filter(None, map(expression.fullmatch, inputs))
    }
    if not found:
        listed = ", ".join(inputs[:6]) + ", ..." * (len(inputs) > 6)
        raise InputError(f"no input matches {pattern}. The model's inputs are: {listed}.")
    return found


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
