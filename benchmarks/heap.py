"""Counting heap growth at malloc, in a child process that preloads malloc_counter.c."""

import ctypes
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

_HERE = Path(__file__).resolve().parent


def call_in_child(module: str, function: str, *arguments: Any, **environment: str) -> Any:
    """Call a function in a process of its own. Values travel as JSON."""
    program = (
        f"import json, sys; from {module} import {function}; "
        f"print(json.dumps({function}(*json.loads(sys.argv[1]))))"
    )
    child = subprocess.run(
        [sys.executable, "-c", program, json.dumps(arguments)],
        env={**os.environ, **environment},
        cwd=_HERE.parent,
        stdout=subprocess.PIPE,
        check=True,
    )
    return json.loads(child.stdout.splitlines()[-1])


def call_counted(module: str, function: str, *arguments: Any) -> Any:
    """As `call_in_child`, in a process where `heap_growth` works."""
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder) / "malloc_counter.so"
        source = _HERE / "malloc_counter.c"
        compiler = os.environ.get("CC", "cc")
        subprocess.run([compiler, "-O2", "-shared", "-fPIC", source, "-o", library], check=True)
        # Python's own allocator would hide small objects.
        environment = {"LD_PRELOAD": str(library), "PYTHONMALLOC": "malloc"}
        return call_in_child(module, function, *arguments, **environment)


def heap_growth(work: Callable[[], object]) -> int:
    """The most bytes by which the heap stood above its start during `work`."""
    counter = ctypes.CDLL(None)
    restart, peak = counter.heap_restart, counter.heap_peak
    restart.restype = peak.restype = ctypes.c_longlong
    start = restart()
    work()
    return int(peak() - start)
