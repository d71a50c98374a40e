"""Compiling C with the system's compiler, through a cache on disk.

An entry is named by a hash of all that went into it, and appears by an atomic rename, so an
interrupted or concurrent build leaves nothing half-written.
"""

import hashlib
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ir.errors import InputError, MissingToolError
from planner.formats.files import write_atomically

DEFAULT_FLAGS = "-O3 -march=native"

_FIXED_FLAGS = ("-std=c99", "-fPIC")
_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)


def cache_folder() -> Path:
    if chosen := os.environ.get("PLANNER_CACHE"):
        return Path(chosen).absolute()
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(caches, "arena-planner", "c").absolute()


@dataclass(frozen=True)
class Compiler:
    command: tuple[str, ...]
    """The program and its flags."""
    advice: str = "Check CC and PLANNER_CFLAGS, and that the C library's headers are installed."
    """For when it fails."""

    @staticmethod
    def find(flags: str | None = None) -> "Compiler":
        """The one that CC names, or else the system's, with these flags or PLANNER_CFLAGS."""
        flags = os.environ.get("PLANNER_CFLAGS", DEFAULT_FLAGS) if flags is None else flags
        try:
            named, options = shlex.split(os.environ.get("CC", "")), shlex.split(flags)
        except ValueError as error:
            raise InputError(
                f"cannot read CC or PLANNER_CFLAGS: {error}. Check the quotes."
            ) from None
        candidates = named[:1] or ["cc", "gcc", "clang"]
        program = next(filter(None, map(shutil.which, candidates)), None)
        if program is None:
            raise MissingToolError(
                f"the c target needs a C compiler, and found no {' or '.join(candidates)}. Install "
                "gcc or clang (on Debian, `apt install gcc`; on macOS, `xcode-select --install`), "
                "or set CC to a compiler's path."
            )
        return Compiler((str(Path(program).absolute()), *named[1:], *_FIXED_FLAGS, *options))

    def link(self, files: Mapping[str, str], options: Sequence[str]) -> Path:
        """The cached result of compiling these files, and linking them with these options."""
        keys = {name: self._key(_with_headers(name, files)) for name in files if name[-2:] == ".c"}
        scripts = [text for name, text in files.items() if name.endswith(".ld")]
        product = cache_folder() / f"{self._key([*keys.values(), *scripts, *options])}.bin"
        if product.is_file():
            return product
        try:
            product.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix="planner-") as folder:
                for name, text in files.items():
                    Path(folder, name).write_text(text, "ascii")
                objects = [self._object(Path(folder, name), key) for name, key in keys.items()]
                self.run([*map(str, objects), *options, "-lm", "-o", "linked"], Path(folder))
                write_atomically(product, Path(folder, "linked").read_bytes())
        except OSError as error:
            raise InputError(
                f"cannot build in {error.filename or product.parent}: {error.strerror}. "
                "Set PLANNER_CACHE to a writable folder with room."
            ) from error
        return product

    def run(self, arguments: Sequence[str], folder: Path | None = None) -> str:
        command = [*self.command, *arguments]
        try:
            done = subprocess.run(
                command, cwd=folder, input="", capture_output=True, text=True, errors="replace"
            )
        except OSError as error:
            raise MissingToolError(
                f"cannot run {command[0]}: {error.strerror}. Set CC to a working C compiler."
            ) from error
        if done.returncode:
            raise MissingToolError(
                f"{shlex.join(self.command)} failed:\n{done.stderr.strip()[-2000:]}\n{self.advice}"
            )
        return done.stdout

    def _object(self, source: Path, key: str) -> Path:
        cached = cache_folder() / f"{key}.o"
        if not cached.is_file():
            self.run(["-c", source.name, "-o", "object"], source.parent)
            write_atomically(cached, source.with_name("object").read_bytes())
        return cached

    def _key(self, texts: Sequence[str]) -> str:
        return hashlib.sha256("\0".join([_identity(self), *texts]).encode()).hexdigest()[:40]


@cache
def _identity(compiler: Compiler) -> str:
    """Its predefined macros give its version, and what `-march=native` means on this machine."""
    macros = sorted(compiler.run(["-dM", "-E", "-x", "c", "-"]).splitlines())
    return hashlib.sha256(repr((compiler.command, macros)).encode()).hexdigest()


def _with_headers(name: str, files: Mapping[str, str]) -> list[str]:
    names = [name]
    for each in names:
        names += [header for header in _INCLUDE.findall(files[each]) if header not in names]
    return [files[each] for each in names]
