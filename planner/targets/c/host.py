"""Running a plan's C code inside this process."""

import ctypes
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from weakref import WeakKeyDictionary

from ir.dtypes import Array
from ir.errors import InputError, MissingToolError
from passes.plan import MemoryPlan
from planner.targets.c.build import Compiler
from planner.targets.c.generate import HOST_NAME, host_files
from planner.targets.c.weights import Weights
from planner.targets.shared.cpus import Cpu

Execute = Callable[
    [Sequence[Array], Array, Sequence[Array], Sequence[Array], range, Sequence[int]], None
]
"""As `planner.runtime.runnable.Execute`."""

_BUILT: WeakKeyDictionary[MemoryPlan, dict[Compiler, Execute]] = WeakKeyDictionary()
_LOCK = threading.Lock()


def executor(memory: MemoryPlan, cpu: Cpu | None) -> Execute:
    """All the runtimes of one plan share its code and its packed weights."""
    compiler = Compiler.find()
    with _LOCK:
        built = _BUILT.setdefault(memory, {})
        if compiler not in built:
            built[compiler] = _build(memory, cpu, compiler)
        return built[compiler]


def _build(memory: MemoryPlan, cpu: Cpu | None, compiler: Compiler) -> Execute:
    layout = Weights(borrows=True)
    files, weights = host_files(memory, cpu, layout)
    borrowed = layout.borrowed
    lent = _pointers(borrowed)
    library = _load(compiler.link(files, ["-shared"]))
    entry = library[f"{HOST_NAME}_execute"]
    entry.argtypes, entry.restype = [ctypes.c_void_p] * 5 + [ctypes.c_int] * 2, ctypes.c_int
    if memory.dims:
        entry.argtypes = [*entry.argtypes, ctypes.c_void_p]

    def execute(
        parts: Sequence[Array],
        state: Array,
        inputs: Sequence[Array],
        outputs: Sequence[Array],
        steps: range,
        dims: Sequence[int],
    ) -> None:
        regions = (_pointers(parts), state.ctypes.data, weights.ctypes.data)
        read = _pointers([*inputs, *borrowed]) if inputs else lent
        sizes = [(ctypes.c_int32 * len(dims))(*dims)] if dims else []
        if entry(*regions, read, _pointers(outputs), steps.start, steps.stop, *sizes):
            raise InputError(
                "an index or a length in the data is out of range, or it took a branch that has "
                "no plan. Check the feeds."
            )

    return execute


def _pointers(arrays: Sequence[Array]) -> object:
    return (ctypes.c_void_p * len(arrays))(*(a.ctypes.data for a in arrays)) if arrays else None


def _load(path: Path) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(str(path))
    except OSError as error:
        raise MissingToolError(
            f"cannot load the compiled model: {error}. Check that CC and PLANNER_CFLAGS build for "
            f"this machine, or delete {path.parent} to build it again."
        ) from error
