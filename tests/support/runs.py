"""Running plans and commands as users do."""

import io
from contextlib import redirect_stderr, redirect_stdout
from types import SimpleNamespace

import numpy as np

from planner.cli import main


def dirty_arena(plan):
    """Exactly the plan's bytes, aligned, and full of 0xFF."""
    raw = np.full(plan.arena_bytes + 64, 0xFF, np.uint8)
    return raw[-raw.ctypes.data % 64 :][: plan.arena_bytes]


def command(*arguments):
    """Run `planner` in this process, and give its status and what it printed."""
    out, err = io.StringIO(), io.StringIO()
    status = 0
    with redirect_stdout(out), redirect_stderr(err):
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
    return SimpleNamespace(status=status, out=out.getvalue(), err=err.getvalue())
