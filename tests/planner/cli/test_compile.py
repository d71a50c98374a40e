import json
import os
import subprocess
import sys

import pytest

import planner
from tests.support.needs import ROOT
from tests.support.runs import command

MODEL = """dim n
graph main(x: float32[$n,16], past: float32[16]) {
  "a\\u001b[31m" = Softmax(x, axis=1)  y = Add("a\\u001b[31m", x)  present = Neg(past)
  return y, present
}"""


@pytest.fixture
def model(tmp_path):
    (tmp_path / "m.graph").write_text(MODEL)
    return tmp_path / "m.graph"


def test_the_summary_and_the_saved_plan(model, tmp_path):
    result = command("compile", model, "--dim", "n=64", "-o", tmp_path / "m.plan")
    labels = [line.split("  ")[0] for line in result.out.splitlines()]
    assert labels == ["arena", "lower bound", "without reuse", "weights", "peak", "saved"]
    assert f"{planner.load(tmp_path / 'm.plan').arena_bytes:,} bytes" in result.out
    assert "\x1b" not in result.out and r"Softmax a\x1b[31m" in result.out
    assert "is safe" in command("verify", tmp_path / "m.plan").out


def test_json_is_one_object_with_the_promised_keys(model):
    result = command("compile", model, "--dim", "n=1..64", "--state", "past=present", "--json")
    content = json.loads(result.out)
    promised = {"arena_bytes", "lower_bound_bytes", "optimal", "seconds", "unshared_bytes"}
    assert promised | {"weight_bytes", "state_bytes"} <= content.keys()
    assert content["state_bytes"] == 64 and content["optimal"] is True


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "--dim n=N"),
        (["--dim", "n"], "NAME=N or NAME=LO..HI"),
        (["--dim", "n=8..2"], "LO <= HI"),
        (["--dim", "n=1", "--dim", "m=1"], "no dimension m. Its dimensions are: n"),
        (["--dim", "n=1", "--without", "magic"], "Use one of: dead-code"),
        (["--dim", "n=1", "--target", "gpu"], "Use one of: numpy"),
        (["--dim", "n=1", "--io", "both"], "'arena' or 'caller'"),
        (["--dim", "n=1", "--keep", "presnt"], "Did you mean present"),
        (["--dim", "n=1", "--budget", "lots"], "not a size"),
        (["--dim", "n=2", "--state", "past=y"], "is updated with float32[2,16]"),
        (["--dim", "n=1", "--max-recompute", "0.25"], "as in 25%"),
    ],
)
def test_a_bad_option_is_named(model, tmp_path, options, message):
    result = command("compile", model, "-o", tmp_path / "m.plan", *options)
    assert (result.status, result.out) == (2, "") and message in result.err
    assert list(tmp_path.iterdir()) == [model]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "git lfs pull"),
        (b"<html>not found</html>", "bad.onnx"),
        (MODEL.encode()[:60], "line 3"),
        (MODEL.encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_a_bad_file_is_named(tmp_path, content, message):
    path = tmp_path / "bad.onnx"
    if content is not None:
        path.write_bytes(content)
    result = command("compile", path, "--dim", "n=1")
    assert result.status == 2 and message in result.err


def test_a_folder_is_neither_a_model_nor_an_output(model, tmp_path):
    assert "not a file" in command("compile", tmp_path).err
    result = command("compile", model, "--dim", "n=1", "-o", tmp_path)
    assert result.status == 2 and "cannot write" in result.err


def test_the_model_is_never_overwritten(model):
    result = command("compile", model, "--dim", "n=1", "-o", model)
    assert result.status == 2 and model.read_text() == MODEL


def test_help_and_version_import_nothing_heavy():
    code = """import sys
from planner.cli import main
for flag in ("--help", "--version"):
    try: main([flag])
    except SystemExit as stop: assert not stop.code
assert not {"numpy", "onnx", "rich"} & set(sys.modules)"""
    result = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "compile" in result.stdout and planner.__version__ in result.stdout


@pytest.mark.parametrize("name", ["ir", "passes"])
def test_a_users_module_that_hides_ours_is_named(tmp_path, name):
    (tmp_path / f"{name}.py").write_text("")
    # An editable install may find our packages before the user's, so import theirs by path.
    code = f"""import importlib.util, sys
spec = importlib.util.spec_from_file_location("{name}", "{name}.py")
sys.modules["{name}"] = importlib.util.module_from_spec(spec)
import planner"""
    result = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)
    assert f"{name}.py hides the package".encode() in result.stderr


def test_output_that_nobody_reads_is_no_failure(model):
    reading, writing = os.pipe()
    os.close(reading)
    arguments = [sys.executable, "-m", "planner", "compile", model, "--dim", "n=4"]
    result = subprocess.run(
        arguments, stdout=writing, stderr=subprocess.PIPE, cwd=ROOT, check=False
    )
    os.close(writing)
    assert (result.returncode, result.stderr) == (0, b"")


def test_verify_says_that_bounded_dimensions_are_sampled(model, tmp_path):
    command("compile", model, "--dim", "n=1..64", "-o", tmp_path / "m.plan")
    assert "a middle and the largest n" in command("verify", tmp_path / "m.plan").out
