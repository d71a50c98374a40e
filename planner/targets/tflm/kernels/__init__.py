"""What TFLM's kernels ask of the arena, in each kernel library, as their sources have it."""

from functools import cache

from planner.targets.shared.cpus import Cpu
from planner.targets.tflm.kernels.cmsis_nn import CmsisNn
from planner.targets.tflm.kernels.esp_nn import EspNn
from planner.targets.tflm.kernels.reference import Library

_LIBRARIES = {None: Library, "CMSIS-NN": CmsisNn, "ESP-NN": EspNn}


@cache
def library_of(cpu: Cpu | None) -> Library:
    """Without a CPU, it is the build in the tflite-micro package."""
    return _LIBRARIES[cpu.tflm_library if cpu else None](cpu)
