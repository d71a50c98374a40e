"""Building any C program for a CPU's board, and running it in QEMU."""

import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from ir.errors import InputError, LimitError, MissingToolError, VerificationError
from planner.formats.sizes import format_size
from planner.targets.c.build import Compiler
from planner.targets.shared.cpus import Board, Cpu, Toolchain

_OPTIMISATION = "-O2"
_FIXED_FLAGS = "-std=c99 -ffunction-sections -fdata-sections"
# Each instruction takes 2^4 ns of emulated time, however long the host takes over it.
_QEMU_OPTIONS = (
    "-icount shift=4,sleep=off -semihosting -display none -serial none -monitor none -nic none"
)
_CALIBRATION_INSTRUCTIONS = 1 << 21
_FIGURE = re.compile(r"^(\w+) (\d+)$", re.MULTILINE)


@dataclass(frozen=True)
class Emulation:
    """What a program printed with the functions of board.h, and wrote to `output.bin`."""

    figures: Mapping[str, Sequence[int]]
    output: bytes

    @property
    def instructions(self) -> list[int]:
        """For each time that it printed after its calibration."""
        (unit, slow_unit), *times = zip(self.figures["ticks"], self.figures["slow"], strict=True)
        counts = []
        for ticks, slow in times:
            # Only so long a time can have wrapped, and then the rough ratio is good enough.
            wraps = round((slow * unit / slow_unit - ticks) / (1 << 32))
            counts.append(round((ticks + (max(wraps, 0) << 32)) * _CALIBRATION_INSTRUCTIONS / unit))
        return counts


@dataclass(frozen=True)
class Emulator:
    cpu: Cpu
    board: Board
    compiler: Compiler
    program: str
    flags: str
    """Those that choose the processor and the optimisation."""

    @staticmethod
    def find(cpu: Cpu, flags: str = "") -> "Emulator":
        """The flags follow the CPU's own and `-O2`, and so override them."""
        assert cpu.board
        tools = cpu.board.toolchain
        compiler = next(filter(None, map(shutil.which, tools.compilers)), None)
        program = shutil.which(tools.emulator)
        if compiler is None or program is None:
            missing = [tools.compilers[0]] * (not compiler) + [tools.emulator] * (not program)
            raise MissingToolError(
                f"running on the {cpu.name} needs {' and '.join(missing)}, not found on PATH. "
                f"{_installing(tools)}"
            )
        flags = f"{cpu.flags} {_OPTIMISATION} {flags}".strip()
        try:
            options = shlex.split(f"{_FIXED_FLAGS} {tools.flags} {flags}")
        except ValueError as error:
            raise InputError(f"cannot read --cflags: {error}. Check the quotes.") from None
        advice = f"Check any --cflags, and that its C library is installed. {_installing(tools)}"
        return Emulator(cpu, cpu.board, Compiler((compiler, *options), advice), program, flags)

    def run(self, sources: Mapping[str, str], given: bytes = b"") -> Emulation:
        """The sources have a `main`, which can include board.h and read `input.bin`."""
        firmware = self._build(sources)
        command = [self.program, *self.board.machine.split(), *_QEMU_OPTIONS.split()]
        with tempfile.TemporaryDirectory(prefix="planner-") as folder:
            output = Path(folder, "output.bin")
            output.touch()
            Path(folder, "input.bin").write_bytes(given)
            done = subprocess.run(
                [*command, "-kernel", firmware],
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                errors="replace",
            )
            if done.returncode:
                raise self._failure(done.stdout)
            figures: dict[str, list[int]] = {}
            for label, value in _FIGURE.findall(done.stdout):
                figures.setdefault(label, []).append(int(value))
            return Emulation(figures, output.read_bytes())

    def _build(self, sources: Mapping[str, str]) -> Path:
        board = self.board
        names = ("board.c", "board.h", "board.ld", f"{board.toolchain.architecture}.c")
        symbols = {
            "boot_origin": board.boot,
            "flash_origin": board.flash.start,
            "flash_length": len(board.flash),
            "ram_origin": board.ram.start,
            "ram_length": len(board.ram),
            "board_fpga": board.fpga,
        }
        options = [f"-Wl,--defsym={name}={value:#x}" for name, value in symbols.items()]
        options += ["-nostartfiles", "-T", "board.ld", "-Wl,--gc-sections"]
        try:
            return self.compiler.link({**{n: board_file(n) for n in names}, **sources}, options)
        except MissingToolError as error:
            if not (full := re.search(r"region .(FLASH|RAM). overflowed", str(error))):
                raise
            room = format_size(len(board.ram if full[1] == "RAM" else board.flash))
            remedy = "Try --budget, or" if full[1] == "RAM" else "Quantise it, or try"
            raise LimitError(
                f"the model does not fit in the {room} of {full[1]} that the emulated "
                f"{self.cpu.name} has. {remedy} a larger --cpu, such as cortex-m55 or aarch64."
            ) from None

    def _failure(self, printed: str) -> Exception:
        lines = [line for line in printed.splitlines() if "warning" not in line]
        said = "; ".join(line for line in lines if line and not _FIGURE.match(line))[-500:]
        if said.startswith(self.board.toolchain.emulator):
            return MissingToolError(f"{said}. Install QEMU 7.2 or later.")
        return VerificationError(
            f"the firmware failed on the emulated {self.cpu.name}: {said or 'it gave no reason'}. "
            "Check the inputs and any --cflags."
        )


def board_file(name: str) -> str:
    return (files(__package__) / "board" / name).read_text("ascii")


def _installing(tools: Toolchain) -> str:
    return f"On Debian or Ubuntu: `apt install {tools.packages}`."
