"""Everything that the commands print goes through here."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated

import typer

from planner.printable import printable

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON object, and nothing else.")]


def say(text: str = "", to_stderr: bool = False) -> None:
    stream = sys.stderr if to_stderr else sys.stdout
    encoding = stream.encoding or "utf-8"
    print(printable(text).encode(encoding, "backslashreplace").decode(encoding), file=stream)


def say_rows(rows: Iterable[tuple[str, str]]) -> None:
    """Labels and values, in two columns."""
    rows = list(rows)
    width = max((len(label) for label, _ in rows), default=0)
    for label, value in rows:
        say(f"{label:<{width}}  {value}")


def say_json(content: Mapping[str, object]) -> None:
    print(json.dumps(content, indent=2))


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """A spinner on a terminal, which shows the last message given to it. Elsewhere, nothing."""
    if not sys.stderr.isatty():
        yield lambda message: None
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("starting") as status:
        yield lambda message: status.update(Text(printable(message)))
