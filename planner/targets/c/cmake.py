"""The CMakeLists.txt of a folder of exports, with a library for each model in it."""

from pathlib import Path

from planner.formats.files import write_atomically
from planner.targets.c.folder import first_lines, models_in, needed_files
from planner.targets.c.sources import banner, filled
from planner.targets.c.weight_files import BINARY_SUFFIX

_OWNER = "the models in this folder"


def write_cmake_lists(folder: Path) -> Path | None:
    """None if the folder has one that is the user's."""
    path = folder / "CMakeLists.txt"
    if path.exists() and first_lines(path)[0] != f"# {banner(_OWNER)}":
        return None
    models, lines = models_in(folder), []
    for name in models:
        sources = sorted(each.name for each in needed_files(folder, name) if each.suffix == ".c")
        lines += [f"set({name}_sources", *(f'    "${{here}}/{each}"' for each in sources), ")"]
        if (folder / f"{name}{BINARY_SUFFIX}").exists():
            definition = f'{name.upper()}_WEIGHTS_FILE=\\"${{here}}/{name}{BINARY_SUFFIX}\\"'
            lines.append(f'set({name}_definitions "{definition}")')
    text = filled("CMakeLists.cmake", _OWNER, models=" ".join(models), sources="\n".join(lines))
    write_atomically(path, text)
    return path
