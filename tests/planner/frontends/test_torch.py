"""PyTorch programs, against PyTorch."""

import sys
import zipfile

import numpy as np
import pytest

import planner
from tests.support.needs import need_module, need_program
from tests.support.onnx_graphs import assert_same, run_planned


@pytest.fixture
def torch():
    need_module("onnxscript")
    need_program("cc")
    torch = need_module("torch")
    torch.manual_seed(0)
    return torch


def module_of(torch, forward, **parts):
    made = type("Net", (torch.nn.Module,), {"forward": forward})()
    for name, part in parts.items():
        (made.register_buffer if isinstance(part, torch.Tensor) else made.add_module)(name, part)
    return made.eval()


@pytest.mark.slow
def test_a_saved_program_runs_in_c(torch, tmp_path, capfd):
    def forward(self, x):
        steps = self.gru(self.norm(self.conv(x)).transpose(1, 2))[0]
        return torch.topk(torch.nn.functional.mish(steps), 2)[0]

    nn, x = torch.nn, torch.randn(1, 3, 6)
    gru = nn.GRU(4, 5, batch_first=True, bidirectional=True)
    net = module_of(torch, forward, conv=nn.Conv1d(3, 4, 3), norm=nn.GroupNorm(2, 4), gru=gru)
    torch.export.save(torch.export.export(net, (x,)), tmp_path / "net.pt2")
    capfd.readouterr()
    plan = planner.compile(tmp_path / "net.pt2", target="c")
    assert capfd.readouterr() == ("", "")
    assert_same(run_planned(plan, {"x": x.numpy()}), [net(x).detach().numpy()])


@pytest.mark.slow
def test_a_programs_own_bounds_are_the_default(torch):
    net = module_of(torch, lambda self, x, y: x.sum(1) * y[:, None])
    rows = torch.export.Dim("rows", min=2, max=9)
    given, open_ = (torch.ones(3, 4, 2), torch.ones(3)), ({0: rows}, {0: rows})
    program = torch.export.export(net, given, dynamic_shapes=open_)
    plan = planner.compile(program)
    assert [(each.name, each.low, each.high) for each in plan.memory.dims] == [("x_dim0", 2, 9)]
    assert not planner.compile(program, dims={"x_dim0": 5}).memory.dims


@pytest.mark.slow
def test_a_narrow_quantised_range_saturates_as_in_pytorch(torch):
    need_module("torch.ao.quantization.fx._decomposed")
    ops, settings = torch.ops.quantized_decomposed, (0.1, 3, 0, 127, torch.uint8)
    net = module_of(torch, lambda self, x: ops.quantize_per_tensor(x, *settings))
    x = torch.tensor([-5, 0.26, 12.3, 20])
    plan = planner.compile(torch.export.export(net, (x,)))
    assert run_planned(plan, {"x": x.numpy()})[0].tolist() == net(x).tolist() == [0, 6, 126, 127]


@pytest.mark.slow
def test_assignments_by_slice_mask_and_index_have_fixed_sizes(torch):
    def forward(self, x):
        y = x.clone()
        y[:, 1:3] = 2 * x[:, :2]
        y[y > 1] = 0
        y[x.sum(1) < 0] = 7
        y[x.argmax(0)[:1]] = x[:1]
        return y

    net, x = module_of(torch, forward), torch.randn(5, 4)
    plan = planner.compile(torch.export.export(net, (x,)), target="c")
    assert_same(run_planned(plan, {"x": x.numpy()}), [net(x).numpy()])


@pytest.mark.slow
def test_what_onnx_would_lose_or_lacks_is_refused(torch):
    counting = module_of(torch, lambda self, x: self.total.add_(x) + 1, total=torch.zeros(2))
    with pytest.raises(planner.PlannerError, match=r"changes total .* --state"):
        planner.compile(torch.export.export(counting, (torch.ones(2),)))
    with pytest.raises(planner.PlannerError, match=r"torch\.export\.export"):
        planner.compile(counting)
    rare = module_of(torch, lambda self, x: torch.linalg.eigvalsh(x))
    with pytest.raises(planner.PlannerError, match="eigh") as caught:
        planner.compile(torch.export.export(rare, (torch.eye(2),)))
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("member", "message"),
    [
        ("net/archive_format", "pip install torch onnxscript"),
        ("net/data.pkl", "checkpoint, not an exported program"),
        ("weights.npy", "not a model"),
    ],
)
def test_a_zip_file_is_told_apart_without_torch(member, message, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with zipfile.ZipFile(tmp_path / "net.pt2", "w") as archive:
        archive.writestr(member, np.zeros(4).tobytes())
    with pytest.raises(planner.PlannerError, match=message):
        planner.compile(tmp_path / "net.pt2")


@pytest.mark.slow
def test_dynamic_scales_and_narrow_ranges_are_pytorchs(torch):
    need_module("torch.ao.quantization.fx._decomposed")
    known, bytes_, nibbles = torch.ops.quantized_decomposed, (-128, 127), (0, -8, 7, torch.int8)

    def forward(self, x):
        chosen = (*known.choose_qparams.tensor(x, *bytes_, 2**-12, torch.int8), *bytes_, torch.int8)
        x = known.quantize_per_tensor.tensor(x, *chosen)
        x = known.dequantize_per_tensor.tensor(x, *chosen)
        stored = known.quantize_per_channel(self.w, self.scales, self.zeros, *nibbles)
        return x @ known.dequantize_per_channel(stored, self.scales, self.zeros, *nibbles).T

    x, zeros = torch.randn(3, 32) + 1, torch.zeros(16, dtype=torch.int64)
    net = module_of(torch, forward, w=torch.randn(16, 32), scales=zeros + 0.125, zeros=zeros)
    plan = planner.compile(torch.export.export(net, (x,)), target="c")
    assert_same(run_planned(plan, {"x": x.numpy()}), [net(x).numpy()])
    assert plan.weight_bytes < 2 * 16 * 32
