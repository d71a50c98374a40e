"""Running a plan's C code inside this process."""

import ctypes
import threading
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np

from ir.dtypes import Array
from ir.errors import InputError, MissingToolError
from ir.ops.tiled import Tiled
from passes.plan import MemoryPlan
from planner.targets.c.build import Compiler
from planner.targets.c.generate import HOST_NAME, host_files
from planner.targets.c.weights import Weights
from planner.targets.shared.cpus import Cpu
from planner.targets.shared.executor import Execute, Move, Watch

_WATCH = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_ssize_t)
_CALLBACK = ctypes.CFUNCTYPE(
    ctypes.c_int, ctypes.c_void_p, ctypes.c_int, ctypes.c_size_t, ctypes.c_size_t, ctypes.c_void_p
)
_STOPPED = 3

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
    has_loops = any(isinstance(node.op, Tiled) for node in memory.graph.nodes)
    entry.argtypes = [*entry.argtypes, *[ctypes.c_void_p] * (bool(memory.dims) + has_loops)]

    def execute(
        parts: Sequence[Array],
        state: Array,
        inputs: Sequence[Array],
        outputs: Sequence[Array],
        steps: range,
        dims: Sequence[int],
        watch: Watch | None,
        move: Move | None,
    ) -> None:
        raised: list[BaseException] = []
        if move is not None:
            moves = (partial(_called_back, raised, _moved, move, each) for each in (True, False))
            callbacks = list(map(_CALLBACK, moves))
            addresses = [ctypes.cast(each, ctypes.c_void_p).value for each in callbacks]
            inputs = [np.array([*addresses, 0], np.uintp)]  # A `struct kernel_stream`.
        regions = (_pointers(parts), state.ctypes.data, weights.ctypes.data)
        read = _pointers([*inputs, *borrowed]) if inputs else lent
        more: list[object] = [(ctypes.c_int32 * len(dims))(*dims)] if dims else []
        more += [watch and _WATCH(partial(_called_back, raised, watch))] * has_loops
        status = entry(*regions, read, _pointers(outputs), steps.start, steps.stop, *more)
        if raised:
            raise raised.pop()
        if status:
            raise InputError(
                "an index or a length in the data is out of range, or it took a branch that has "
                "no plan. Check the feeds."
            )

    return execute


def _moved(
    move: Move, is_input: bool, context: int, index: int, offset: int, nbytes: int, address: int
) -> None:
    data = memoryview((ctypes.c_char * nbytes).from_address(address)).cast("B")
    move(is_input, index, offset, data if is_input else data.toreadonly())


def _called_back(raised: list[BaseException], call: Callable[..., None], *arguments: object) -> int:
    """An exception can't pass through C, so it ends the run and is raised afterwards."""
    try:
        call(*arguments)
    except BaseException as error:
        raised.append(error)
        return _STOPPED
    return 0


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
