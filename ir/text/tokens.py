"""The words of the text form, and a cursor over them."""

import json
import re
from itertools import islice

from ir.errors import InputError

FORMAT_VERSION = 1
KEYWORDS = frozenset(
    {"constant", "dim", "do", "format", "graph", "keep", "return", "state", "update", "with"}
)

_WORD = r"[A-Za-z_][A-Za-z0-9_]*"
_TOKEN = re.compile(
    rf"""(?:\s|\#[^\r\n]*)*+
    ( {_WORD} | "(?:[^"\\\n]++|\\.)*+"
    | [0-9]++(?:\.[0-9]++)?(?:[eE][-+]?[0-9]++)? | \.\. | \S | \Z )""",
    re.VERBOSE,
)
is_word = re.compile(_WORD).fullmatch


def quote(name: str) -> str:
    """A name as the text form spells it: bare if it can be, otherwise as a JSON string."""
    return name if is_word(name) and name not in KEYWORDS else json.dumps(name)


class Cursor:
    """The token after the last is the empty string."""

    def __init__(self, text: str) -> None:
        self._text = text
        distinct: dict[str, str] = {}  # Most tokens repeat, and are held once.
        tokens = (each[1] for each in _TOKEN.finditer(text))
        self._tokens = [*(distinct.setdefault(token, token) for token in tokens), "", ""]
        self.position = 0

    def peek(self, ahead: int = 0) -> str:
        return self._tokens[self.position + ahead]

    def take(self) -> str:
        token = self._tokens[self.position]
        if not token:
            raise InputError("the text ends too soon. Check that the file is complete")
        self.position += 1
        return token

    def accept(self, token: str) -> bool:
        if self._tokens[self.position] != token:
            return False
        self.position += 1
        return True

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise self.unexpected(repr(token))

    def name(self) -> str:
        """A bare word that is no keyword, or a string."""
        token = self.peek()
        if token.startswith('"'):
            return self.string()
        if not is_word(token) or token in KEYWORDS:
            raise self.unexpected("a name")
        return self.take()

    def string(self) -> str:
        try:
            text = json.loads(self.peek()) if self.peek().startswith('"') else None
            # A lone surrogate could be neither printed nor saved.
            if isinstance(text, str) and text.encode() is not None:
                self.position += 1
                return text
        except ValueError:
            pass
        raise self.unexpected("a string in double quotes, with JSON's escapes")

    def integer(self) -> int:
        token = self.peek()
        if not (token.isascii() and token.isdigit() and len(token) <= 40):
            raise self.unexpected("a whole number")
        return int(self.take())

    def unexpected(self, wanted: str) -> InputError:
        found = repr(self.peek()[:40]) if self.peek() else "the end of the text"
        hint = "" if self.peek().isascii() else ". Put a name with such letters in double quotes"
        return InputError(f"expected {wanted}, but found {found}{hint}")

    def line(self, position: int) -> int:
        match = next(islice(_TOKEN.finditer(self._text), position, None), None)
        before = self._text[: match.start(1)] if match else self._text
        return len((before + ".").splitlines())
