"""A view's results are its operand's bytes, read through other strides."""

from functools import partial

from ir.graph import Node, Tensor
from ir.layout import Layout
from ir.op import ViewOp
from passes.allocate.share.context import SharingState, check_same_values
from passes.allocate.share.groups import Layouts
from passes.plan import Role
from passes.settings import Technique


def share_views(context: SharingState, step: int, node: Node, op: ViewOp) -> None:
    if not context.settings.uses(Technique.VIEWS):
        return
    (source,) = node.operands
    refusal = check_same_values(source, node.results) or _try_view(context, node, op)
    for result in node.results:
        context.record(Technique.VIEWS, step, result, source, refusal)
    if refusal is None:
        context.groups.skipped.add(step)


def _try_view(context: SharingState, node: Node, op: ViewOp) -> str | None:
    (source,) = node.operands
    group = context.groups.of[source]
    if group.role is Role.HEAP:
        return f"{source.name} is outside the arena"
    layouts = op.result_layouts(*context.groups.placed(source))
    if layouts is None:
        return f"no strides of {source.name} give this shape"
    if len(layouts) > 1 and any(result in context.homes for result in node.results):
        return "a result is one of the caller's outputs"
    for result, layout in zip(node.results, layouts, strict=True):
        refusal = context.check_home(result, group, layout, is_written=False)
        if refusal:
            return refusal
    for index, (result, layout) in enumerate(zip(node.results, layouts, strict=True)):
        derive = partial(_derive_view, op, source, index)
        refusal = context.add(result, group, layout, derive, is_written=False)
    return refusal


def _derive_view(op: ViewOp, source: Tensor, index: int, layouts: Layouts) -> Layout | None:
    picked = op.result_layouts(source.type, layouts[source])
    return None if picked is None else picked[index]
