"""Building generated C under AddressSanitizer and UBSan, and running it as a program."""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from passes.plan import Role
from planner.targets import cpu_of
from planner.targets.c.build import Compiler
from planner.targets.c.generate import model_files
from planner.targets.c.program import operand_of, run_stages
from tests.support.needs import missing, need_program

PATHS = ("portable", "tuned")
WARNINGS = "-Wall -Wextra -Wvla -pedantic -Werror"

_SANITIZERS = "-O1 -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"


def path_flags(path):
    need_program("cc")
    if path == "portable":
        return "-DKERNELS_PORTABLE"
    if "__AVX2__" not in Compiler.find("-march=native").run(["-dM", "-E", "-x", "c", "-"]):
        missing("this processor has no AVX2")
    return "-mavx2 -mfma"


def run_sanitized(files, driver, path, stdin, defines=""):
    """`driver` is one of the C files beside this module."""
    files = {**files, "driver.c": defines + Path(__file__).with_name(driver).read_text()}
    built = Compiler.find(f"{_SANITIZERS} {WARNINGS} {path_flags(path)}").link(files, [])
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "program")
        program.write_bytes(built.read_bytes())
        program.chmod(0o700)
        # The leak checker needs ptrace, which containers often forbid; and the code can't allocate.
        environment = {**os.environ, "ASAN_OPTIONS": "detect_leaks=0"}
        return subprocess.run([program], input=stdin, capture_output=True, env=environment)


def shell(line, folder):
    done = subprocess.run(["sh", "-c", line], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def numbers(*values):
    return np.array(values, np.uint64).tobytes()


class Exported:
    """A plan's exported files, run through their public functions."""

    def __init__(self, plan):
        self.memory, self.cpu = plan.memory, cpu_of(plan.options)
        self.files = model_files(plan.memory, "model", self.cpu)
        # The driver includes the tables, so that it can also stop between calls.
        self.files["tables.h"] = self.files.pop("model.c")

    def start(self, runs, path, taps=()):
        graph = self.memory.graph
        stdin = numbers(*(t.type.nbytes for t in (*graph.inputs, *graph.outputs)), len(taps))
        stdin += numbers(*np.ravel(taps)) + numbers(len(runs))
        stdin += b"".join(np.asarray(value).tobytes() for inputs in runs for value in inputs)
        defines = "#define CALLER_IO\n" * self.memory.boundary.caller_inputs
        defines += "#define MODEL_PROFILE\n" * bool(taps)
        sizes = (f"MODEL_MEMORY_{i}_BYTES" for i in range(len(self.memory.memories)))
        defines += f"#define PART_SIZES {', '.join(sizes)}\n"
        return run_sanitized(self.files, "c_model.c", path, stdin, defines)

    def run(self, runs, path):
        """The outputs of consecutive runs."""
        return self._arrays(self.start(runs, path), self.memory.graph.outputs, len(runs))

    def trace(self, runs, path):
        """For each run, by tensor, the dense results that came from the source file."""
        taps, tapped, calls = [], [], 0
        for stage in run_stages(self.memory, self.cpu):
            calls += bool(stage.calls)
            for tensor in self.memory.graph.nodes[int(stage.label.split(":")[0])].results:
                place = operand_of(self.memory, tensor)
                is_whole = place.base.role is Role.ARENA and place.is_dense
                if stage.calls and is_whole and tensor.origin is not None:
                    taps.append((calls, place.byte_offset, tensor.type.nbytes))
                    tapped.append(tensor)
        tapped += self.memory.graph.outputs
        found = self._arrays(self.start(runs, path, taps), tapped, len(runs))
        return [dict(zip(tapped, each, strict=True)) for each in found]

    @staticmethod
    def _arrays(done, tensors, runs):
        assert done.returncode == 0, done.stderr.decode()
        data, found = memoryview(done.stdout), []
        for kind in [tensor.type for tensor in tensors] * runs:
            found.append(np.frombuffer(data[: kind.nbytes], kind.dtype.numpy).reshape(kind.shape))
            data = data[kind.nbytes :]
        assert not data
        return [found[run * len(tensors) :][: len(tensors)] for run in range(runs)]
