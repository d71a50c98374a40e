import math
import runpy

import numpy as np
import pytest

import planner
from planner import InputError, Runtime, StateError
from tests.support.needs import ROOT
from tests.support.runs import dirty_arena
from tests.support.runtime_cases import X, chain, compiled, hooked


def accumulator(before=None, after=None, **options):
    builder = planner.Builder()
    x, s = builder.input("x", (4,)), builder.state("s", np.ones(4, np.float32))
    total = builder.add(s, before(builder, x) if before else x)
    builder.update(s, total)
    y = builder.add(builder.mul(after(builder, total) if after else total, 2), 1)
    return planner.compile(builder.build({"y": y}), **options)


def first(runtime):
    return runtime.run({"x": X})["y"][0]


@pytest.mark.parametrize("options", [{}, {"io": "caller"}, {"without": ["reuse"]}])
def test_state_is_initialised_and_survives_other_users_of_the_arena(options):
    plan = accumulator(**options)
    arena = dirty_arena(plan)
    runtime, other = Runtime(plan, arena), Runtime(plan, arena)
    for expected in (5, 7, 9):
        assert first(runtime) == first(other) == expected
        arena[...] = 0xFF


def test_state_is_read_set_reset_saved_and_loaded(tmp_path):
    runtime, other = Runtime(accumulator()), Runtime(accumulator())
    first(runtime)
    read = runtime.read_state()
    runtime.save_state(tmp_path / "state.npz")
    assert first(runtime) == 7
    assert read["s"].tolist() == [2, 3, 4, 5]
    other.load_state(tmp_path / "state.npz")
    runtime.set_state(read)
    assert first(other) == first(runtime) == 7
    runtime.reset_state()
    assert first(runtime) == 5


def swapping(**options):
    body = "p = Identity(v)\nq = Identity(u)\ny = Sub(u, v)\nreturn p, q, y"
    return compiled("u: float32[4], v: float32[4]", body, state={"u": "p", "v": "q"}, **options)


@pytest.mark.parametrize("without", [[], ["reuse"]])
def test_outputs_become_the_next_runs_inputs_all_at_once(without):
    runtime = Runtime(swapping(without=without))
    runtime.set_state({"u": X})
    assert [runtime.run({})["y"][3] for _ in range(3)] == [4, -4, 4]


@pytest.mark.parametrize("wrong", [{"w": X}, {"v": X[:2]}, {"v": X.astype(int)}])
def test_a_refused_state_changes_nothing(wrong):
    runtime = Runtime(swapping())
    with pytest.raises(InputError, match="state"):
        runtime.set_state({"u": X, **wrong})
    assert not runtime.read_state()["u"].any()


def test_a_saved_state_must_be_whole_and_of_this_model(tmp_path):
    np.savez(tmp_path / "part.npz", u=X)
    with pytest.raises(InputError, match="no value is given for state v"):
        Runtime(swapping()).load_state(tmp_path / "part.npz")
    with pytest.raises(InputError, match="no state named 'u'"):
        Runtime(chain()).load_state(tmp_path / "part.npz")


def test_a_failure_before_the_state_is_written_leaves_it_whole():
    divisors = iter([1, 0, 1])
    runtime = Runtime(accumulator(before=hooked(lambda: 1 / next(divisors))))
    first(runtime)
    with pytest.raises(ZeroDivisionError):
        first(runtime)
    assert first(runtime) == 7


def test_half_updated_state_is_never_used():
    divisors = iter([0, 1])
    runtime = Runtime(accumulator(after=hooked(lambda: 1 / next(divisors))))
    with pytest.raises(ZeroDivisionError):
        first(runtime)
    for use in (lambda: first(runtime), runtime.read_state):
        with pytest.raises(StateError, match="reset_state"):
            use()
    runtime.set_state({"s": X})
    assert first(runtime) == 5


def whole_sequence_logits(tokens, weights, layers, heads):
    """The decoder with no cache, in plain numpy."""

    def norm(x):
        return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)

    count = len(tokens)
    x = weights["tokens"][tokens].astype(float) + weights["positions"][:count]
    for layer in range(layers):
        q, k, v = (
            (norm(x) @ weights[f"{name}{layer}"]).reshape(count, heads, -1).swapaxes(0, 1)
            for name in ("query", "key", "value")
        )
        shares = np.tril(np.exp(q @ k.swapaxes(1, 2) / np.sqrt(q.shape[-1])))
        mixed = (shares / shares.sum(-1, keepdims=True)) @ v
        x = x + mixed.swapaxes(0, 1).reshape(count, -1) @ weights[f"mix{layer}"]
        wide = norm(x) @ weights[f"up{layer}"]
        x = x + wide * (1 + np.vectorize(math.erf)(wide / 2**0.5)) / 2 @ weights[f"down{layer}"]
    return norm(x) @ weights["logits"]


def test_decoding_with_a_cache_in_place_matches_the_whole_sequence():
    example = runpy.run_path(str(ROOT / "examples" / "decode.py"))
    weights, tokens = example["seeded_weights"](), list(b"a short prompt")
    plan = planner.compile(example["decoder"](weights))
    runtime = Runtime(plan, dirty_arena(plan))
    logits = np.concatenate([runtime.run({"token": [token]})["logits"] for token in tokens])
    expected = whole_sequence_logits(tokens, weights, example["LAYERS"], example["HEADS"])
    np.testing.assert_allclose(logits, expected, atol=1e-4 * np.abs(expected).max())
    # The arena has no room for a copy of even one cache.
    assert plan.arena_bytes < runtime.read_state()["keys0"].nbytes / 4
    assert planner.check(plan).runs == 3
