"""Writing a model's C files into a folder, beside those of other models and of the user."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ir.errors import InputError
from passes.plan import MemoryPlan
from planner.formats.files import atomic_writer, write_atomically
from planner.targets.c.generate import model_files
from planner.targets.c.sources import banner, filled
from planner.targets.c.syntax import identifier
from planner.targets.shared.cpus import Cpu


def export_c(
    memory: MemoryPlan, folder: Path, name: str, cpu: Cpu | None
) -> tuple[tuple[Path, ...], str]:
    """The files that were written, and the C name that the model was given."""
    name = identifier(name)
    files = {folder / file: text for file, text in model_files(memory, name, cpu).items()}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        earlier = {path for path in folder.glob(f"{name}*.[ch]") if _is_own(path, name)}
        for path in files:
            if path.exists() and path not in earlier:
                raise InputError(
                    f"{path} exists, and is not from an export of {name}. "
                    "Move it, or choose another folder or --name."
                )
        _replace(earlier, files, folder / f"{name}.h", filled("unfinished.h", name))
    except OSError as error:
        raise InputError(
            f"cannot write into {folder}: {error.strerror}. Give -o a folder that is writable."
        ) from error
    return tuple(files), name


def _replace(earlier: set[Path], files: Mapping[Path, str], header: Path, unfinished: str) -> None:
    """Every file is on the disk before any takes its place, so a full disk leaves the old set.

    No system call renames several files at once, and old tables with new weights would give wrong
    results silently. So from the first rename to the last, the header refuses to compile.
    """
    with _drafted(header, files[header]):
        with ExitStack() as drafts:
            for path in sorted(files.keys() - {header}):
                drafts.enter_context(_drafted(path, files[path]))
            write_atomically(header, unfinished)
        # A kernel that the model no longer uses may not compile with the new headers.
        for path in earlier - files.keys():
            path.unlink()


@contextmanager
def _drafted(path: Path, text: str) -> Iterator[None]:
    """Stores the text at once, and gives it its name when the block has ended without an error."""
    with atomic_writer(path) as draft:
        draft.write(text.encode("ascii"))
        draft.flush()
        os.fsync(draft.fileno())
        yield


def _is_own(path: Path, name: str) -> bool:
    """A copy that the user has renamed is theirs."""
    if not path.is_file() or not re.fullmatch(rf"{name}(_weights|_kernel_\w+)?", path.stem):
        return False
    start = f"/* {banner(name)}".encode()
    with path.open("rb") as file:
        return file.read(len(start)) == start
