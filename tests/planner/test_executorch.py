import random
from types import SimpleNamespace

import pytest

from planner.executorch import memory_planning_pass, plan_memory
from tests.support.needs import need_module

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module")
def torch():
    return need_module("torch")


@pytest.fixture(scope="module")
def exir(torch):
    return need_module("executorch.exir")


@pytest.mark.slow
def test_the_program_is_smaller_and_computes_what_torch_does(torch, exir):
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            widths = [8, 48, 40, 56, 16, 64, 24, 8]
            self.layers = torch.nn.ModuleList(map(torch.nn.Linear, widths, widths[1:]))

        def forward(self, x):
            y = x
            for layer in self.layers:
                y = layer(y).relu()
            return torch.cond(x.sum() > 0, lambda t: t.sin() * 2, lambda t: t.cos() + 1, (y,)) + x

    torch.manual_seed(0)
    model, x = Model().eval(), torch.rand(64, 8)
    exported = torch.export.export(model, (x,))
    ours, theirs = (
        exir.to_edge(exported).to_executorch(exir.ExecutorchBackendConfig(**options))
        for options in ({"memory_planning_pass": memory_planning_pass()}, {})
    )
    sizes = [p.executorch_program.execution_plan[0].non_const_buffer_sizes for p in (ours, theirs)]
    assert sizes[0][1] < sizes[1][1]
    program = need_module("executorch.runtime").Runtime.get().load_program(ours.buffer)
    method = program.load_method("forward")
    for feed in (x, -x):
        torch.testing.assert_close(method.execute([feed])[0], model(feed))


@pytest.mark.slow
def test_memories_in_place_results_and_reserved_bytes_are_honoured(torch, exir):
    rng = random.Random(0)
    specs = []
    for step in range(60):
        spec = exir.tensor.TensorSpec(torch.uint8, torch.Size([rng.randint(1, 999)]))
        spec.lifetime, spec.mem_id = [step, step + rng.randint(1, 6)], rng.choice([None, 3])
        specs.append(spec)
    for base in specs[::10]:
        spec = exir.tensor.TensorSpec(base.dtype, torch.Size(base.shape))
        spec.lifetime, spec.inplace_base = [base.lifetime[1], base.lifetime[1] + 1], base
        specs.append(spec)
    arguments = (32, specs, SimpleNamespace(input_mem_buffer_sizes=[0, 96]), None, 64)

    result = plan_memory(*arguments)

    greedy = exir.memory_planning.greedy(*arguments)
    assert all(a <= b for a, b in zip(result.bufsizes, greedy.bufsizes, strict=True))
    assert sum(result.bufsizes) < sum(greedy.bufsizes)
    for spec in specs:
        where = result.spec_dict[spec]
        spec.mem_id, spec.mem_offset = where.mem_id, where.mem_offset
        assert where.mem_id == greedy.spec_dict[spec].mem_id
        assert where.mem_offset % 32 == 0
        assert where.mem_offset >= (96 if where.mem_id == 1 else 0)
        assert where.mem_offset + spec.allocated_memory + 64 <= result.bufsizes[where.mem_id]
    verifier = exir.memory_planning.Verifier
    for index, spec in enumerate(specs):
        for other in specs[:index]:
            if spec.inplace_base is other:
                assert spec.mem_offset == other.mem_offset
            elif verifier.lifetime_overlap(spec, other):
                assert not verifier.storage_overlap(spec, other)


@pytest.mark.parametrize("has_aliases", [False, True], ids=["1.3", "1.6"])
def test_the_specs_of_other_releases_are_understood(has_aliases, monkeypatch):
    class Spec:
        def __init__(self, size, lifetime, base=None, offset=0):
            self.allocated_memory, self.lifetime = size, lifetime
            if has_aliases:
                self.storage_base, self.storage_base_offset = base, offset

    def greedy(alignment, specs, *rest):
        places = {spec: SimpleNamespace(mem_id=1) for spec in specs}
        return SimpleNamespace(spec_dict=places, bufsizes=[0, 9999])

    monkeypatch.setattr("planner.executorch._executorch", lambda _: SimpleNamespace(greedy=greedy))
    whole = Spec(256, [0, 1])
    half = Spec(128, [1, 2], whole, 128)
    quarter = Spec(64, [2, 3], half, 64)
    result = plan_memory(16, [whole, half, quarter], None, None)
    offsets = [result.spec_dict[spec].mem_offset for spec in (whole, half, quarter)]
    if has_aliases:
        assert (offsets, result.bufsizes[1]) == ([0, 128, 192], 256)
    else:
        assert result.bufsizes[1] == 384
