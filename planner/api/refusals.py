"""Saying why a target can't take a model, in the words of its file, and which targets can."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from ir.errors import PlannerError, UnsupportedError
from ir.graph import Node
from ir.names import brief, listing
from ir.ops.foreign import Opaque
from passes.pipeline import MissingKernel, MissingKernelsError
from planner.formats.model import Model

Try = Callable[[str], Sequence[MissingKernel]]
"""What a target, by name, lacks for the model. It raises if the target has another objection."""

_TO_C = ", or use --target c."


def reworded(error: UnsupportedError, model: Model, target: str, attempt: Try) -> UnsupportedError:
    """Another target is suggested only once it is known to take the model."""
    if isinstance(error, MissingKernelsError):
        lines = listing(_lines(model, error.missing))
        remedy = _remedy(model, target, attempt)
        return UnsupportedError(
            f"the {target} target can't run these operators:\n{lines}\n{remedy}"
        )
    text = str(error)
    if text.endswith(_TO_C) and not _takes("c", attempt):
        return UnsupportedError(f"{text.removesuffix(_TO_C)}. The c target can't run it either.")
    return error


def _takes(target: str, attempt: Try) -> bool:
    try:
        return not attempt(target)
    except PlannerError:
        return False


def _remedy(model: Model, target: str, attempt: Try) -> str:
    remedy = "Replace them in the model, or end it before them and do their work in your own code."
    nodes = model.graph.all_nodes()
    is_opaque = any(isinstance(node.op, Opaque) for node in nodes)
    if target != "c" and _takes("c", attempt):
        remedy += "\n--target c runs the model as it is."
    if target != "numpy" and not is_opaque and _takes("numpy", attempt):
        remedy += "\n--target numpy runs the model as it is, but only in Python."
    if _takes("tflm", attempt):
        remedy += "\n--target tflm plans it for a TensorFlow Lite Micro that has kernels for them."
    return remedy


def _lines(model: Model, missing: Sequence[MissingKernel]) -> list[str]:
    """One for each kind of operator and reason. The parts of one operator count once."""
    sources = {(n.name, n.origin): n for n in model.graph.all_nodes()}
    groups: dict[tuple[str, str], dict[object, str]] = defaultdict(dict)
    for node, reason in missing:
        source = sources.get((node.name, node.origin), node)
        kinds = (
            model.operator_types.get(t.itself.tensor) for t in (*node.results, *source.results)
        )
        kind = next(filter(None, kinds), node.op.kind)
        place = node if node.origin is None else (node.name, node.origin)
        groups[kind, reason].setdefault(place, _name(node if node.origin is None else source))
    lines = []
    for (kind, reason), found in groups.items():
        first, *others = found.values()
        lines.append(f"{kind} {first}{f' and {len(others)} more' if others else ''}: {reason}")
    return lines


def _name(node: Node) -> str:
    name = brief(node.name or (node.results[0].itself.tensor if node.results else ""))
    return name if len(name) <= 70 else f"...{name[-67:]}"
