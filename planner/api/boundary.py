"""Applying the options that change what a graph takes and gives, such as `state` and `keep`."""

import re
from collections.abc import Iterable
from dataclasses import replace
from operator import add

from ir.errors import InputError
from ir.graph import Graph, Tensor
from ir.names import Shortener, brief, did_you_mean, is_short_for
from ir.rewrite import symbols_in
from ir.validate import validate
from passes.plan import Slide
from passes.rewrite.quantise.ends import with_quantised_ends
from passes.rewrite.state import with_states
from passes.settings import DeviceMemory
from planner.formats.options import Options

_MOST_STARS = 4


def with_boundary(graph: Graph, options: Options) -> Graph:
    if not (options.state or options.keep or options.quantised_io):
        return graph
    graph = with_states(graph, _state_pairs(graph, options.state))
    if options.quantised_io:
        graph = with_quantised_ends(graph)
    named = (_find(name, "tensor", graph.tensors.values()) for name in options.keep)
    graph = replace(graph, kept=tuple(dict.fromkeys((*graph.kept, *named))))
    for state in (each.current for each in graph.states if each.current in graph.kept):
        raise InputError(
            f"{brief(state.name)} is state, so a run replaces it. Leave it out of --keep, and "
            "keep its next value or call read_state()."
        )
    validate(graph)
    return graph


def slides_of(graph: Graph, options: Options) -> tuple[Slide, ...]:
    slides: dict[Tensor, Slide] = {}
    for name, axis, hop in options.slide:
        if not name and len(graph.inputs) != 1:
            listed = ", ".join(brief(each.name) for each in graph.inputs[:6]) or "none"
            raise InputError(
                f"--slide doesn't say which input is the window. Write --slide INPUT={axis}:{hop}. "
                f"The model's inputs are: {listed}."
            )
        tensor = _find(name, "input", graph.inputs) if name else graph.inputs[0]
        kind, label = tensor.type, f"{brief(tensor.name)}, {tensor.type},"
        if tensor in slides:
            raise InputError(f"{label} is given twice to --slide. Give it one axis and hop.")
        if kind.dtype.is_packed or kind.dtype.is_object or not kind.nbytes:
            raise InputError(f"{label} can't slide. Use an input whose elements are plain numbers.")
        if not -kind.rank <= axis < kind.rank:
            raise InputError(f"{label} has no axis {axis}. Give --slide the axis of time.")
        if varying := symbols_in(tensor):
            flags = " ".join(f"--dim {each.as_given[0]}=N" for each in varying)
            raise InputError(
                f"{label} can't slide, since a window's past is kept at one size. Give {flags}."
            )
        length = kind.static_shape[axis]
        if not 0 < hop <= length:
            raise InputError(
                f"{label} can't slide by {hop} along axis {axis}, which has {length} position(s). "
                f"Give --slide the axis of time, and a hop from 1 to its length."
            )
        slides[tensor] = Slide(tensor.name, axis % kind.rank, hop)
    return tuple(slides.values())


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
        if (inner := graph.tensors.get(name)) in graph.producers and inner not in ends:
            raise InputError(
                f"{brief(name)} may be fused away or made in pieces, so it has no one place. "
                "Give it to --keep too, or leave out its --place."
            )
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
    # A converter names a layer's weights as it does its result, but reports show only the result.
    computed = [each for each, tensor in by_name.items() if not tensor.is_constant]
    shown = [each for each in computed if is_short_for(str(name), each)]
    if len(shown) == 1:
        return by_name[shown[0]]
    shorten = Shortener(computed)
    if shown:
        listed = " or ".join(map(shorten, shown[:4]))
        raise InputError(f"{name} fits several {role}s. Give one of them, such as {listed}.")
    hint = did_you_mean(str(name), map(shorten, computed)) or " Check the name against the model."
    raise InputError(f"the model has no {role} named {name}.{hint}")
