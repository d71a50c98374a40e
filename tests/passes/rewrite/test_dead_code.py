from passes.rewrite.dead_code import remove_dead_code
from tests.support.graphs import graph


def survivors(body):
    return [node.label for node in remove_dead_code(graph("x: float32[4]", body)).nodes]


def test_a_chain_that_nothing_reads_is_removed():
    assert survivors("a = Neg(x)  b = Relu(a)  y = Abs(x)  return y") == ["Abs y"]


def test_kept_tensors_states_and_effects_stay():
    body = """constant zero: float32[4] = 0  state s = zero
              a = Neg(x)  n = Add(s, x)  do Opaque(x, name="log", types=[])  dead = Abs(x)
              update s = n  keep a  return x"""
    assert survivors(body) == ["Neg a", "Add n", "log"]
