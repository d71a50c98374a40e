"""What the header says of each input, output and kept tensor."""

import re
from collections.abc import Callable, Iterator

from ir.dims import upper
from ir.dtypes import DType
from ir.graph import Graph, Tensor
from ir.rewrite import Names
from planner.targets.c.operands import Constant, table
from planner.targets.c.syntax import c_type, commented, float_literal
from planner.targets.c.weights import Weights

_Number = Callable[[str, float, DType], str]


def tensor_macros(graph: Graph, name: str, weights: Weights) -> str:
    """Scales and zero points join external weights, since an update changes them."""

    def number(macro: str, value: float, dtype: DType) -> str:
        if not weights.is_external:
            return f"{macro} {float_literal(value) if dtype.is_float else f'({value})'}"
        constant = table("of an input or an output", [value], dtype).base
        assert isinstance(constant, Constant)
        index = weights.member(constant).offset // 4
        return f"{macro}(weights) (((const {c_type(dtype)} *)(weights))[{index}])"

    lines: list[str] = []
    for role, group in (("input", graph.inputs), ("output", graph.outputs), ("kept", graph.kept)):
        taken = Names()
        for index, tensor in enumerate(group):
            label = taken.fresh(macro_word(tensor.name) or "UNNAMED")
            lines.append(f"/* {commented(tensor.name)}: {commented(str(tensor.type))} */")
            lines.append(f"#define {name.upper()}_{role.upper()}_INDEX_{label} {index}")
            macros = _macros(f"{name}_{role}_{index}".upper(), tensor, number)
            lines += [f"#define {macro}" for macro in macros]
            lines += [f"typedef {c_type(tensor.type.dtype)} {name}_{role}_{index}_t;", ""]
    return "\n".join(lines)


def macro_word(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "_", text).upper()[-60:].strip("_")


def _macros(prefix: str, tensor: Tensor, number: _Number) -> Iterator[str]:
    kind = tensor.type
    shape = [upper(dim) for dim in kind.shape]
    yield f"{prefix}_BYTES {kind.nbytes}"
    yield f"{prefix}_ELEMENTS {kind.nbytes // kind.itemsize}"
    yield f'{prefix}_TYPE "{kind.dtype}"'
    yield f"{prefix}_RANK {kind.rank}"
    yield f"{prefix}_SHAPE {{{', '.join(map(str, shape or [1]))}}}"
    for axis, dim in enumerate(shape):
        yield f"{prefix}_DIM_{axis} {dim}"
    if kind.quantisation and len(kind.quantisation.scales) == 1:
        yield number(f"{prefix}_SCALE", kind.quantisation.scale, DType.FLOAT32)
        yield number(f"{prefix}_ZERO_POINT", kind.quantisation.zero_point, DType.INT32)
