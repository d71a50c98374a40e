"""What a planned file costs on a device, beside the original."""

from dataclasses import dataclass

from planner.formats.tflite.file import TfliteFile
from planner.targets.tflm.footprint import Footprint, all_operators, footprint
from planner.targets.tflm.kernels.instructions import instructions
from planner.targets.tflm.kernels.reference import Library

# For a Cortex-M4, by GCC 12 at -O2, beside kernels that have brought in the common helpers.
_KERNEL_FLASH_BYTES = {"CONCATENATION": 4250, "PAD": 5150, "RESHAPE": 1600, "SLICE": 2550}


@dataclass(frozen=True)
class ArenaSizes:
    head_bytes: int
    """Activations and scratch."""
    tail_bytes: int
    """What the interpreter keeps."""
    smallest_arena_bytes: int | None
    """The least in which it starts and runs, which can exceed the other two's sum."""

    @staticmethod
    def of(found: Footprint, is_known: bool = True) -> "ArenaSizes":
        return ArenaSizes(
            found.head_bytes, found.tail_bytes, found.needed_bytes if is_known else None
        )


@dataclass(frozen=True)
class DeviceFigures:
    kernels: str
    before: ArenaSizes
    after: ArenaSizes
    estimated_slowdown: float
    """The written file's instructions over the original's."""

    @staticmethod
    def of(original: TfliteFile, written: TfliteFile, library: Library) -> "DeviceFigures":
        before, after = (ArenaSizes.of(footprint(each, library)) for each in (original, written))
        old, new = (file_instructions(each, library) for each in (original, written))
        return DeviceFigures(library.name, before, after, round(new / old, 3) if old else 1.0)


def file_instructions(file: TfliteFile, library: Library) -> float:
    """An estimate for one run, in which each subgraph runs once."""
    return sum(instructions(each, library) for each in all_operators(file))


@dataclass(frozen=True)
class Additions:
    """What the written file costs in flash, beyond the original."""

    added_operators: tuple[str, ...]
    """The kinds that the original lacks, which the firmware's op resolver must now have."""
    added_file_bytes: int
    added_kernel_bytes: int
    """About how much code those kinds bring with them."""

    @staticmethod
    def of(original: TfliteFile, written: TfliteFile, written_bytes: int) -> "Additions":
        old, new = (
            {file.operator_name(op) for each in file.subgraphs for op in each.operators}
            for file in (original, written)
        )
        # PAD and PADV2 are one kernel.
        had, has = ({name.replace("PADV2", "PAD") for name in each} for each in (old, new))
        code = sum(_KERNEL_FLASH_BYTES.get(name, 0) for name in has - had)
        return Additions(tuple(sorted(new - old)), written_bytes - len(original.data), code)
