"""Registering an operator of the user's own."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from ir.build.builder import GraphBuilder
from ir.errors import GraphError, InputError, OperandCountError, UnsupportedError
from ir.graph import Node, Tensor
from ir.names import did_you_mean
from ir.op import Types
from ir.ops.foreign import Attribute, Custom
from ir.types import TensorType
from passes.target import Contract

UserKernel = Callable[[Any], object]
"""Is given a `KernelContext`."""

_REGISTERED: dict[str, "CustomOperator"] = {}


@dataclass(frozen=True)
class CustomOperator:
    """What `custom_operator` returns. Call it to add a node to a graph."""

    name: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    kernel: UserKernel
    types: Callable[..., TensorType | Sequence[TensorType]]
    scratch_bytes: int | Callable[..., int]
    in_place: tuple[str, ...]
    allocates: bool

    def __call__(self, builder: GraphBuilder, /, *operands: Tensor, **attributes: Any) -> Any:
        """The node's result, or a tuple if it has several."""
        op = self._op(tuple(operand.type for operand in operands), attributes)
        results = builder.apply_many(op, *operands)
        return results[0] if len(results) == 1 else results

    def _op(self, operands: Types, attributes: Mapping[str, Any]) -> Custom:
        saved = tuple(
            Attribute(name, self._plain(name, attributes[name])) for name in sorted(attributes)
        )
        return Custom(self.name, self._result_types(operands, saved), saved)

    def _contract(self, node: Node) -> Contract:
        op = _custom(node)
        # A saved plan may have been made with another definition under the same name.
        now = self._result_types(node.operand_types, op.attributes)
        if [(t.dtype, t.shape) for t in now] != [(t.dtype, t.shape) for t in op.types]:
            raise GraphError(
                f"{self.name} is registered to give ({', '.join(map(str, now))}), but was planned "
                f"to give ({', '.join(map(str, op.types))}). Compile the model again."
            )
        return Contract(
            in_place=tuple(map(self.inputs.index, self.in_place)),
            scratch_bytes=self._scratch(node),
            allocates=self.allocates,
        )

    def _result_types(self, operands: Types, attributes: Sequence[Attribute]) -> Types:
        if len(operands) != len(self.inputs):
            raise OperandCountError(
                f"{self.name} takes {len(self.inputs)} input(s) ({', '.join(self.inputs)}), "
                f"but was given {len(operands)}. Check the node and the registration."
            )
        given = self._ask("types", self.types, operands, attributes)
        types = tuple(given) if isinstance(given, Sequence) else (given,)
        if len(types) != len(self.outputs) or not all(isinstance(t, TensorType) for t in types):
            raise OperandCountError(
                f"{self.name}'s types gave {given!r}. "
                f"Give one TensorType for each of {', '.join(self.outputs)}."
            )
        if self.allocates and any(each.dtype.is_object for each in types):
            raise UnsupportedError(f"{self.name} can't allocate objects. Leave allocates out.")
        return types

    def _scratch(self, node: Node) -> int:
        size: Any = self.scratch_bytes
        if callable(size):
            size = self._ask("scratch_bytes", size, node.operand_types, _custom(node).attributes)
        if not isinstance(size, Integral) or int(size) < 0:
            raise InputError(f"{self.name}'s scratch_bytes is {size!r}. Give a number of bytes.")
        return int(size)

    def _ask(
        self, role: str, rule: Callable[..., Any], operands: Types, attributes: Sequence[Attribute]
    ) -> Any:
        try:
            return rule(*operands, **{each.name: each.value for each in attributes})
        except (TypeError, ValueError, LookupError, ArithmeticError, AttributeError) as error:
            raise GraphError(
                f"{self.name}'s {role} failed on ({', '.join(map(str, operands))}): {error}. "
                "It is called with each input's type, and each attribute as a keyword."
            ) from error

    def _plain(self, name: str, value: Any, is_item: bool = False) -> Any:
        if isinstance(value, str):
            return value
        if isinstance(value, Real):
            return int(value) if isinstance(value, Integral) else float(value)
        if isinstance(value, tuple | list) and not is_item:
            return tuple(self._plain(name, item, is_item=True) for item in value)
        raise UnsupportedError(
            f"{self.name}'s attribute {name} holds a {type(value).__name__}. "
            "Give numbers or strings, or pass it as an input."
        )


def custom_operator(
    name: str,
    *,
    inputs: Sequence[str],
    outputs: Sequence[str],
    types: Callable[..., TensorType | Sequence[TensorType]],
    scratch_bytes: int | Callable[..., int] = 0,
    in_place: Sequence[str] = (),
    allocates: bool = False,
) -> Callable[[UserKernel], CustomOperator]:
    """Register the decorated kernel as `name`, which for an ONNX node is `domain.op_type`.

    `types` and `scratch_bytes` are given each input's type, and the attributes as keywords. The
    first output may replace any input in `in_place`. Registering a name again replaces it.
    """
    ins, outs, replaced = (
        (names,) if isinstance(names, str) else tuple(names)
        for names in (inputs, outputs, in_place)
    )
    if not isinstance(name, str) or not name or not callable(types):
        raise InputError("a custom operator needs a name, and a function that gives its types.")
    if not outs or len({*ins, *outs}) != len(ins) + len(outs):
        raise InputError(f"{name} needs an output, and a different name for each input and output.")
    if not set(replaced) <= set(ins) or (replaced and allocates):
        raise InputError(f"{name}'s in_place must name inputs, and can't go with allocates.")

    def register(kernel: UserKernel) -> CustomOperator:
        defined = CustomOperator(name, ins, outs, kernel, types, scratch_bytes, replaced, allocates)
        _REGISTERED[name] = defined
        return defined

    return register


def is_registered(name: str) -> bool:
    return name in _REGISTERED


def registered(name: str) -> CustomOperator:
    if name not in _REGISTERED:
        raise UnsupportedError(
            f"the custom operator {name} is not registered, and a plan holds no code. Import the "
            "module that calls planner.custom_operator for it first, or give `planner --plugin "
            f"FILE.py`.{did_you_mean(name, _REGISTERED)}"
        )
    return _REGISTERED[name]


def _custom(node: Node) -> Custom:
    assert isinstance(node.op, Custom)
    return node.op
