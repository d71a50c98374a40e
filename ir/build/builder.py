"""Building a graph in Python, with types inferred as it grows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ir.build.arguments import as_array, as_shape, as_tensor, as_tensors
from ir.dims import Dim
from ir.dtypes import Array, DType, pack, unpack
from ir.errors import GraphError
from ir.graph import Graph, Node, State, Tensor
from ir.op import Op
from ir.ops.views import Identity
from ir.rewrite import Names, replace_tensors
from ir.types import Quantisation, TensorType
from ir.validate import infer, validate


def constant_tensor(
    name: str,
    value: ArrayLike,
    dtype: DType | DTypeLike | None = None,
    quantisation: Quantisation | None = None,
) -> Tensor:
    """A constant that shares an array's memory, unless it must be converted or packed."""
    array = np.asarray(value)
    element = DType.of(array.dtype if dtype is None else dtype)
    stored = pack(array.astype(element.numpy, copy=False), element).view()
    stored.flags.writeable = False
    return Tensor(name, TensorType(element, array.shape, quantisation), stored)


class GraphBuilder:
    """Adds operators to a graph, one at a time. Each is checked as it is added."""

    def __init__(self, name: str = "main", reserved: Iterable[str] = ()) -> None:
        """Generated names avoid those in `reserved`, which may be given explicitly later."""
        self.name = name
        self.nodes: list[Node] = []
        self._names = Names(reserved)
        self._inputs: list[Tensor] = []
        self._states: dict[Tensor, State] = {}

    def fresh_name(self, stem: str) -> str:
        return self._names.fresh(stem)

    def input(
        self,
        name: str,
        shape: Sequence[Dim],
        dtype: DType | DTypeLike = "float32",
        quantisation: Quantisation | None = None,
    ) -> Tensor:
        kind = TensorType(DType.of(dtype), as_shape("the shape", shape), quantisation)
        tensor = Tensor(self._claim(name), kind)
        self._inputs.append(tensor)
        return tensor

    def constant(
        self,
        value: ArrayLike,
        dtype: DType | DTypeLike | None = None,
        *,
        name: str | None = None,
        quantisation: Quantisation | None = None,
    ) -> Tensor:
        """Python floats become float32 unless `dtype` says otherwise. An array isn't copied."""
        array = as_array(value, None if dtype is None else DType.of(dtype))
        if dtype is None and not hasattr(value, "dtype") and array.dtype == np.float64:
            dtype = DType.FLOAT32
        return constant_tensor(self._name(name, "constant"), array, dtype, quantisation)

    def state(
        self, name: str, initial: ArrayLike, quantisation: Quantisation | None = None
    ) -> Tensor:
        """A value that survives between runs. `update` says what it becomes."""
        first = self.constant(
            initial, name=self.fresh_name(f"{name}_initial"), quantisation=quantisation
        )
        current = Tensor(self._claim(name), first.type)
        self._states[current] = State(current, current, first)
        return current

    def update(self, state: Tensor, value: Tensor) -> None:
        if as_tensor(state) not in self._states:
            raise GraphError(f"{state.name} is not a state of this graph. Declare it with state().")
        self._states[state] = replace(self._states[state], next=as_tensor(value))

    def apply(
        self,
        op: Op,
        *operands: Tensor,
        name: str | None = None,
        quantisation: Quantisation | None = None,
    ) -> Tensor:
        """Add an operator that has one result."""
        results = self.apply_many(op, *operands, names=[name], quantisation=quantisation)
        return results[0]

    def apply_many(
        self,
        op: Op,
        *operands: Tensor,
        names: Sequence[str | None] | None = None,
        quantisation: Quantisation | None = None,
    ) -> tuple[Tensor, ...]:
        """Add an operator that has any number of results."""
        op = self._accepted(op)
        label = " ".join(map(str, filter(None, [op.kind, *(names or [])[:1]])))
        types = infer(op, tuple(as_tensor(operand).type for operand in operands), label)
        if names is not None and len(names) != len(types):
            raise GraphError(f"{label} has {len(types)} result(s), not {len(names)}")
        if quantisation is not None:
            types = tuple(replace(each, quantisation=quantisation) for each in types)
        results = tuple(
            Tensor(self._name(name, op.kind.lower()), each)
            for name, each in zip(names or [None] * len(types), types, strict=True)
        )
        self.nodes.append(Node(op, operands, results))
        return results

    def build(self, outputs: Tensor | Sequence[Tensor] | Mapping[str, Tensor]) -> Graph:
        """The finished, validated graph. A mapping gives its outputs their names."""
        if isinstance(outputs, Tensor):
            outputs = [outputs]
        named: list[tuple[str | None, Tensor]]
        if isinstance(outputs, Mapping):
            named = [(name, as_tensor(tensor)) for name, tensor in outputs.items()]
        else:
            named = [(None, tensor) for tensor in as_tensors("outputs", outputs)]
        computed = {result for node in self.nodes for result in node.results}
        renamed: dict[Tensor, Tensor] = {}
        returned: list[Tensor] = []
        for name, tensor in named:
            is_renamed = name is not None and name != tensor.name
            if name and is_renamed and tensor in computed and tensor not in returned:
                renamed[tensor] = replace(tensor, name=self._claim(name))
            elif is_renamed or tensor in self._states or tensor in renamed:
                tensor = self.apply(Identity(), tensor, name=name)
            returned.append(tensor)
        states = tuple(self._states.values())
        graph = Graph(
            tuple(self._inputs), tuple(self.nodes), tuple(returned), states, (), self.name
        )
        graph = replace_tensors(graph, renamed)
        validate(graph)
        return graph

    def _accepted(self, op: Op) -> Op:
        """Importers make their own operators, so only users' builder spends time checking them."""
        return op

    def _name(self, given: str | None, stem: str) -> str:
        return self.fresh_name(stem) if given is None else self._claim(given)

    def _claim(self, name: str) -> str:
        if not isinstance(name, str):
            raise GraphError(f"a tensor's name is {name!r}. Give a string.")
        return name if name in self._names else self._names.fresh(name)


def transposed(constant: Tensor, permutation: tuple[int, ...], name: str) -> Tensor:
    """A view of a constant with its axes permuted, which keeps its origin."""
    quantisation = constant.type.permuted(permutation).quantisation
    value = values_of(constant).transpose(permutation)
    view = constant_tensor(name, value, constant.type.dtype, quantisation)
    return replace(view, origin=constant.origin)


def values_of(constant: Tensor) -> Array:
    assert constant.value is not None
    return unpack(constant.value, constant.type.dtype, constant.type.static_shape)
