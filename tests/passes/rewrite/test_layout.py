"""Channels move to the last axis, and transposes are left only where they must be."""

import numpy as np
import pytest

from ir.ops.spatial import is_channels_first
from ir.validate import validate
from passes.rewrite.canonical import rewrite
from passes.settings import Settings
from planner.targets.numpy.evaluate import evaluate
from tests.support.graphs import Permissive, graph

WINDOW = "window=Window(size=[2,2], strides=[1,1], dilations=[1,1], before=[0,0], after=[0,0])"
POOL = f'p = Pool(x, reduction="max", {WINDOW})'


class WantsLast(Permissive):
    def wants_channels_last(self, node):
        return is_channels_first(node.op)


def outputs(source):
    random = np.random.default_rng(0)
    values = {t: np.float32(random.standard_normal(t.type.shape)) for t in source.inputs}
    for node in source.nodes:
        found = evaluate(node, [values.get(each, each.value) for each in node.operands])
        values.update(zip(node.results, found, strict=True))
    return [values[each] for each in source.outputs]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (f"{POOL} y = Neg(p)", "Transpose MaxPool Neg Transpose"),
        (
            f"constant c: float32[3,1,1] = [1, 2, 3] {POOL} y = Mul(p, c)",
            "Transpose MaxPool Mul Transpose",
        ),
        (
            f"{POOL} a, b = Split(p, axis=1, sizes=[1,2]) y = Concat(b, a, axis=1)",
            "Transpose MaxPool Split Concat Transpose",
        ),
        (
            f"{POOL} a = Softmax(p, axis=1) b = Pad(a, before=[0,1,0,2], after=[0,0,0,0]) "
            "y = Slice(b, starts=[0,1,0,1], sizes=[1,2,3,2], steps=[1,1,1,2])",
            "Transpose MaxPool Softmax Pad Slice Transpose",
        ),
        (
            f'{POOL} y = Reduce(p, reduction="mean", axes=[2,3], keep_dims=false)',
            "Transpose MaxPool ReduceMean",
        ),
        (
            f'{POOL} y = Reduce(p, reduction="max", axes=[3], keep_dims=false)',
            "Transpose MaxPool Transpose ReduceMax",
        ),
        (
            f'{POOL} m = Reduce(p, reduction="mean", axes=[2,3]) y = Reshape(m, shape=[3])',
            "Transpose MaxPool ReduceMean Reshape",
        ),
        (f"{POOL} y = Reshape(p, shape=[36])", "Transpose MaxPool Transpose Reshape"),
        (
            f'a = Transpose(x, permutation=[0,3,1,2]) p = Pool(a, reduction="max", {WINDOW}) '
            "y = Transpose(p, permutation=[0,2,3,1])",
            "MaxPool",
        ),
        (
            "a = Reshape(x, shape=[60]) b = Identity(a) c = Reshape(b, shape=[1,3,4,5]) y = Neg(c)",
            "Neg",
        ),
    ],
)
def test_regions_grow_and_transposes_cancel(body, expected):
    source = graph("x: float32[1,3,4,5]", f"{body} return y")
    result = rewrite(source, WantsLast(), Settings())
    validate(result)
    assert " ".join(node.op.kind for node in result.nodes) == expected
    np.testing.assert_allclose(outputs(result), outputs(source), rtol=1e-6)


def test_a_view_that_requantises_is_not_idle():
    half, quarter = (f"int8[4]{{scales=[{s}], zero_points=[0]}}" for s in (0.5, 0.25))
    source = graph(f"x: {half}", f"a: {quarter} = Identity(x) y: {quarter} = Relu(a) return y")
    assert len(rewrite(source, WantsLast(), Settings()).nodes) == 2
