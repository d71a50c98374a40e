"""Writing a model's C files into a folder, beside those of other models and of the user."""

import re
from contextlib import ExitStack
from pathlib import Path

from ir.errors import InputError
from passes.plan import MemoryPlan
from planner.files import atomic_writer
from planner.targets.c.generate import model_files
from planner.targets.c.sources import banner
from planner.targets.c.syntax import identifier


def export_c(memory: MemoryPlan, folder: Path, name: str) -> tuple[tuple[Path, ...], str]:
    """The files that were written, and the C name that the model was given."""
    name = identifier(name)
    files = {folder / file: text for file, text in model_files(memory, name).items()}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        earlier = {path for path in folder.glob(f"{name}*.[ch]") if _is_own(path, name)}
        for path in files:
            if path.exists() and path not in earlier:
                raise InputError(
                    f"{path} exists, and is not from an export of {name}. "
                    "Move it, or choose another folder or --name."
                )
        # Every file is complete before any takes its place, so a full disk leaves the old set.
        with ExitStack() as drafts:
            for path, text in files.items():
                draft = drafts.enter_context(atomic_writer(path))
                draft.write(text.encode("ascii"))
                draft.flush()
        # A kernel that the model no longer uses may not compile with the new headers.
        for path in earlier - files.keys():
            path.unlink()
    except OSError as error:
        raise InputError(
            f"cannot write into {folder}: {error.strerror}. Give -o a folder that is writable."
        ) from error
    return tuple(files), name


def _is_own(path: Path, name: str) -> bool:
    """A copy that the user has renamed is theirs."""
    if not path.is_file() or not re.fullmatch(rf"{name}(_weights|_kernel_\w+)?", path.stem):
        return False
    start = f"/* {banner(name)}".encode()
    with path.open("rb") as file:
        return file.read(len(start)) == start
