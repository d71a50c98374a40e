"""Runs one model in the real TFLM. It is a script, since TFLM crashes if it lacks memory.

The model comes on standard input, and the argument is a `Request` as JSON. Prints a JSON object
with the sizes and the outputs, or with an error.
"""

import hashlib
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
from typing import Any, NamedTuple

import numpy as np
from tflite_micro.python.tflite_micro import runtime

_STEP_BYTES = 16
_RUN_SECONDS = 20
# More than one, so that what a run leaves in the arena or in a variable shows in the next.
_SEEDED_RUNS = 3


class Request(NamedTuple):
    ample_bytes: int
    measures: bool
    decoded_bytes: int
    counted_by: list[int | None]


def in_child(work: Callable[[], object]) -> tuple[int, str]:
    """The exit code of a process that does the work, and what it said."""
    with tempfile.TemporaryFile() as log:
        child = os.fork()
        if child == 0:
            status = 1
            try:
                os.dup2(log.fileno(), 1)
                os.dup2(log.fileno(), 2)
                work()
                status = 0
            finally:
                os._exit(status)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        log.seek(0)
        return code, log.read().decode(errors="replace")


def attempt(model: bytes, arena_bytes: int, runs: bool) -> tuple[bool, str]:
    """Whether the model starts, and runs if asked; and what TFLM said."""

    def work() -> None:
        interpreter = runtime.Interpreter.from_bytes(model, arena_size=arena_bytes)
        interpreter.print_allocations()
        if runs:
            # The inputs hold what the planner left there, which as an index would fail.
            _invoke(interpreter, np.zeros)

    code, log = in_child(work)
    # A loop may never end on inputs of zero, which is no lack of memory.
    return code in (0, -signal.SIGALRM), log


def _invoke(interpreter: runtime.Interpreter, make: Callable[[Any, Any], Any]) -> None:
    with suppress(IndexError):
        for position in count():
            details = interpreter.get_input_details(position)
            interpreter.set_input(make(details["shape"], details["dtype"]), position)
    signal.alarm(_RUN_SECONDS)
    interpreter.invoke()


def seeded_outputs(model: bytes, request: Request, **options: int) -> list[list[str]] | None:
    random = np.random.default_rng(0)

    def seeded(shape: Any, dtype: Any) -> Any:
        kind, itemsize = np.dtype(dtype).kind, np.dtype(dtype).itemsize
        if kind in "iu" and itemsize <= 2:
            return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, True)
        # A wider integer is likely to be an index or a count.
        values = random.standard_normal(shape) if kind == "f" else random.integers(0, 2, shape)
        return np.asarray(values, dtype)

    def work() -> None:
        interpreter = runtime.Interpreter.from_bytes(
            model, arena_size=request.ample_bytes, **options
        )
        for _ in range(_SEEDED_RUNS):
            _invoke(interpreter, seeded)
            outputs = [
                np.asarray(interpreter.get_output(i)) for i in range(len(request.counted_by))
            ]
            written = (
                each if rows is None else each[:, : int(outputs[rows].flat[0])]
                for each, rows in zip(outputs, request.counted_by, strict=True)
            )
            digests = (hashlib.sha256(each.tobytes()).hexdigest() for each in written)
            os.write(1, f"\noutputs: {' '.join(digests)}\n".encode())

    code, log = in_child(work)
    return None if code else [line.split() for line in re.findall("^outputs: (.*)", log, re.M)]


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


def smallest_arena(model: bytes, used_bytes: int, ample_bytes: int) -> int:
    low = -(-used_bytes // _STEP_BYTES) * _STEP_BYTES
    least = smallest(lambda size: attempt(model, size, runs=False)[0], low, ample_bytes)
    # The tail's first objects need only half of a step's alignment.
    for size in (least - _STEP_BYTES // 2, least):
        if size >= used_bytes and attempt(model, size, runs=True)[0]:
            return size
    return smallest(lambda size: attempt(model, size, runs=True)[0], least, ample_bytes)


def probe(model: bytes, request: Request) -> dict[str, object]:
    starts, log = attempt(model, request.ample_bytes, runs=False)
    sizes = list(map(int, re.findall(r"Arena allocation (?:head|tail) (\d+)", log)))
    if not starts or len(sizes) != 2:
        return {"error": log.strip().partition("\n")[0] or "it crashed"}
    outputs = seeded_outputs(model, request)
    if outputs is None:
        runs, log = attempt(model, request.ample_bytes, runs=True)
        if not runs:
            return {"error": log.strip().rpartition("\n")[2] or "it crashed"}
    elif request.decoded_bytes:
        apart = seeded_outputs(model, request, alt_decompression_memory_size=request.decoded_bytes)
        outputs += apart or []
    if request.measures:
        sizes.append(smallest_arena(model, sum(sizes), request.ample_bytes))
    return {"sizes": sizes, "outputs": outputs}


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    print(json.dumps(probe(sys.stdin.buffer.read(), Request(**json.loads(sys.argv[1])))))
