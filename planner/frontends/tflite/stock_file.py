"""The file that TFLM is to run, which takes the first subgraph and believes every shape."""

from collections.abc import Mapping

from ir.dims import Shape, fixed_shape
from ir.errors import UnsupportedError
from ir.names import brief
from planner.formats.tflite.file import TfliteFile, text
from planner.formats.tflite.flatbuffer import Table
from planner.formats.tflite.offline_plan import PLAN_ENTRY

Shapes = Mapping[tuple[int, int], Shape]
"""By subgraph and tensor."""


def refuse_placeholders(file: TfliteFile, shapes: Shapes) -> None:
    for (number, index), shape in shapes.items():
        table = file.subgraphs[number].tensors[index]
        if -1 in table.shape_signature:
            raise UnsupportedError(
                f"tensor {brief(text(table.name))} is {list(shape)}, but the file holds the "
                f"placeholder {list(table.shape)}, which TFLM would believe. Convert with "
                "batch_size=1 and fixed input shapes, or give --dim to have the shapes written "
                "into the export, or use --target c."
            )


def refuse_sparse(file: TfliteFile) -> None:
    for table in (each for subgraph in file.subgraphs for each in subgraph.tensors):
        if table.sparsity:
            raise UnsupportedError(
                f"tensor {brief(text(table.name))} is sparse, and TFLM reads only dense weights. "
                "Convert the model without the sparsity optimisation, or use --target c."
            )


def with_shapes(model: Table, shapes: Shapes) -> Table:
    """With these shapes in place of the placeholders, and no dimension left open."""

    def tensor(key: tuple[int, int], table: Table) -> Table:
        if key not in shapes and not table.shape_signature:
            return table
        return table.changed(shape=fixed_shape(shapes.get(key, table.shape)), shape_signature=None)

    subgraphs = [
        each.changed(tensors=[tensor((n, index), t) for index, t in enumerate(each.tensors)])
        for n, each in enumerate(model.subgraphs)
    ]
    return _without_plan(model.changed(subgraphs=subgraphs))


def with_one_signature(file: TfliteFile, model: Table, entry: int) -> Table:
    """Only that subgraph, which comes first, and what it calls. Other weights are dropped."""
    kept = [entry]
    for number in kept:
        called = (n for op in file.subgraphs[number].operators for n in file.called_subgraphs(op))
        kept += [n for n in dict.fromkeys(called) if n not in kept]
    subgraphs = [
        each.changed(operators=[file.with_calls(op, kept.index) for op in each.operators])
        for each in (model.subgraphs[number] for number in kept)
    ]
    used = {tensor.buffer for each in subgraphs for tensor in each.tensors}
    dropped = {tensor.buffer for each in model.subgraphs for tensor in each.tensors} - used
    buffers = [Table("Buffer") if n in dropped else each for n, each in enumerate(model.buffers)]
    signatures = [
        each.changed(subgraph_index=0)
        for each in model.signature_defs
        if each.subgraph_index == entry
    ]
    changed = model.changed(subgraphs=subgraphs, buffers=buffers, signature_defs=signatures)
    return _without_plan(changed)


def _without_plan(model: Table) -> Table:
    """Offsets that were planned for other tensors or sizes would overlap."""
    return model.changed(
        metadata=[each for each in model.metadata if text(each.name) != PLAN_ENTRY]
    )
