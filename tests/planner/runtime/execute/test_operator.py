import numpy as np
import pytest

import planner
from planner import BindingError, OperandCountError, OperandTypeError, Operator, TensorAllocator

FOUR = TensorAllocator((4,)).type


def holding(*values):
    tensor = TensorAllocator((len(values),))
    tensor.import_memory(np.array(values, np.float32))
    return tensor


def subtraction(**options):
    def kernel(op):
        np.subtract(op["a"], op["b"], out=op["y"])

    return Operator("subtract", {"a": FOUR, "b": FOUR}, {"y": FOUR}, kernel, **options)


def evaluated(kernel):
    operator, y = Operator("probe", {"x": FOUR}, {"y": FOUR}, kernel), holding(0, 0, 0, 0)
    operator.bind([holding(1, 2, 3, 4)], [y])
    operator.eval()
    return y.array.tolist()


def test_an_operator_is_bound_once_and_follows_its_tensors():
    a, b, y = holding(5, 6, 7, 8), holding(1, 1, 1, 1), TensorAllocator((4,))
    operator = subtraction()
    operator.bind({"b": b, "a": a}, {"y": y})
    y.allocate()
    operator.eval()
    assert y.array.tolist() == [4, 5, 6, 7]
    b.import_memory(np.full(4, 5, np.float32))
    operator.eval()
    assert y.array.tolist() == [0, 1, 2, 3]
    a.region.repoint(np.zeros(4, np.float32))
    operator.eval()
    assert y.array.tolist() == [-5] * 4
    y.free()
    with pytest.raises(BindingError, match="not bound"):
        operator.eval()


def test_eval_needs_a_binding():
    with pytest.raises(BindingError, match=r"bind\(\) before eval"):
        subtraction().eval()


def test_a_wrong_count_name_or_size_has_its_own_error():
    four = holding(1, 2, 3, 4)
    for inputs in ([four], [four] * 3, {"a": four, "c": four}):
        with pytest.raises(OperandCountError, match=r"2 input\(s\) \(a, b\)"):
            subtraction().bind(inputs, [four])
    for wrong in (holding(1, 2), TensorAllocator((4,), "int32"), np.zeros(4, np.float32)):
        with pytest.raises(OperandTypeError, match=r"output y is declared float32\[4\]"):
            subtraction().bind([four, four], [wrong])
    with pytest.raises(OperandTypeError, match="32 bytes of scratch"):
        subtraction(scratch_bytes=32).bind([four, four], [four], four)


def test_a_constant_is_no_output():
    four, constant = holding(1, 2, 3, 4), TensorAllocator((4,))
    constant.bind(planner.Region.constant(np.ones(4, np.float32)))
    with pytest.raises(planner.StorageError, match="read-only"):
        subtraction().bind([four, four], [constant])


def test_blocks_end_at_the_tensors_end():
    def kernel(op):
        for start in (0, 3):
            op.writable_block("y", start, 3)[...] = op.readable_block("x", start, 3) + start

    assert evaluated(kernel) == [1, 2, 3, 7]


@pytest.mark.parametrize(
    ("kernel", "error", "problem"),
    [
        (lambda op: op.readable_block("x", 5, 1), BindingError, "has 4"),
        (lambda op: op.readable_block("x", -1, 1), BindingError, "has 4"),
        (lambda op: op.writable_block("x", 0, 1), BindingError, "no output named 'x'"),
        (lambda op: op["z"], BindingError, "It has: y, x"),
        (lambda op: op.readable_block("y", 0, 1).fill(0), ValueError, "read-only"),
        (lambda op: op["x"].fill(0), ValueError, "read-only"),
    ],
)
def test_a_kernel_stays_within_what_it_was_given(kernel, error, problem):
    with pytest.raises(error, match=problem):
        evaluated(kernel)


def test_arguments_of_the_wrong_kind_are_named():
    with pytest.raises(OperandTypeError, match="need names"):
        Operator("print", [FOUR], {}, print)
    operator, x = Operator("print", {"x": FOUR}, {}, print), holding(1, 2, 3, 4)
    with pytest.raises(OperandCountError, match="a list or a dict"):
        operator.bind(x, [])
    with pytest.raises(OperandTypeError, match="scratch"):
        operator.bind([x], [], bytearray(4))
