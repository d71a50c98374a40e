"""How a plan is to be exported as C. None of it changes the plan."""

import re
from dataclasses import dataclass

from ir.errors import InputError

WEIGHT_FORMS = ("source", "binary", "external")

MOST_SOURCE_BYTES = 2 << 20
"""Larger weights are binary by default: as text, they take a compiler minutes and gigabytes."""


@dataclass(frozen=True)
class ExportOptions:
    weights: str | None = None
    """One of `WEIGHT_FORMS`, or None to choose by their size."""
    weights_section: str | None = None
    shared_kernels: bool = False
    self_test: bool = False
    yield_every: int | None = None
    """A run can be taken about this many multiply-accumulates at a time."""

    def __post_init__(self) -> None:
        if self.weights not in (None, *WEIGHT_FORMS):
            raise InputError(f"weights is {self.weights!r}. Use one of: {', '.join(WEIGHT_FORMS)}.")
        work = self.yield_every
        if work is not None and (type(work) is not int or work < 1):
            raise InputError(
                f"yield_every is {work!r}. Give a whole number above 0, such as 50000."
            )
        section = self.weights_section
        if section is None:
            return
        if not isinstance(section, str) or not re.fullmatch(r"[A-Za-z_.][\w.,]*", section, re.A):
            raise InputError(
                f"{section!r} can't name a linker section. Give a name such as .model_weights."
            )
        if self.is_external:
            raise InputError(
                "external weights are not linked, so they have no section. Leave out "
                "--weights-section, and put the file's bytes wherever you like."
            )

    @property
    def is_external(self) -> bool:
        return self.weights == "external"
