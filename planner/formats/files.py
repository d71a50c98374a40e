"""Reading and writing users' files: clear errors, and never a half-written result."""

import errno
import mmap
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ir.errors import InputError
from ir.limits import MAX_FILE_BYTES, check_limit

PathLike = str | os.PathLike[str]

MOST_COPIED_BYTES = 64 << 20


def _checked(path: object) -> Path:
    text = os.fspath(path) if isinstance(path, str | os.PathLike) else None
    if not isinstance(text, str) or not text or "\0" in text:
        raise InputError(f"{repr(path)[:60]} is not a path. Give a file's name, or a pathlib.Path.")
    return Path(text)


def map_file(path: PathLike, copy_up_to: int = 0) -> memoryview:
    """The file's bytes, mapped read-only, so that only the pages touched are ever loaded.

    A mapping shows later writes to its file, so one of at most `copy_up_to` bytes is copied.
    """
    path = _checked(path)
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a file. Give the path of a file.")
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            if size == 0:
                raise InputError(f"{path} is empty. Save or download it again.")
            check_limit(f"the size of {path}", size, MAX_FILE_BYTES)
            if size <= copy_up_to:
                # Whole pages, so that weights are aligned just as they are in a mapping.
                pages = memoryview(mmap.mmap(-1, size, access=mmap.ACCESS_COPY))
                data = pages[: file.readinto(pages)].toreadonly()
            else:
                data = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    except OSError as error:
        remedy = "Check the path."
        if error.errno == errno.ENOMEM:
            remedy = "It is too large for this process's address space. See `ulimit -v`."
        raise InputError(f"cannot read {path}: {error.strerror}. {remedy}") from error
    if bytes(data[:23]) == b"version https://git-lfs":
        raise InputError(
            f"{path} is a Git LFS pointer, not the file itself. Run `git lfs pull` to fetch it."
        )
    return data


@contextmanager
def atomic_writer(path: PathLike) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once the block has ended without an error."""
    given, path = path, _checked(path)
    try:
        if os.fspath(given).endswith(os.sep) or path.is_dir():
            raise InputError(f"cannot write {given}: it is a folder. Give the path of a file.")
        if path.exists() and not path.is_file():
            # Renaming over a device or a pipe would destroy it.
            with path.open("wb") as stream:
                yield stream
            return
        destination = Path(os.path.realpath(path))
        draft = destination.parent / f".planner-{secrets.token_hex(8)}.part"
        try:
            with draft.open("xb") as file:
                with suppress(OSError):
                    # A private file stays private, if there is one and its file system has modes.
                    shutil.copymode(destination, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(destination)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"cannot write {path}: {error.strerror}. "
            "Check that its folder exists, is writable and has room."
        ) from error


def write_atomically(path: PathLike, content: bytes | str) -> None:
    with atomic_writer(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def refuse_overwriting(
    source: PathLike, output: PathLike, remedy: str = "Choose another name."
) -> None:
    with suppress(OSError):
        if Path(source).samefile(output):
            raise InputError(f"{output} is also the input, and would be lost. {remedy}")
