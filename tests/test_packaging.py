"""Each way of installing gives a whole product, outside the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib

import pytest
from packaging.requirements import Requirement

from tests.support.boards import need_emulator
from tests.support.needs import ROOT, need_data, need_module, need_program

SCRIPT = """
planner --version
python -c "import ir, passes, planner
assert all('{target}' in each.__file__ for each in (ir, passes, planner))"
planner compile '{model}' -o m.plan
planner show m.plan -o report.html --no-replan
planner run m.plan --check
planner run m.plan --target c
planner run m.plan --target c --cpu cortex-m4
planner export m.plan --target c -o generated
planner export m.plan --target tflm -o smaller.tflite
printf 'id,lower,upper,size\\na,0,2,8\\nb,1,3,8\\n' > buffers.csv
planner solve buffers.csv -o solved.csv
test -f '{target}/planner/py.typed'
"""


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr


def built(kind, folder):
    need_module("build")
    run(sys.executable, "-m", "build", f"--{kind}", "--outdir", folder / "dist", clone(folder))
    return next((folder / "dist").iterdir())


def clone(folder):
    run(need_program("git"), "clone", "--quiet", ROOT, folder / "clone")
    return folder / "clone"


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["wheel", "sdist", "git"])
def test_an_installation_runs_every_command(kind, tmp_path):
    need_emulator("cortex-m4")
    model = need_data("tflite/hello_world.tflite")
    source = f"git+file://{clone(tmp_path)}" if kind == "git" else built(kind, tmp_path)
    environment = tmp_path / "venv"
    run(sys.executable, "-m", "venv", "--without-pip", environment)
    python = environment / "bin" / "python"
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", source)
    shutil.rmtree(tmp_path / "clone")
    # The dependencies come from this environment. A path file adds its folder without running
    # the hooks in it, so the editable install of the checkout stays out of sight.
    (target,) = environment.glob("lib/*/site-packages")
    (target / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    variables = {**os.environ, "PATH": f"{python.parent}{os.pathsep}{os.environ['PATH']}"}
    run("sh", "-e", "-c", SCRIPT.format(model=model, target=target), cwd=tmp_path, env=variables)


@pytest.mark.parametrize("platform", [("darwin", "arm64"), ("linux", "aarch64")])
def test_the_test_extra_asks_for_tflite_micro_only_where_it_has_a_wheel(platform):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    wanted = map(Requirement, project["optional-dependencies"]["test"])
    marker = next(each.marker for each in wanted if each.name == "tflite-micro")
    assert not marker.evaluate(
        dict(zip(("sys_platform", "platform_machine"), platform, strict=True))
    )
