"""Everything that the commands print goes through here."""

import json
import os
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, TextIO

import typer

from ir.errors import InputError
from passes.settings import silent
from planner.formats.printable import printable

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON object, and nothing else.")]


def say(text: str = "", to_stderr: bool = False) -> None:
    _write(printable(text), sys.stderr if to_stderr else sys.stdout)


def _write(line: str, stream: TextIO | None) -> None:
    if stream is None:
        return  # The command was started with it closed.
    encoding = stream.encoding or "utf-8"
    try:
        print(line.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
    except OSError as error:
        # What is still buffered would fail again as Python exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        # A reader that has seen enough, as `head` has, is no reason to stop or to fail.
        if stream is sys.stdout and not isinstance(error, BrokenPipeError):
            raise InputError(
                f"cannot print: {error.strerror}. Send the output elsewhere."
            ) from None


def say_rows(rows: Iterable[tuple[str, str]]) -> None:
    """Labels and values, in two columns."""
    rows = list(rows)
    width = max((len(label) for label, _ in rows), default=0)
    for label, value in rows:
        say(f"{label:<{width}}  {value}")


def say_notes(notes: Iterable[str]) -> None:
    """A paragraph for each. Names and options are never broken across lines."""
    for note in notes:
        say()
        say(textwrap.fill(note, 96, break_long_words=False, break_on_hyphens=False))


def say_json(content: Mapping[str, object]) -> None:
    _write(json.dumps(content, indent=2), sys.stdout)


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """A spinner on a terminal, which shows the last message given to it. Elsewhere, nothing."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield silent
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("starting") as status:
        yield lambda message: status.update(Text(printable(message)))
