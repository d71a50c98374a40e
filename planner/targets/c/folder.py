"""Which of the files in a folder came from exports, and which model needs each."""

import re
from pathlib import Path

from planner.targets.c.sources import banner, is_shared_library
from planner.targets.c.weight_files import BINARY_SUFFIX, EXTERNAL_SUFFIX

_INCLUDE = re.compile(r'^#include "(\w+)\.h"$', re.MULTILINE)


def first_lines(path: Path) -> list[str]:
    """Two of them, which are empty if the file lacks them or isn't one."""
    if not path.is_file():
        return ["", ""]
    with path.open("rb") as file:
        return [file.readline(4096).decode("latin-1").rstrip() for _ in range(2)]


def is_generated(path: Path, name: str) -> bool:
    return first_lines(path)[0].startswith(f"/* {banner(name)}")


def models_in(folder: Path) -> list[str]:
    return sorted(path.stem for path in folder.glob("*.c") if is_generated(path, path.stem))


def own_files(folder: Path, name: str) -> set[Path]:
    """Those of an earlier export under this name. A copy that the user has renamed is theirs."""
    found = {
        path
        for path in folder.glob(f"{name}*.[ch]")
        if re.fullmatch(rf"{name}(_weights|_self_test|_kernel_\w+)?", path.stem)
        and is_generated(path, name)
    }
    # Bytes have no banner, so the header that describes them vouches for them.
    blobs = (folder / f"{name}{suffix}" for suffix in (BINARY_SUFFIX, EXTERNAL_SUFFIX))
    return found | {path for path in blobs if found and path.is_file()}


def shared_files(folder: Path) -> set[Path]:
    libraries = {path.name.partition("_kernel_")[0] for path in folder.glob("*_kernel_*.[ch]")}
    return {
        path for name in filter(is_shared_library, libraries) for path in own_files(folder, name)
    }


def needed_files(folder: Path, name: str) -> list[Path]:
    """The sources and headers that a model includes or calls."""
    stems = [name, f"{name}_self_test"]
    found: list[Path] = []
    for stem in stems:
        for path in filter(Path.is_file, (folder / f"{stem}.h", folder / f"{stem}.c")):
            found.append(path)
            if stem != f"{name}_weights":
                included = _INCLUDE.findall(path.read_text("latin-1"))
                stems += [each for each in dict.fromkeys(included) if each not in stems]
    return found
