"""From an LSTM whose gates each have their own operands to the one recurrent operator."""

from collections.abc import Callable, Sequence

import numpy as np

from ir.build.builder import constant_tensor, values_of
from ir.dtypes import DType
from ir.errors import UnsupportedError
from ir.graph import Tensor
from ir.op import Op
from ir.ops.elementwise import Sigmoid, Tanh
from ir.ops.movement import DimValues
from ir.ops.recurrent import Recurrent, SequenceLstm
from ir.ops.views import Broadcast, Concat, Reshape
from ir.rewrite import Names
from ir.types import Quantisation, TensorType

_GATE_ORDER = (0, 3, 1, 2)


def as_recurrent(
    op: SequenceLstm, operands: Sequence[Tensor], names: Names, apply: Callable[..., Tensor]
) -> tuple[Op, list[Tensor]]:
    """The operator and its operands. Its results are those of `op`, but with the first last.

    `apply(op, *operands)` adds a node. Only weights or lengths that aren't constant need one.
    """
    x = operands[0]
    weights, state_weights, biases = (
        _stacked([operands[group][gate] for gate in _GATE_ORDER], names, apply)
        for group in (op.INPUT_WEIGHTS, op.RECURRENT_WEIGHTS, op.BIASES)
    )
    if biases.is_constant:
        biases = constant_tensor(biases.name, values_of(biases)[None])
    else:
        biases = apply(Reshape((1, *biases.type.shape)), biases)
    time, batch = x.type.shape[:2] if op.time_major else x.type.shape[1::-1]
    if isinstance(time, int) and isinstance(batch, int):
        lengths = constant_tensor(names.fresh(f"{x.name}.lengths"), np.full(batch, time, np.int32))
    else:
        lengths = apply(Broadcast((batch,)), apply(DimValues((time,), TensorType(DType.INT32, ()))))
    layer = Recurrent(
        "lstm",
        (Sigmoid(), Tanh() if op.cell_gate == "tanh" else Sigmoid(), Tanh()),
        batch_first=not op.time_major,
        cell_clip=op.cell_clip if op.cell_clip > 0 else None,
    )
    return layer, [x, weights, state_weights, biases, lengths, *operands[op.HIDDEN :]]


def _stacked(gates: Sequence[Tensor], names: Names, apply: Callable[..., Tensor]) -> Tensor:
    """Quantised weights keep their scales, as one for each row."""
    if len({(each.type.dtype, not each.type.quantisation) for each in gates}) > 1:
        raise UnsupportedError("its gates' operands must have one dtype")
    kinds = [kind for each in gates if each.type.rank == 2 and (kind := each.type.quantisation)]
    if not all(each.is_constant for each in gates):
        if any(each.type.quantisation for each in gates):
            raise UnsupportedError("its quantised weights and biases must be constants")
        return apply(Concat(0), *gates)
    values, quantisation = np.concatenate([values_of(each) for each in gates]), None
    if any(len(kind.scales) > 1 and kind.axis != 0 for kind in kinds):
        raise UnsupportedError("its weights need one scale, or one for each row")
    if kinds and (units := len(values) // len(gates)):
        scales = np.concatenate([np.broadcast_to(kind.scales, units) for kind in kinds])
        zeros = np.concatenate([np.broadcast_to(kind.zero_points, units) for kind in kinds])
        quantisation = Quantisation(tuple(scales), tuple(zeros), 0)
    return constant_tensor(names.fresh(f"{gates[0].name}.gates"), values, None, quantisation)
