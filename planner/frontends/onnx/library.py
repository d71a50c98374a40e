"""What each operator of a model means: a converter, or a function body to inline."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import onnx
from onnx import defs

from ir.dtypes import DType
from ir.errors import GraphError, UnsupportedError
from ir.graph import Tensor
from ir.limits import MAX_NESTING, MAX_NODES, check_limit
from ir.names import brief, listing
from planner.frontends.onnx.builder import Value
from planner.frontends.onnx.registry import Converter, converter_for
from planner.frontends.onnx.structure import label, subgraphs, text
from planner.frontends.onnx.tensors import DTYPE_CODES

Opsets = Mapping[str, int]
"""The version of each domain. ONNX's own domain is the empty string."""

OLDEST_OPSET = 7
"""Before it, operators broadcast by other rules."""

_EARLY = {"LayerNormalization": 17, "SimplifiedLayerNormalization": 0}
"""What ONNX Runtime writes in ONNX's domain at any opset, and since when ONNX has it."""

_RANDOM = ("Random", "Bernoulli", "Multinomial")
_ONE_PROCESSOR = (
    "com.microsoft.nchwc.",
    "com.microsoft.Nhwc",
    "com.microsoft.QLinearConv",
    "com.ms.",
)

_TYPE_NAMES = {
    f"tensor({onnx.TensorProto.DataType.Name(code).lower()})": dtype
    for dtype, code in DTYPE_CODES.items()
}


def opsets_of(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    opsets = {_domain(each.domain): each.version for each in imports}
    newest = defs.onnx_opset_version()
    if opsets.get("", 1) > newest:
        raise UnsupportedError(
            f"the model has opset {opsets['']}, but the installed onnx package ends at {newest}. "
            "Upgrade onnx, or export with an older opset."
        )
    return opsets


@dataclass(frozen=True)
class Definition:
    converter: Converter | None
    function: onnx.FunctionProto | None
    """The model's own function of this name."""
    schema: defs.OpSchema | None

    @property
    def is_supported(self) -> bool:
        if self.converter or self.function:
            return True
        return self.schema is not None and has_body(self.schema)

    @cached_property
    def defaults(self) -> dict[str, onnx.AttributeProto]:
        """The value of each attribute that has one when a node leaves it out."""
        if self.function:
            return {each.name: each for each in self.function.attribute_proto}
        formal = self._attributes.items()
        return {name: each.default_value for name, each in formal if each.default_value.type}

    @cached_property
    def _attributes(self) -> Mapping[str, defs.OpSchema.Attribute]:
        return self.schema.attributes if self.schema else {}

    def check(self, node: onnx.NodeProto, operands: Sequence[Value | None]) -> None:
        """Refuse what the operator's schema rules out, so that converters can rely on it."""
        schema = self.schema
        if schema is None:
            return
        for what, count, low, high in (
            ("input", len(operands), schema.min_input, schema.max_input),
            ("output", len(node.output), schema.min_output, schema.max_output),
        ):
            if not low <= count <= high:
                raise GraphError(f"it can't have {count} {what}(s). Export the model again.")
        for attribute in node.attribute:
            if attribute.name not in self._attributes and not text(attribute.name).startswith("_"):
                raise GraphError(
                    f"version {schema.since_version} of it has no attribute {attribute.name}. "
                    "Check the model's opset."
                )

    def check_dtypes(self, operands: Sequence[Value | None]) -> None:
        allowed = self._operand_dtypes
        for index, operand in enumerate(operands if allowed else ()):
            name, dtypes = allowed[min(index, len(allowed) - 1)]
            if isinstance(operand, Tensor) and operand.type.dtype not in dtypes:
                raise GraphError(f"its input {name} can't be {operand.type.dtype}. Cast it first.")

    @cached_property
    def _operand_dtypes(self) -> list[tuple[str, set[DType]]]:
        return [
            (each.name, {_TYPE_NAMES[name] for name in each.types if name in _TYPE_NAMES})
            for each in (self.schema.inputs if self.schema else ())
        ]


class Definitions:
    def __init__(self, functions: Iterable[onnx.FunctionProto]) -> None:
        self._functions = {(_domain(f.domain), f.name, f.overload): f for f in functions}
        self._definitions: dict[tuple[str, str, str, int], Definition] = {}
        self._inlined_sizes: dict[int, int] = {}

    def definition(self, node: onnx.NodeProto, opsets: Opsets) -> Definition:
        domain = _domain(node.domain)
        key = (domain, text(node.op_type), node.overload, opsets.get(domain, 0))
        if key not in self._definitions:
            self._definitions[key] = self._define(*key)
        return self._definitions[key]

    def require_supported(self, nodes: Sequence[onnx.NodeProto], opsets: Opsets) -> None:
        """List every unsupported operator at once, those in sub-graphs and functions too."""
        missing: dict[str, list[str]] = {}
        self._survey(nodes, opsets, missing, 0)
        if missing:
            raise UnsupportedError(_unsupported(missing))

    def has_met(self, op_type: str) -> bool:
        """Whether `require_supported` found this operator of ONNX's, at any depth."""
        return any(key[:2] == ("", op_type) for key in self._definitions)

    def _define(self, domain: str, op_type: str, overload: str, version: int) -> Definition:
        converter = converter_for(domain, op_type)
        function = self._functions.get((domain, op_type, overload))
        schema = None if function else find_schema(domain, op_type, version)
        if function and not domain:
            return Definition(None, function, None)
        if not domain and op_type in _EARLY:
            schema = find_schema(domain, op_type, max(version, _EARLY[op_type]))
        elif not domain:
            oldest = find_schema(domain, op_type, max(version, OLDEST_OPSET))
            if not schema or not oldest or schema.since_version != oldest.since_version:
                return Definition(None, None, None)
        return Definition(converter, function, schema)

    def _survey(
        self,
        nodes: Sequence[onnx.NodeProto],
        opsets: Opsets,
        missing: dict[str, list[str]],
        depth: int,
    ) -> int:
        """Fill `missing`, and count the nodes that there will be once functions are inlined."""
        check_limit("the nesting of sub-graphs and functions", depth, MAX_NESTING)
        count = len(nodes)
        check_limit("the number of nodes", count, MAX_NODES)
        for node in nodes:
            definition = self.definition(node, opsets)
            if not definition.is_supported:
                domain = _domain(node.domain)
                kind = f"{domain}.{node.op_type}".lstrip(".")
                version = f"opset {opsets[domain]}" if domain in opsets else "no opset imported"
                missing.setdefault(f"{kind} ({version})", []).append(label(node))
            elif (function := definition.function) and not definition.converter:
                if id(function) not in self._inlined_sizes:
                    inner = {**opsets, **opsets_of(function.opset_import)}
                    size = self._survey(function.node, inner, missing, depth + 1)
                    self._inlined_sizes[id(function)] = size
                count += self._inlined_sizes[id(function)]
            for graph in subgraphs(node):
                count += self._survey(graph.node, opsets, missing, depth + 1)
        check_limit("the number of nodes", count, MAX_NODES)
        return count


def _unsupported(missing: Mapping[str, Sequence[str]]) -> str:
    lines = [
        f"{kind}: {len(found)} node(s), such as {brief(found[0])}"
        for kind, found in sorted(missing.items())
    ]
    remedy = "Export it without them or with a newer opset, or register custom operators."
    if any(kind.startswith(_RANDOM) for kind in missing):
        remedy += " Feed random numbers as inputs."
    if any(kind.startswith(_ONE_PROCESSOR) for kind in missing):
        remedy = (
            "ONNX Runtime laid it out for one processor. Use the model from before optimisation, "
            "or optimise it at the level ORT_ENABLE_EXTENDED."
        )
    return f"the model has unsupported operators:\n{listing(lines)}\n{remedy}"


@cache
def find_schema(domain: str, op_type: str, version: int) -> defs.OpSchema | None:
    try:
        return defs.get_schema(op_type, max(0, min(version, 2**31 - 1)), domain)
    except defs.SchemaError:
        return None


def has_body(schema: defs.OpSchema) -> bool:
    return bool(schema.has_function or schema.has_context_dependent_function)  # type: ignore[attr-defined]


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else text(name)
