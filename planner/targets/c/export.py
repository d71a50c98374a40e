"""Writing a model's C files into a folder, beside those of other models and of the user."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from ir.dtypes import Array
from ir.errors import InputError
from passes.plan import MemoryPlan
from passes.settings import Progress
from planner.formats.files import atomic_writer, write_atomically
from planner.targets.c.cmake import write_cmake_lists
from planner.targets.c.folder import first_lines, models_in, needed_files, own_files, shared_files
from planner.targets.c.generate import export_files
from planner.targets.c.options import ExportOptions
from planner.targets.c.self_test import self_test_source
from planner.targets.c.sources import GIVEN_NAME, filled, given_name
from planner.targets.c.syntax import identifier
from planner.targets.c.weight_files import BINARY_SUFFIX
from planner.targets.shared.cpus import Cpu
from planner.targets.shared.self_test import SeededRun


class Exported(NamedTuple):
    files: tuple[Path, ...]
    figures: Mapping[str, object]
    notes: tuple[str, ...]


def export_c(
    memory: MemoryPlan,
    folder: Path,
    given: str,
    cpu: Cpu | None,
    options: ExportOptions,
    progress: Progress,
    test_runs: Sequence[SeededRun] = (),
) -> Exported:
    name = identifier(given)
    made = export_files(memory, given, cpu, options, progress)
    if options.self_test:
        made[f"{name}_self_test.c"] = self_test_source(memory, name, options, test_runs)
    files = {folder / file: content for file, content in made.items()}
    progress(f"writing into {folder}")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        _refuse_clashes(folder, name, given)
        earlier = own_files(folder, name)
        for path in sorted(files.keys() - earlier - shared_files(folder)):
            if path.exists():
                raise InputError(
                    f"{path} exists, and is not from an export of {name}. "
                    "Move it, or choose another folder or --name."
                )
        unfinished = filled("unfinished.h", name, given_name=given_name(given))
        with _replacing(earlier, files, folder / f"{name}.h", unfinished):
            needed = (path for model in models_in(folder) for path in needed_files(folder, model))
            for path in shared_files(folder).difference(needed):
                path.unlink()
            lists = write_cmake_lists(folder)
    except OSError as error:
        raise InputError(
            f"cannot write into {folder}: {error.strerror}. Give -o a folder that is writable."
        ) from error
    notes = [f"The name is not one that C can use, so the model is called {name}."] * (
        name != given
    )
    notes += ["The folder's CMakeLists.txt is your own, so it was left as it is."] * (not lists)
    form = options.weights or ("binary" if f"{name}{BINARY_SUFFIX}" in made else "source")
    return Exported((*files, *filter(None, [lists])), {"name": name, "weights": form}, (*notes,))


def _refuse_clashes(folder: Path, name: str, given: str) -> None:
    """Two names that C spells alike would share their files, or their macros."""
    for other in models_in(folder):
        line = first_lines(folder / f"{other}.h")[1]
        recorded = GIVEN_NAME.fullmatch(line)
        is_another = other != name or (recorded is not None and line != given_name(given))
        if other.upper() == name.upper() and is_another:
            raise InputError(
                f"{folder} holds the model {recorded[1] if recorded else other}, and C can't tell "
                f"that name from {given}: both give the macros {name.upper()}_*. "
                "Choose another --name, or delete that model's files."
            )


@contextmanager
def _replacing(
    earlier: set[Path], files: Mapping[Path, str | Array], header: Path, unfinished: str
) -> Iterator[None]:
    """Every file is on the disk before any takes its place, so a full disk leaves the old set.

    No system call renames several files at once, and old tables with new weights would give wrong
    results silently. So from the first rename until the block ends, the header won't compile.
    """
    with _drafted(header, files[header]):
        with ExitStack() as drafts:
            for path in sorted(files.keys() - {header}):
                drafts.enter_context(_drafted(path, files[path]))
            write_atomically(header, unfinished)
        # A kernel that the model no longer uses may not compile with the new headers.
        for path in earlier - files.keys():
            path.unlink()
        yield


@contextmanager
def _drafted(path: Path, content: str | Array) -> Iterator[None]:
    """Stores it at once, and gives it its name when the block has ended without an error."""
    with atomic_writer(path) as draft:
        draft.write(content.encode("ascii") if isinstance(content, str) else content.data)
        draft.flush()
        os.fsync(draft.fileno())
        yield
