"""Absurd input is refused clearly, by a process that has little memory and little time."""

import resource
import subprocess
import sys

import pytest
from onnx import TensorProto, helper

from ir import limits


def cap():
    resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))


def compile_capped(path):
    command = [sys.executable, "-m", "planner", "compile", str(path)]
    return subprocess.run(command, capture_output=True, text=True, preexec_fn=cap)


def text(inputs, body):
    return f"graph g({inputs}) {{ {body} return x }}".encode()


def nested(depth):
    body = "graph g(c: bool[]) { y = Not(c) return y }"
    for _ in range(depth):
        other = "graph g(c: bool[]) { y = Not(c) return y }"
        body = (
            f"graph g(c: bool[]) {{ y = If(c, c, then_body={body}, else_body={other}) return y }}"
        )
    return body.encode()


def onnx_model(nodes, initializers=()):
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, [1])
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, "g", [x], [y], list(initializers))
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]).SerializeToString()


def doubling(count):
    """A constant that doubles at each node."""
    nodes = [helper.make_node("Concat", [f"c{i}"] * 2, [f"c{i + 1}"], axis=0) for i in range(count)]
    nodes.append(helper.make_node("Add", ["x", f"c{count}"], ["y"]))
    return onnx_model(nodes, [helper.make_tensor("c0", TensorProto.FLOAT, [2], [1, 2])])


def many_nodes():
    """Protobuf merges repeated fields, so one more empty node costs two bytes."""
    nodes = b"\x0a\x00" * (limits.MAX_NODES + 1)
    size, length = len(nodes), b""
    while size:
        size, low = divmod(size, 128)
        length += bytes([low | (128 if size else 0)])
    return onnx_model([helper.make_node("Neg", ["x"], ["y"])]) + b"\x3a" + length + nodes


CASES = {
    "rank": lambda: text(f"x: float32[{'1,' * 100}]", ""),
    "tensor bytes": lambda: text("x: float32[1000000000,1000000000]", ""),
    "nesting": lambda: nested(limits.MAX_NESTING + 1),
    "deep nesting": lambda: nested(5000),
    "folding": lambda: doubling(60),
    "nodes": many_nodes,
}


@pytest.mark.parametrize("case", CASES)
def test_past_a_limit(case, tmp_path):
    (tmp_path / "model").write_bytes(CASES[case]())
    result = compile_capped(tmp_path / "model")
    assert result.returncode == 2 and "past the limit" in result.stderr, result.stderr[-500:]


def test_past_the_limit_on_file_size(tmp_path):
    with (tmp_path / "model").open("wb") as file:
        file.write(b"graph ")
        file.truncate(limits.MAX_TEXT_BYTES + 1)
    result = compile_capped(tmp_path / "model")
    assert result.returncode == 2 and "past the limit" in result.stderr


@pytest.mark.parametrize(
    "model", [nested(limits.MAX_NESTING), doubling(36)], ids=["nesting", "folding"]
)
def test_just_within_the_limits(model, tmp_path):
    (tmp_path / "model").write_bytes(model)
    result = compile_capped(tmp_path / "model")
    assert result.returncode == 0, result.stderr[-500:]
