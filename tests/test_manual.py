"""The examples, and the commands and snippets of the manual, run as they are written."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.needs import ROOT, missing, need_data, need_program

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(<!-- not run -->\n)?```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
# A page whose reader brings a model of their own.
MODELS = {
    "README.md": "tflite/kws.tflite",
    "memories.md": "tflite/vww.tflite",
    "tflm.md": "tflite/vww.tflite",
}
# The packages and programs that a page needs.
TOOLS = {
    "README.md": ["qemu-system-arm", "arm-none-eabi-gcc"],
    "pytorch.md": [
        "torch",
        "torchao",
        "executorch",
        "onnxscript",
        "qemu-system-arm",
        "arm-none-eabi-gcc",
    ],
}


def blocks(page, language):
    found = BLOCK.findall(page.read_text(encoding="utf-8"))
    return [code for is_exempt, kind, code in found if kind == language and not is_exempt]


@pytest.fixture
def run(tmp_path):
    """Runs a command in an empty folder that holds a copy of the examples."""
    need_program("cc")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    def run_there(*command):
        result = subprocess.run(
            command, cwd=tmp_path, env={**os.environ, "PATH": path}, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run_there


@pytest.mark.parametrize("example", sorted(p.name for p in (ROOT / "examples").glob("*.py")))
def test_an_example_runs(example, run):
    assert run(sys.executable, f"examples/{example}")


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name)
        for page in PAGES
        if blocks(page, "sh") or blocks(page, "python")
    ],
)
def test_a_pages_code_runs(page, run, tmp_path):
    """The blocks run in order, and the Python ones share their variables."""
    for tool in TOOLS.get(page.name, ()):
        if not (importlib.util.find_spec(tool.replace("-", "_")) or shutil.which(tool)):
            missing(f"{tool} is not installed")
    if page.name in MODELS:
        shutil.copy(need_data(MODELS[page.name]), tmp_path)
    script = ["import subprocess"]
    for is_exempt, kind, code in BLOCK.findall(page.read_text(encoding="utf-8")):
        if kind == "python" and not is_exempt:
            script.append(code)
        elif kind == "sh" and not is_exempt:
            script.append(f"subprocess.run(['sh', '-e', '-c', {code!r}], check=True)")
    (tmp_path / "page.py").write_text("\n".join(script), encoding="utf-8")
    run(sys.executable, "page.py")


def prose(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    for link, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose(page)):
        target = page.parent / link if link else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), f"{link}#{anchor}"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
