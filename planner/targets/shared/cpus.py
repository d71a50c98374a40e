"""The processors that a plan can be made for. All that is known of one stands in its record."""

from dataclasses import dataclass
from typing import Literal

from ir.errors import InputError
from ir.names import did_you_mean

InstructionSet = Literal["scalar", "dsp", "helium", "neon", "xtensa"]
"""The widest arithmetic that kernels can use. `dsp` and `helium` are Arm's, for Cortex-M."""


@dataclass(frozen=True)
class Cpu:
    name: str
    instruction_set: InstructionSet
    pointer_bytes: int
    tflm_library: Literal["CMSIS-NN", "ESP-NN"] | None
    """The kernels that TFLM is built with there, in place of its reference ones."""


CPUS = {
    cpu.name: cpu
    for cpu in (
        Cpu("cortex-m0plus", "scalar", 4, "CMSIS-NN"),
        Cpu("cortex-m3", "scalar", 4, "CMSIS-NN"),
        Cpu("cortex-m4", "dsp", 4, "CMSIS-NN"),
        Cpu("cortex-m7", "dsp", 4, "CMSIS-NN"),
        Cpu("cortex-m33", "dsp", 4, "CMSIS-NN"),
        Cpu("cortex-m55", "helium", 4, "CMSIS-NN"),
        Cpu("cortex-m85", "helium", 4, "CMSIS-NN"),
        Cpu("aarch64", "neon", 8, None),
        Cpu("rv32imac", "scalar", 4, None),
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
