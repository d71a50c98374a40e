"""Inputs that the user makes constants, with `--fix`."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import TypeAlias

import numpy as np

from ir.build.builder import constant_tensor
from ir.build.folding import Evaluate, Folder
from ir.errors import InputError
from ir.graph import Graph, Node, Tensor
from ir.names import did_you_mean
from ir.ops.control import If
from ir.ops.views import Identity
from ir.rewrite import Names, replace_tensors
from ir.validate import validate

Fixed: TypeAlias = Mapping[str, str]
"""By input, its value as JSON: a number, a bool, or nested lists of them."""

NONE_FIXED: Fixed = MappingProxyType({})


def check_names(fixed: Fixed, inputs: Iterable[str]) -> None:
    known = list(inputs)
    for name in fixed:
        if name not in known:
            hint = (
                did_you_mean(name, known) or f" Its inputs are: {', '.join(known[:12]) or 'none'}."
            )
            raise InputError(f"the model has no input named {name} to fix.{hint}")


def given_shape(text: str) -> tuple[int, ...]:
    return np.array(json.loads(text)).shape


def fixed_tensor(tensor: Tensor, text: str) -> Tensor:
    """One value fills the whole tensor. A quantised one is given as it is stored."""
    kind, given = tensor.type, np.array(json.loads(text))
    if not kind.is_static:
        raise InputError(f"input {tensor.name} is {kind}. To fix it, fix its sizes with --dim.")
    if given.size != 1 and given.shape not in (kind.shape, (kind.size,)):
        raise InputError(
            f"input {tensor.name} is {kind}, but is fixed to a value of shape {list(given.shape)}. "
            "Give one number, or one for each element."
        )
    with np.errstate(all="ignore"):
        value = given.astype(kind.dtype.numpy)
        is_kept = (
            np.isfinite(value) == np.isfinite(given) if kind.dtype.is_float else value == given
        )
    if kind.dtype.is_object or not np.all(is_kept):
        raise InputError(
            f"input {tensor.name} is {kind}, and can't hold {text[:40]}. Give another value."
        )
    shaped = value.reshape(kind.static_shape if value.size == kind.size else ())
    filled = constant_tensor(tensor.name, np.broadcast_to(shaped, kind.static_shape), kind.dtype)
    return replace(tensor, value=filled.value)


def fix_inputs(graph: Graph, fixed: Fixed, evaluate: Evaluate) -> Graph:
    """For a graph that is already imported. What follows from the values is computed now."""
    if not fixed:
        return graph
    check_names(fixed, (each.name for each in graph.inputs))
    known = {
        each: fixed_tensor(each, fixed[each.name]) for each in graph.inputs if each.name in fixed
    }
    folder, names = Folder(evaluate, lambda: 0), Names(graph.tensors)
    pending, nodes = list(reversed(graph.nodes)), []
    while pending:
        node = pending.pop()
        operands = tuple(known.get(each, each) for each in node.operands)
        is_affected, node = operands != node.operands, replace(node, operands=operands)
        if isinstance(node.op, If) and (condition := operands[0].value) is not None:
            taken = node.op.then_body if condition.all() else node.op.else_body
            pending += reversed(_inlined(node, taken, names))
        elif is_affected and not graph.observed & {*node.results} and (values := folder.fold(node)):
            for result, value in zip(node.results, values, strict=True):
                known[result] = replace(result, value=constant_tensor("", value).value)
        else:
            nodes.append(node)
    inputs = tuple(each for each in graph.inputs if each not in known)
    graph = replace_tensors(replace(graph, inputs=inputs, nodes=tuple(nodes)), known)
    validate(graph)
    return graph


def _inlined(node: Node, body: Graph, names: Names) -> list[Node]:
    own = (each for each in body.tensors.values() if each not in body.inputs)
    outer = {each: replace(each, name=names.fresh(each.name)) for each in own}
    body = replace_tensors(body, outer | dict(zip(body.inputs, node.operands[1:], strict=True)))
    ends = zip(body.outputs, node.results, strict=True)
    return [
        *body.nodes,
        *(replace(node, op=Identity(), operands=(x,), results=(y,)) for x, y in ends),
    ]
