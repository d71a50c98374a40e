"""Checks that a graph is well formed. Everything downstream relies on them."""

from ir.dims import Applied, Expr, Symbol
from ir.errors import GraphError, InputError
from ir.graph import Graph, Node, Tensor
from ir.limits import MAX_NESTING, MAX_NODES, check_limit
from ir.op import Op, Types
from ir.ops.cache import caches_of
from ir.rewrite import symbols_in


def infer(op: Op, operands: Types, label: str) -> Types:
    """`op.infer`, with errors that name the node."""
    try:
        return op.infer(operands)
    except InputError as error:
        given = ", ".join(map(str, operands))
        raise type(error)(f"{label} on ({given}): {error}{_about_dims(error, operands)}") from None


def _about_dims(error: InputError, operands: Types) -> str:
    """Sizes that must match may do so only in a way that the model's file doesn't say."""
    dims = symbols_in(operands) if isinstance(error, GraphError) else []
    formulas = (dim for each in operands for dim in each.shape if isinstance(dim, Expr))
    factors = (factor for dim in formulas for monomial, _ in dim.terms for factor in monomial)
    quotients = [f for f in factors if isinstance(f, Applied) and f.function == "floordiv"]
    if dims and quotients:
        name = symbols_in(quotients[0])[0].as_given[0]
        return f". If {name} is always a multiple of a number, give --dim {name}=LO..HI:STEP."
    if len(dims) > 1:
        names = ", ".join(each.name for each in dims)
        return f". If one of {names} follows from others, give it as --dim NAME=A or NAME=A+B."
    return ""


def validate(graph: Graph) -> None:
    _validate_structure(graph, depth=0)
    _validate_symbols(graph)


def _validate_structure(graph: Graph, depth: int) -> None:
    check_limit("the nesting of sub-graphs", depth, MAX_NESTING)
    check_limit("the number of nodes", len(graph.nodes), MAX_NODES)
    if depth and (graph.states or graph.kept):
        raise GraphError(f"sub-graph {graph.name} has state or kept tensors. Pass them through it.")
    for tensor in graph.mentions():
        if graph.tensors[tensor.name] is not tensor:
            raise GraphError(f"two tensors are named {tensor.name}. Rename one.")
    defined = {tensor for tensor in graph.tensors.values() if tensor.is_constant}
    for tensor in graph.tensors.values():
        _validate_tensor(tensor)
    _define((*graph.inputs, *(state.current for state in graph.states)), defined)
    for node in graph.nodes:
        _require_defined(node.operands, defined, node.label)
        for body in node.bodies:
            _validate_structure(body, depth + 1)
        _validate_types(node)
        _define(node.results, defined)
    ends = (*graph.outputs, *graph.kept, *(state.next for state in graph.states))
    _require_defined(ends, defined, f"the end of graph {graph.name}")
    _validate_states(graph)


def _define(tensors: tuple[Tensor, ...], defined: set[Tensor]) -> None:
    for tensor in tensors:
        if tensor in defined:
            raise GraphError(
                f"tensor {tensor.name} is defined twice. Give each value its own name."
            )
        defined.add(tensor)


def _require_defined(tensors: tuple[Tensor, ...], defined: set[Tensor], reader: str) -> None:
    for tensor in tensors:
        if tensor not in defined:
            raise GraphError(
                f"{reader} reads {tensor.name} before anything defines it. "
                "Order the nodes, and check for a cycle or a tensor of another graph."
            )


def _validate_tensor(tensor: Tensor) -> None:
    value, expected = tensor.value, tensor.type
    if value is not None and (
        value.shape != expected.storage_shape or value.dtype != expected.dtype.storage
    ):
        raise GraphError(
            f"constant {tensor.name} is declared {expected}, "
            f"but holds {value.dtype}{list(value.shape)}"
        )
    quantisation = expected.quantisation
    if quantisation is not None:
        axis = quantisation.axis
        count = 1 if axis is None else expected.shape[axis] if 0 <= axis < expected.rank else None
        if len(quantisation.scales) != count:
            raise GraphError(
                f"tensor {tensor.name} is {expected}, "
                f"but has {len(quantisation.scales)} scale(s) along axis {axis}"
            )


def _validate_types(node: Node) -> None:
    inferred = infer(node.op, node.operand_types, node.label)
    declared = node.result_types
    if inferred == declared:
        return
    if [(t.dtype, t.shape) for t in inferred] != [(t.dtype, t.shape) for t in declared]:
        raise GraphError(
            f"{node.label} gives ({', '.join(map(str, inferred))}), "
            f"but is declared to give ({', '.join(map(str, declared))})"
        )


def _validate_states(graph: Graph) -> None:
    returned = {*graph.outputs, *graph.kept}
    for state in graph.states:
        name, expected = state.current.name, state.current.type
        if not expected.is_static or expected.dtype.is_object:
            raise GraphError(f"state {name} is {expected}. Give it numbers and a fixed shape.")
        if not state.initial.is_constant:
            raise GraphError(f"state {name} must start as a constant")
        if state.current in returned:
            raise GraphError(f"state {name} is also an output. Return an Identity of it instead.")
        for role, tensor in (("starts as", state.initial), ("is updated with", state.next)):
            if (tensor.type.dtype, tensor.type.shape) != (expected.dtype, expected.shape):
                raise GraphError(f"state {name} is {expected}, but {role} {tensor.type}")


def _validate_symbols(graph: Graph) -> None:
    if all(tensor.type.is_static for each in graph.walk() for tensor in each.tensors.values()):
        return
    known: set[Symbol] = set()
    for tensor in graph.inputs:
        known.update(*(symbols_in(dim) for dim in tensor.type.shape if isinstance(dim, Expr)))
    for each in graph.walk():
        known.update(*(node.op.measured_dims() + node.op.own_dims() for node in each.nodes))
    known.update(cache.length for cache in caches_of(graph))
    by_name = {each.name: each for each in known}
    for used in symbols_in(graph):
        if by_name.get(used.name) != used:
            raise GraphError(
                f"no input determines dimension {used.name} with bounds {used.low}..{used.high}. "
                "Use it in an input's shape, with the same bounds everywhere."
            )
