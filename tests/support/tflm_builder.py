"""Building small .tflite files for tests.

    model = TfliteBuilder()
    x = model.input((1, 8, 8, 3), "int8", scale=0.05, zero_point=-3)
    w = model.constant(weights, scale=[0.01] * 4)
    y = model.tensor((1, 8, 8, 4), "int8", scale=0.1)
    model.op("CONV_2D", [x, w, bias], [y], options("Conv2DOptions", stride_w=1, stride_h=1))
    data = model.build([y])

Tensors are indices, and None is an absent operand. Options have the schema's names.
"""

import numpy as np

from planner.formats.tflite.flatbuffer import Table, encode
from planner.formats.tflite.schema import enum_values, fields_of

SAME, VALID = 0, 1
RELU, RELU_N1_TO_1, RELU6, TANH = 1, 2, 3, 4


def options(kind, **values):
    assert set(values) <= set(fields_of(kind)), f"{kind} has {list(fields_of(kind))}"
    return Table(kind, **values)


class TfliteBuilder:
    def __init__(self, parent=None):
        self.root = parent.root if parent else self
        if parent is None:
            self.buffers, self.codes, self.subgraphs = [Table("Buffer")], [], []
        self.number = len(self.root.subgraphs)
        self.root.subgraphs.append(self)
        self.tensors, self.inputs, self.outputs, self.operators = [], [], [], []

    def subgraph(self):
        """Another subgraph. Set its `outputs`, and refer to it by its `number`."""
        return TfliteBuilder(self)

    def tensor(self, shape, dtype="float32", scale=None, zero_point=0, axis=0, name=None, **fields):
        if scale is not None:
            scales = np.atleast_1d(scale).tolist()
            fields["quantization"] = Table(
                "QuantizationParameters",
                scale=scales,
                zero_point=np.broadcast_to(zero_point, len(scales)).tolist(),
                quantized_dimension=axis,
            )
        index = len(self.tensors)
        kind = enum_values("TensorType")[str(dtype).upper()]
        name = (name or f"t{index}").encode()
        self.tensors.append(Table("Tensor", shape=tuple(shape), type=kind, name=name, **fields))
        return index

    def input(self, *arguments, **keywords):
        self.inputs.append(self.tensor(*arguments, **keywords))
        return self.inputs[-1]

    def variable(self, *arguments, **keywords):
        return self.tensor(*arguments, is_variable=True, **keywords)

    def constant(self, value, **keywords):
        """An array keeps its dtype. Python integers become int32, and floats float32."""
        if not hasattr(value, "dtype"):
            value = np.asarray(value)
            value = value.astype({"i": np.int32, "f": np.float32, "b": bool}[value.dtype.kind])
        self.root.buffers.append(Table("Buffer", data=np.frombuffer(value.tobytes(), np.uint8)))
        buffer = len(self.root.buffers) - 1
        return self.tensor(value.shape, value.dtype, buffer=buffer, **keywords)

    def op(self, name, inputs, outputs, options=None, **fields):
        """Add an operator, and return its first result. An unknown name is a custom operator."""
        if name not in self.root.codes:
            self.root.codes.append(name)
        if options is not None:
            fields["builtin_options"] = options
        self.operators.append(
            Table(
                "Operator",
                opcode_index=self.root.codes.index(name),
                inputs=tuple(-1 if index is None else index for index in inputs),
                outputs=tuple(outputs),
                **fields,
            )
        )
        return outputs[0] if outputs else None

    def build(self, outputs, **fields):
        self.outputs = outputs
        subgraphs = [
            Table(
                "SubGraph",
                tensors=each.tensors,
                inputs=each.inputs,
                outputs=each.outputs,
                operators=each.operators,
            )
            for each in self.subgraphs
        ]
        codes = [operator_code(name) for name in self.codes]
        tables = {"operator_codes": codes, "subgraphs": subgraphs, "buffers": self.buffers}
        return encode(Table("Model", version=3, **tables, **fields))


def operator_code(name):
    builtins = enum_values("BuiltinOperator")
    custom = {} if name in builtins else {"custom_code": name.encode()}
    if name == "BROADCAST_TO":
        custom["version"] = 2  # LiteRT has no version 1.
    code = builtins.get(name, builtins["CUSTOM"])
    return Table(
        "OperatorCode", builtin_code=code, deprecated_builtin_code=min(code, 127), **custom
    )
