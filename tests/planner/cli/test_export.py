import json

import pytest

from planner.cli import main
from tests.support.needs import need_module
from tests.support.tflm_models import small_network, with_custom_operator


@pytest.fixture
def export(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.tflite").write_bytes(small_network())

    def run(arguments):
        with pytest.raises(SystemExit) as stop:
            main(["export", *arguments.split()])
        out, err = capsys.readouterr()
        return stop.value.code, " ".join(out.split()), err

    return run


def test_it_prints_the_number_to_type_in(export):
    need_module("tflite_micro")
    status, out, _ = export("in.tflite --target tflm-reference -o out.tflite")
    assert status == 0
    for expected in ("the arena size to use", "reference kernels", "32-bit", "add scratch"):
        assert expected in out


def test_json_has_the_sizes_before_and_after(export, tmp_path):
    status, out, _ = export("in.tflite --target tflm --budget min -o m.cc --no-measure --json")
    figures = json.loads(out)
    assert (status, figures["files"], figures["planned"]) == (0, ["m.cc"], True)
    assert figures["arena_bytes"] == figures["head_bytes"] < figures["before"]["head_bytes"]
    assert "model_tflite[]" in (tmp_path / "m.cc").read_text()


def test_a_model_that_tflite_micro_cannot_run_is_still_exported(export, tmp_path):
    need_module("tflite_micro")
    (tmp_path / "custom.tflite").write_bytes(with_custom_operator())
    status, out, _ = export("custom.tflite --target tflm -o out.tflite")
    assert status == 0
    assert "estimated" in out
    assert "can't run this model" in out


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("--target tflm -o in.tflite", 2, "--overwrite"),
        ("-o out.tflite", 2, "Use --target"),
        ("--target tflm -o out.tflite --name 9lives", 2, "C name"),
        ("--target tflm -o out.tflite --c-array out.tflite", 2, "two paths"),
        ("--target tflm -o missing/out.tflite", 2, "cannot write"),
        ("--target tflm -o out.tflite --budget 2k", 1, "budget"),
    ],
)
def test_a_refusal_writes_nothing(export, tmp_path, arguments, status, message):
    found, _, err = export(f"in.tflite {arguments}")
    assert (found, message in err) == (status, True)
    assert [path.name for path in tmp_path.iterdir()] == ["in.tflite"]
    assert (tmp_path / "in.tflite").read_bytes() == small_network()
