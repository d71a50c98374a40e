"""A plan as a model file: its operators in the plan's order, and an offset for each tensor."""

from collections.abc import Container

from ir.dims import upper
from ir.errors import LimitError, VerificationError
from ir.graph import Graph, Node
from ir.ops.foreign import Opaque
from ir.ops.views import Identity, Slice
from passes.plan import MemoryPlan, Role, Step
from planner.formats.tflite.file import TfliteFile
from planner.formats.tflite.flatbuffer import Table
from planner.targets.tflm.editor import Editor, SubgraphEditor
from planner.targets.tflm.operators import write_operator

_MAX_OFFSET = (1 << 31) - 1


def planned_model(
    file: TfliteFile, stock: Graph, memory: MemoryPlan
) -> tuple[Table, list[list[int]]]:
    """The file's model as the plan runs it, and for each subgraph its tensors' offsets.

    `stock` is the file's own graph, which the plan was made from.
    """
    if memory.arena_bytes > _MAX_OFFSET:
        raise LimitError(
            f"the plan needs {memory.arena_bytes:,} bytes, and TensorFlow Lite Micro can address "
            f"{_MAX_OFFSET:,}. Check the model's shapes, or give a --budget."
        )
    editor = Editor(file)
    _write_subgraph(editor, stock, 0, memory, 0)
    main = editor.subgraphs[0]
    # TFLM puts scratch on whatever it takes for dead, so a kept tensor must be an output.
    main.outputs += [i for i in map(main.index, memory.graph.kept) if i not in main.outputs]
    return editor.finish()


def _write_subgraph(
    editor: Editor, stock: Graph, number: int, memory: MemoryPlan, base: int
) -> None:
    subgraph, models = editor.subgraphs[number], {node.origin: node for node in stock.nodes}
    subgraph.operators = []
    for node, step in _in_written_order(memory):
        if node.origin is not None and node.origin not in models:
            raise VerificationError(
                f"{node.label} is not a step of the model's file. Compile the model again."
            )
        model = None if node.origin is None else models[node.origin]
        if model is None and isinstance(node.op, Identity):
            (source,), (copy,) = node.operands, node.results
            if step.skipped or source.is_constant:
                subgraph.indices[copy] = subgraph.index(source)
                continue
            subgraph.outputs = [
                subgraph.index(copy) if index == source.origin else index
                for index in subgraph.outputs
            ]
        if model is not None and _is_unchanged(node, model):
            subgraph.operators += _rewired(node, model, subgraph, models)
        else:
            subgraph.operators.append(write_operator(node, model, subgraph))
        if model is not None and step.body_arena is not None:
            start = base + memory.buffers[step.body_arena].offset
            called = editor.file.called_subgraphs(subgraph.operators[-1])
            for callee, graph, body in zip(called, model.bodies, step.bodies, strict=True):
                _write_subgraph(editor, graph, callee, body, start)
    ends = (t for node in memory.graph.nodes for t in node.results)
    for tensor in (*memory.graph.inputs, *ends):
        if tensor.type.nbytes and memory.buffer_of(tensor).role is Role.ARENA:
            index = subgraph.index(tensor)
            if not editor.holds_data(subgraph.tensors[index]):
                subgraph.offsets[index] = base + upper(memory.address(tensor))


def _in_written_order(memory: MemoryPlan) -> list[tuple[Node, Step]]:
    """A slice that shares its operand's bytes does nothing, so it can follow that operand's maker.

    TFLM takes a tensor for wholly live until its last reader. This way it sees each part die as
    the plan does, and puts scratch where the plan left room for it.
    """
    graph, places = memory.graph, list[tuple[int, ...]]()
    for index, (node, step) in enumerate(zip(graph.nodes, memory.steps, strict=True)):
        if step.skipped and isinstance(node.op, Slice):
            maker = graph.producers.get(node.operands[0])
            places.append((*((-1,) if maker is None else places[maker]), index))
        else:
            places.append((index,))
    return [(graph.nodes[place[-1]], memory.steps[place[-1]]) for place in sorted(places)]


def _is_unchanged(node: Node, model: Node) -> bool:
    if isinstance(node.op, Opaque):
        return True
    constants = ([t.origin for t in each.operands if t.is_constant] for each in (node, model))
    return (
        node.op == model.op
        and (node.operand_types, node.result_types) == (model.operand_types, model.result_types)
        and next(constants) == next(constants)
    )


def _rewired(
    node: Node, model: Node, subgraph: SubgraphEditor, origins: Container[int | None]
) -> list[Table]:
    """The file's own operator, on the tensors that the node now has.

    Those just before it that have no node of their own, which decompress its weights, come too.
    """
    assert model.origin is not None
    first = model.origin
    while first and first - 1 not in origins:
        first -= 1
    operators: list[Table] = list(subgraph.original.operators[first : model.origin + 1])
    pairs = zip((*model.operands, *model.results), (*node.operands, *node.results), strict=True)
    moved = {
        old.origin: subgraph.index(new)
        for old, new in pairs
        if old.origin is not None and new.origin != old.origin
    }
    if not moved:
        return operators
    return [
        each.changed(
            inputs=tuple(moved.get(index, index) for index in each.inputs),
            outputs=tuple(moved.get(index, index) for index in each.outputs),
        )
        for each in operators
    ]
