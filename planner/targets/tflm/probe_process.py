"""Measures one model in the real TFLM. Run as a script, since TFLM crashes if it lacks memory.

The model comes on standard input, and the argument is an arena that is surely large enough.
Prints a JSON object with the three sizes, or with an error.
"""

import json
import os
import re
import resource
import signal
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from itertools import count

import numpy as np
from tflite_micro.python.tflite_micro import runtime

_STEP_BYTES = 16
_RUN_SECONDS = 20


def attempt(model: bytes, arena_bytes: int, runs: bool) -> tuple[bool, str]:
    """Whether the model starts, and runs if asked, in a process of its own; and what TFLM said."""
    with tempfile.TemporaryFile() as log:
        child = os.fork()
        if child == 0:
            status = 1
            try:
                os.dup2(log.fileno(), 1)
                os.dup2(log.fileno(), 2)
                interpreter = runtime.Interpreter.from_bytes(model, arena_size=arena_bytes)
                interpreter.print_allocations()
                if runs:
                    _clear_inputs(interpreter)
                    signal.alarm(_RUN_SECONDS)
                    interpreter.invoke()
                status = 0
            finally:
                os._exit(status)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        log.seek(0)
        # A loop may never end on inputs of zero, which is no lack of memory.
        return code in (0, -signal.SIGALRM), log.read().decode(errors="replace")


def _clear_inputs(interpreter: runtime.Interpreter) -> None:
    """They hold what the planner left there, which as an index would fail like a lack of memory."""
    with suppress(IndexError):
        for position in count():
            details = interpreter.get_input_details(position)
            interpreter.set_input(np.zeros(details["shape"], details["dtype"]), position)


def smallest(works: Callable[[int], bool], low: int, high: int) -> int:
    """The least multiple of the step from `low` to `high` that works. It is seldom far up."""
    failing, reach = low - _STEP_BYTES, _STEP_BYTES
    while failing + reach < high and not works(failing + reach):
        failing, reach = failing + reach, 4 * reach
    working = min(failing + reach, high)
    while working - failing > _STEP_BYTES:
        middle = (failing + working) // (2 * _STEP_BYTES) * _STEP_BYTES
        failing, working = (failing, middle) if works(middle) else (middle, working)
    return working


def measure(model: bytes, ample_bytes: int) -> dict[str, int | str]:
    starts, log = attempt(model, ample_bytes, runs=False)
    sizes = re.findall(r"Arena allocation (?:head|tail) (\d+)", log)
    if not starts or len(sizes) != 2:
        return {"error": log.strip().partition("\n")[0] or "it crashed"}
    head, tail = map(int, sizes)
    low = -(-(head + tail) // _STEP_BYTES) * _STEP_BYTES
    least = smallest(lambda size: attempt(model, size, runs=False)[0], low, ample_bytes)
    # The tail's first objects need only half of a step's alignment.
    for size in (least - _STEP_BYTES // 2, least):
        if size >= head + tail and attempt(model, size, runs=True)[0]:
            return {"head_bytes": head, "tail_bytes": tail, "smallest_arena_bytes": size}
    runs, log = attempt(model, ample_bytes, runs=True)
    if not runs:
        return {"error": log.strip().rpartition("\n")[2] or "it crashed"}
    least = smallest(lambda size: attempt(model, size, runs=True)[0], least, ample_bytes)
    return {"head_bytes": head, "tail_bytes": tail, "smallest_arena_bytes": least}


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    print(json.dumps(measure(sys.stdin.buffer.read(), int(sys.argv[1]))))
