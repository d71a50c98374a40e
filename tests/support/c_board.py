"""Building examples/cortex_m around a plan, and running it in QEMU."""

import re
import shutil
import subprocess

import planner
from tests.support.needs import ROOT, need_program


def run_on_board(plan, value, folder):
    """The first output's bytes, and the figures that the firmware and its linker print."""
    for program in ("make", "arm-none-eabi-gcc", "qemu-system-arm"):
        need_program(program)
    shutil.copytree(ROOT / "examples" / "cortex_m", folder)
    planner.export(plan, folder / "model")
    (folder / "input.bin").write_bytes(value.tobytes())
    done = subprocess.run(["make", "run"], cwd=folder, capture_output=True, text=True, timeout=300)
    printed = done.stdout + done.stderr
    assert done.returncode == 0 and "warning:" not in printed.replace("warning: nic", ""), printed
    figures = {name: int(size) for name, size in re.findall(r"(?m)^(\w+) (\d+)$", printed)}
    text, data, zeroed = map(int, re.search(r"(?m)^\s*(\d+)\s+(\d+)\s+(\d+)\s", printed).groups())
    sizes = {"flash": text + data, "statics": data + zeroed}
    return (folder / "output.bin").read_bytes(), figures | sizes
