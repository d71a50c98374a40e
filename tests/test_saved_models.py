"""Every model of the data folder is saved, loaded and run, on every target."""

import pytest

import planner
from benchmarks.coverage import OPTIONS
from tests.support.needs import DATA, need_data, need_program

pytestmark = pytest.mark.slow

MODELS = sorted(
    str(path.relative_to(DATA)) for path in DATA.glob("*/*") if path.suffix in (".onnx", ".tflite")
)
TFLM = ("tflm", "tflm-reference")

# Only TFLM can run these, so they are planned for it, but not run here.
ONLY_TFLM = {"vww_vela", "compressed_branches"}
# The converter left placeholder shapes, which TFLM doesn't infer.
NOT_TFLM = {"keras_dilated", "keras_upsample"}


@pytest.mark.parametrize("target", ["numpy", "c", *TFLM])
@pytest.mark.parametrize("name", MODELS or ["tflite/kws.tflite"])
def test_a_saved_plan_loads_and_runs(name, target, tmp_path):
    need_program("cc")
    path = need_data(name)
    options = {"target": target, **OPTIONS.get(path.stem, {})}
    is_tflite = path.suffix == ".tflite"
    if (not is_tflite or path.stem in NOT_TFLM) if target in TFLM else path.stem in ONLY_TFLM:
        with pytest.raises(planner.InputError):
            planner.Runtime(planner.compile(path, **options))
        return
    plan = planner.compile(path, **options)
    plan.save(tmp_path / "a.plan")
    loaded = planner.load(tmp_path / "a.plan")
    loaded.save(tmp_path / "b.plan")
    assert (tmp_path / "a.plan").read_bytes() == (tmp_path / "b.plan").read_bytes()
    assert loaded.notes == plan.notes
    if path.stem not in ONLY_TFLM:
        outputs = planner.Runtime(loaded).run(planner.seeded_feeds(loaded))
        assert list(outputs) == list(plan.outputs)
