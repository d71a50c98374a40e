"""The emulated boards, for tests that skip without their tools."""

from pathlib import Path

import numpy as np

from ir.errors import MissingToolError
from ir.layout import align
from planner.targets.c.firmware.emulator import Emulator
from planner.targets.shared.cpus import CPUS
from tests.support.needs import missing

BOARDS = [name for name, cpu in CPUS.items() if cpu.board]

_GUARD_BYTES = 64


def need_emulator(cpu, flags=""):
    try:
        return Emulator.find(CPUS[cpu], flags)
    except MissingToolError as error:
        return missing(str(error))


def run_steps(emulator, files, steps, weights, blocks):
    """Runs the files of `hosted`, with guard bytes around each block, which is only aligned as an
    arena is. The first two also serve as the arena and the state. Returns the blocks as they are
    afterwards, and the emulation."""
    offsets, end = [], weights.size
    for block in blocks:
        offsets.append(align(end + _GUARD_BYTES, 8))
        end = offsets[-1] + block.size
    image = np.full(end + _GUARD_BYTES, 0x5A, np.uint8)
    image[: weights.size] = weights
    for offset, block in zip(offsets, blocks, strict=True):
        image[offset:][: block.size] = block
    head = np.array([steps, len(blocks), image.size, *offsets], np.uint32)
    driver = Path(__file__).with_name("c_board_calls.c").read_text()
    done = emulator.run({**files, "driver.c": driver}, head.tobytes() + image.tobytes())
    after, found = np.frombuffer(done.output, np.uint8).copy(), []
    for offset, block in zip(offsets, blocks, strict=True):
        found.append(after[offset:][: block.size].copy())
        after[offset:][: block.size] = block
    assert (after == image).all(), "a kernel wrote outside its tensors"
    return found, done
