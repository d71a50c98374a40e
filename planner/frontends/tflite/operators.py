"""One TFLite operator as our nodes."""

from ir.graph import Node, Tensor
from ir.ops.foreign import Opaque
from planner.frontends.tflite import (
    compute,
    detection,
    generators,
    indexing,
    movement,
    recurrent,
    spectra,
)
from planner.frontends.tflite.scope import Context, NoEquivalentError

_CONVERTERS = {
    **compute.CONVERTERS,
    **detection.CONVERTERS,
    **generators.CONVERTERS,
    **indexing.CONVERTERS,
    **movement.CONVERTERS,
    **recurrent.CONVERTERS,
    **spectra.CONVERTERS,
}
_CUSTOM = {**compute.CUSTOM, **detection.CUSTOM}

CONVERTED = frozenset((*_CONVERTERS, *_CUSTOM))


def convert(context: Context) -> bool:
    """Fill in the call's nodes and define its results. False if it has no equivalent."""
    converter = _CONVERTERS.get(context.builtin) if context.builtin else _CUSTOM.get(context.name)
    if converter is None:
        return False
    try:
        results = converter(context)
    except NoEquivalentError:
        context.nodes.clear()
        context.updates.clear()
        return False
    context.finish([results] if isinstance(results, Tensor) else results)
    return True


def convert_to_opaque(context: Context) -> None:
    """It is taken to write every variable tensor and workspace that it is given."""
    operands = context.operands()
    written = dict.fromkeys(
        (*context.operator.outputs, *context.variable_tensors(), *context.workspaces())
    )
    results = tuple(map(context.define, written))
    op = Opaque(context.name, tuple(result.type for result in results))
    context.nodes.append(Node(op, operands, results, origin=context.index))
