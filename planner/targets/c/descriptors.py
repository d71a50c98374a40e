"""One kernel's descriptors: constant structs, and the fields that a run fills in.

A field is filled in if it depends on a run's variables. With external weights every number is,
from the weights, since retraining a model changes its zero points and multipliers.
"""

from collections.abc import Mapping

import numpy as np

from ir.cases import Size
from planner.targets.c.formulas import Formulas
from planner.targets.c.kernel import Fields, Value
from planner.targets.c.sources import filled
from planner.targets.c.syntax import checked_int, initialiser, wrapped


class Descriptors:
    def __init__(self, kernel: str, function: str, formulas: Formulas, is_external: bool) -> None:
        self._kernel, self._function = kernel, function
        self._formulas, self._is_external = formulas, is_external
        self._known: dict[tuple[str, tuple[str, ...]], int] = {}
        """The index of each initialiser, with the statements that complete it."""

    def add(self, fields: Fields) -> tuple[int, list[int]]:
        """The descriptor's index, and the bits of the numbers that it takes from the weights."""
        statements: list[str] = []
        numbers: list[int] = []

        def constant_part(value: Value, path: str) -> Value:
            if isinstance(value, str):
                return value
            if isinstance(value, Size):
                checked_int(max(map(abs, value.bounds)))
                statements.append(f"{path} = (int32_t)({self._formulas.spelled(value.dim)});")
                return 0
            if isinstance(value, Mapping):
                return {name: constant_part(each, f"{path}.{name}") for name, each in value.items()}
            if not isinstance(value, int | float):
                return [constant_part(each, f"{path}[{i}]") for i, each in enumerate(value)]
            if not self._is_external:
                return value
            source = f"n[{len(numbers)}]"
            if isinstance(value, float):
                with np.errstate(over="ignore"):
                    numbers.append(int(np.float32(value).view(np.int32)))
                statements.append(f"memcpy(&{path}, &{source}, sizeof(float));")
            else:
                numbers.append(checked_int(value))
                statements.append(f"{path} = {source};")
            return 0

        key = (initialiser(constant_part(fields, "d")), tuple(statements))
        return self._known.setdefault(key, len(self._known)), numbers

    def table(self) -> str:
        entries = (wrapped(f"[{i}]={text},", 4) for (text, _), i in self._known.items())
        head = f"static const struct {self._function} {self._kernel}[] = {{"
        return "\n".join([head, *entries, "};", ""])

    def completion(self) -> str:
        """The function that fills a descriptor in and calls the kernel, if any needs that."""
        sharing: dict[tuple[str, ...], list[int]] = {}
        for (_, statements), index in self._known.items():
            if statements:
                sharing.setdefault(statements, []).append(index)
        if not self._is_completed:
            return ""
        lines = []
        for statements, indices in sharing.items():
            lines += [f"    case {index}:" for index in indices]
            lines += [f"        {each}" for each in (*statements, "break;")]
        cases = "\n".join(lines)
        return filled(
            "completion.c",
            "",
            kernel=self._kernel,
            function=self._function,
            cases=cases,
            has_numbers=self._is_external,
            has_variables="v[" in cases,
        )

    def call(self, index: str) -> str:
        if self._is_completed:
            return f"call_{self._kernel}({index}, tensors, memory)"
        return f"{self._function}(&{self._kernel}[{index}], tensors)"

    @property
    def _is_completed(self) -> bool:
        return self._is_external or any(statements for _, statements in self._known)
