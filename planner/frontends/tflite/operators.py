"""One TFLite operator as our nodes."""

from ir.graph import Node, Tensor
from ir.ops.opaque import Opaque
from planner.frontends.tflite import compute, movement
from planner.frontends.tflite.scope import Call, NoEquivalentError

_CONVERTERS = {**compute.CONVERTERS, **movement.CONVERTERS}


def convert(call: Call) -> bool:
    """Fill in the call's nodes and define its results. False if it has no equivalent."""
    converter = _CONVERTERS.get(call.builtin)
    if converter is None:
        return False
    try:
        results = converter(call)
    except NoEquivalentError:
        call.nodes.clear()
        call.updates.clear()
        return False
    call.finish([results] if isinstance(results, Tensor) else results)
    return True


def convert_to_opaque(call: Call) -> None:
    """It is taken to write every variable tensor and workspace that it is given."""
    operands = call.operands()
    written = dict.fromkeys((*call.operator.outputs, *call.variable_tensors(), *call.workspaces()))
    results = tuple(map(call.define, written))
    op = Opaque(call.name, tuple(result.type for result in results))
    call.nodes.append(Node(op, operands, results, origin=call.index))
