"""What large weights and yielding cost an export: `python -m benchmarks.c_export`."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import planner
from benchmarks.onnx_models import model_path
from planner.targets.c.firmware.emulator import Emulator
from planner.targets.shared.cpus import CPUS
from tests.support.needs import DATA

_SPENT = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(f"{used.ru_utime + used.ru_stime:.1f} s, and {used.ru_maxrss / 1024:.0f} MiB at most")"""


def spent(*command: object) -> str:
    """The CPU time of a command and all its processes, and the peak of the largest."""
    return subprocess.check_output([sys.executable, "-c", _SPENT, *map(str, command)], text=True)


def large_weights(folder: Path) -> None:
    export = ("-m", "planner", "export", model_path("resnet18"), "--target", "c", "-o", folder)
    print("ResNet-18, export:", spent(sys.executable, *export), end="")
    (folder / "main.c").write_text("int main(void) { return 0; }\n")
    build = (
        os.environ.get("CC", "cc"),
        "-O2",
        *folder.glob("*.c"),
        "-lm",
        "-o",
        folder / "program",
    )
    print("ResNet-18, cc -O2:", spent(*build), end="")


def yielding(name: str, budget: str | None, folder: Path) -> None:
    plan = planner.compile(
        DATA / f"tflite/{name}.tflite", target="c", cpu="cortex-m4", budget=budget
    )
    for work in (None, 10**9, 100_000, 20_000):
        paths = planner.export(plan, folder, yield_every=work).files
        sources = {path.name: path.read_text() for path in paths}
        sources["main.c"] = Path(__file__).with_name("longest_call.c").read_text()
        done = Emulator.find(CPUS["cortex-m4"]).run(sources)
        counts, flash = done.instructions, done.figures["flash"][0]
        cells = [f"{each:,}" for each in (len(counts), max(counts), sum(counts), flash)]
        given = "none" if work is None else f"{work:,}"
        print(f"| {name} | {budget or 'none'} | {given} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        large_weights(Path(folder, "large"))
        print("\n| model | budget | `--yield-every` | calls | longest | all | flash |")
        print("|-|-|-|-|-|-|-|")
        for budget in (None, "min"):
            yielding("vww", budget, Path(folder, "small"))


if __name__ == "__main__":
    main()
