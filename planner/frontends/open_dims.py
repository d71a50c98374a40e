"""The dimensions that a model's file leaves open, and that the user gives with `--dim`."""

import re
import shlex
from collections.abc import Collection, Mapping

from ir.errors import InputError
from ir.names import did_you_mean


def unnamed_dim(tensor: str, axis: int) -> str:
    """A dimension with neither a size nor a name is named for its tensor and its axis."""
    return re.sub(r"\W", "_", tensor) + f"_dim{axis}"


def check_dims(given: Collection[str], known: Collection[str], needed: Mapping[str, str]) -> None:
    """`needed` says, for each dimension that has no default, where the model has it."""
    for name in given:
        if name not in known:
            real = f"It has: {', '.join(known)}." if known else "All its dimensions are fixed."
            raise InputError(
                f"the model has no dimension named {name}.{did_you_mean(name, known)} {real}"
            )
    missing = [name for name in needed if name not in given]
    if missing:
        listed = ", ".join(f"{name} ({needed[name]})" for name in missing)
        flags = " ".join(f"--dim {shlex.quote(f'{name}=N')}" for name in missing)
        raise InputError(
            f"the model has dimensions that are not fixed: {listed}. "
            f"Give {flags}, where N is a size or a range LO..HI (in Python, dims=)."
        )
