"""Reading the values of the text form: numbers, lists, dimensions, types and records."""

import base64
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from ir.dims import FUNCTIONS, Dim
from ir.dtypes import DType
from ir.errors import InputError
from ir.fields import CLASS, from_data
from ir.graph import Graph
from ir.limits import MAX_NESTING, check_limit
from ir.text.tokens import Cursor, is_word
from ir.types import Quantisation, TensorType

T = TypeVar("T")

_LITERALS = {"true": True, "false": False, "none": None}
_DTYPES = {dtype.value: dtype for dtype in DType}


class ValueParser:
    def __init__(self, text: str, dims: Mapping[str, Dim]) -> None:
        self.cursor = Cursor(text)
        self.dims = dict(dims)
        self._depth = 0

    def graph(self) -> Graph:
        raise self.cursor.unexpected("a value")

    def items(self, item: Callable[[], T], closer: str) -> list[T]:
        """Comma-separated items, through the closing bracket."""
        items = []
        with self._nested():
            while not self.cursor.accept(closer):
                items.append(item())
                if self.cursor.peek() != closer and not self.cursor.accept(","):
                    raise self.cursor.unexpected(f"',' or {closer!r}")
        return items

    def field(self) -> tuple[str, Any]:
        if not is_word(self.cursor.peek()) or self.cursor.peek() == CLASS:
            raise self.cursor.unexpected("the name of a field")
        name = self.cursor.take()
        self.cursor.expect("=")
        return name, self.value()

    def value(self) -> Any:
        cursor = self.cursor
        token = cursor.peek()
        if cursor.accept("["):
            return self.items(self.value, "]")
        if token.startswith('"'):
            return cursor.string()
        if token in _LITERALS:
            return _LITERALS[cursor.take()]
        if token in _DTYPES:
            return self.type() if cursor.peek(1) == "[" else cursor.take()
        if token == "graph":
            with self._nested():
                return self.graph()
        if cursor.accept("base64"):
            return self._bytes()
        if token[:1].isupper():
            name = cursor.take()
            cursor.expect("(")
            return {**dict(self.items(self.field, ")")), CLASS: name}
        number = cursor.peek(token == "-")
        if number in ("inf", "nan") or (number[:1] in set("0123456789") and not number.isdigit()):
            return -float(cursor.take()) if cursor.accept("-") else float(cursor.take())
        return self.dim()

    def type(self) -> TensorType:
        if self.cursor.peek() not in _DTYPES:
            raise self.cursor.unexpected("a type, such as float32[1,3]")
        dtype = _DTYPES[self.cursor.take()]
        self.cursor.expect("[")
        shape = tuple(self.items(self.dim, "]"))
        if not self.cursor.accept("{"):
            return TensorType(dtype, shape)
        return TensorType(dtype, shape, from_data(dict(self.items(self.field, "}")), Quantisation))

    def dim(self) -> Dim:
        total = -self._term() if self.cursor.accept("-") else self._term()
        while self.cursor.peek() in ("+", "-"):
            total = total + self._term() if self.cursor.take() == "+" else total - self._term()
        return total

    def _term(self) -> Dim:
        term = self._factor()
        while self.cursor.accept("*"):
            term = term * self._factor()
        return term

    def _factor(self) -> Dim:
        cursor = self.cursor
        if cursor.peek()[:1].isdigit():
            return cursor.integer()
        if cursor.accept("$"):
            name = cursor.name()
            if name not in self.dims:
                raise InputError(f"dimension {name} is not declared. Add `dim {name} = LO..HI`")
            return self.dims[name]
        if cursor.peek() not in FUNCTIONS:
            raise cursor.unexpected('a value, such as 3, $n, "text" or [1, 2]')
        function = FUNCTIONS[cursor.take()]
        cursor.expect("(")
        arguments = self.items(self.dim, ")")
        if len(arguments) != 2:
            raise InputError("a function of dimensions takes two of them")
        return function(*arguments)

    def _bytes(self) -> bytes:
        try:
            return base64.b64decode(self.cursor.string(), validate=True)
        except ValueError:
            raise InputError("the base64 data is damaged. Write the graph again") from None

    @contextmanager
    def _nested(self) -> Iterator[None]:
        self._depth += 1
        check_limit("the nesting of brackets", self._depth, 3 * MAX_NESTING)
        yield
        self._depth -= 1


def parse_dim(text: str, dims: Mapping[str, Dim]) -> Dim:
    parser = ValueParser(text, dims)
    dim = parser.dim()
    parser.cursor.expect("")
    return dim
