"""The processors that a plan can be made for. All that is known of one stands in its record."""

import csv
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files
from typing import Literal

from ir.errors import InputError
from ir.names import did_you_mean

InstructionSet = Literal["scalar", "dsp", "helium", "neon", "xtensa"]
"""The widest arithmetic that kernels can use. `dsp` and `helium` are Arm's, for Cortex-M."""


@dataclass(frozen=True)
class Toolchain:
    """The programs that build and emulate firmware for one architecture."""

    architecture: Literal["cortex_m", "riscv", "aarch64"]
    compilers: tuple[str, ...]
    """The names that GCC goes by."""
    emulator: str
    flags: str
    packages: str
    """Debian's and Ubuntu's, for both."""


@dataclass(frozen=True)
class Board:
    """A machine that QEMU emulates."""

    toolchain: Toolchain
    machine: str
    """The emulator's options."""
    boot: int
    """Where the processor starts."""
    flash: range
    ram: range
    fpga: int = 0
    """Where an MPS board has its counters."""


@dataclass(frozen=True)
class Cpu:
    name: str
    instruction_set: InstructionSet
    pointer_bytes: int
    tflm_library: Literal["CMSIS-NN", "ESP-NN"] | None
    """The kernels that TFLM is built with there, in place of its reference ones."""
    flags: str = ""
    """What GCC is told of it."""
    board: Board | None = None
    """What `planner run` emulates for it."""
    like: str = ""
    """The CPU that runs much the same instructions, and was measured in its place."""

    @property
    def rates(self) -> dict[str, dict[str, float]]:
        """By C kernel: instructions for each term of its work, and bytes of `flash` and `stack`."""
        return _rates()[self.like or self.name]

    @property
    def is_microcontroller(self) -> bool:
        return self.pointer_bytes == 4


@cache
def _rates() -> dict[str, dict[str, dict[str, float]]]:
    """benchmarks/fit_rates.py writes the file."""
    header, *rows = csv.reader((files(__package__) / "rates.csv").read_text("ascii").splitlines())
    found: dict[str, dict[str, dict[str, float]]] = {name: {} for name in header[2:]}
    for kernel, term, *values in rows:
        for rates, value in zip(found.values(), values, strict=True):
            if value:
                rates.setdefault(kernel, {})[term] = float(value)
    return found


def _megabytes(start: int, count: int) -> range:
    return range(start, start + (count << 20))


_ARM = Toolchain(
    "cortex_m",
    ("arm-none-eabi-gcc",),
    "qemu-system-arm",
    "-mthumb --specs=nano.specs",
    "gcc-arm-none-eabi libnewlib-arm-none-eabi qemu-system-arm",
)
_RISCV = Toolchain(
    "riscv",
    ("riscv64-unknown-elf-gcc", "riscv32-unknown-elf-gcc"),
    "qemu-system-riscv32",
    "--specs=picolibc.specs",
    "gcc-riscv64-unknown-elf picolibc-riscv64-unknown-elf qemu-system-misc",
)
_AARCH64 = Toolchain(
    "aarch64",
    ("aarch64-linux-gnu-gcc",),
    "qemu-system-aarch64",
    "-static -fno-pie -fno-stack-protector -U_FORTIFY_SOURCE -Wl,--build-id=none",
    "gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-system-arm",
)

_AN385 = Board(
    _ARM, "-M mps2-an385", 0, _megabytes(0x21000000, 16), _megabytes(0x20000000, 4), 0x40028000
)
_AN386 = replace(_AN385, machine="-M mps2-an386")
_AN500 = replace(_AN385, machine="-M mps2-an500", flash=_megabytes(0x60000000, 16))
_AN505 = Board(
    _ARM,
    "-M mps2-an505",
    0x10000000,
    _megabytes(0x80000000, 16),
    _megabytes(0x38000000, 4),
    0x50302000,
)
_AN547 = Board(
    _ARM, "-M mps3-an547", 0, _megabytes(0x60000000, 256), _megabytes(0x70000000, 256), 0x59302000
)
_RISCV_VIRT = Board(
    _RISCV,
    "-M virt -m 512M -bios none",
    0x80000000,
    _megabytes(0x80100000, 254),
    _megabytes(0x90000000, 128),
)
_ARM_VIRT = Board(
    _AARCH64,
    "-M virt -m 1G -cpu cortex-a76",
    0x40200000,
    _megabytes(0x40300000, 765),
    _megabytes(0x70000000, 256),
)


def _cortex_m(core: str, instruction_set: InstructionSet, flags: str, board: Board) -> Cpu:
    like = {"dsp": "cortex-m4", "helium": "cortex-m55"}.get(instruction_set, "")
    return Cpu(f"cortex-{core}", instruction_set, 4, "CMSIS-NN", flags, board, like)


CPUS = {
    cpu.name: cpu
    for cpu in (
        # QEMU has no M0+ with room for a model, and no M85. An M3 and an M55 run their code.
        _cortex_m("m0plus", "scalar", "-mcpu=cortex-m0plus", _AN385),
        _cortex_m("m3", "scalar", "-mcpu=cortex-m3", _AN385),
        _cortex_m("m4", "dsp", "-mcpu=cortex-m4 -mfloat-abi=hard -mfpu=fpv4-sp-d16", _AN386),
        _cortex_m("m7", "dsp", "-mcpu=cortex-m7 -mfloat-abi=hard -mfpu=fpv5-d16", _AN500),
        _cortex_m("m33", "dsp", "-mcpu=cortex-m33 -mfloat-abi=hard -mfpu=fpv5-sp-d16", _AN505),
        _cortex_m("m55", "helium", "-mcpu=cortex-m55 -mfloat-abi=hard", _AN547),
        # GCC knows the M85 by name only from version 13.
        _cortex_m("m85", "helium", "-march=armv8.1-m.main+mve.fp+fp.dp -mfloat-abi=hard", _AN547),
        Cpu("aarch64", "neon", 8, None, "-march=armv8.2-a+dotprod", _ARM_VIRT),
        Cpu("rv32imac", "scalar", 4, None, "-march=rv32imac -mabi=ilp32", _RISCV_VIRT),
        Cpu("esp32s3", "xtensa", 4, "ESP-NN"),
    )
}


def find_cpu(name: str) -> Cpu:
    """Also by the names on a data sheet, such as `Cortex-M0+` and `ESP32-S3`."""

    def key(text: str) -> str:
        return "".join(filter(str.isalnum, text.lower().replace("+", "plus")))

    for cpu in CPUS.values():
        if key(cpu.name) == key(name):
            return cpu
    hint = did_you_mean(name, CPUS)
    raise InputError(f"unknown CPU {name!r}.{hint} The known ones are: {', '.join(CPUS)}.")
