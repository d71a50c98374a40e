"""A comparison's tables as text, worded once for the terminal and the page."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from planner.report.comparison import Difference, PlanComparison


class Section(NamedTuple):
    title: str
    header: Sequence[str]
    """Empty for a list, whose rows have one cell."""
    rows: Sequence[Sequence[str]]
    footnote: str = ""


def comparison_sections(comparison: PlanComparison, most_rows: int) -> Iterator[Section]:
    for section in _sections(comparison):
        if (left_out := len(section.rows) - most_rows) > 0:
            footnote = f"and {left_out:,} more; --json lists them all"
            yield section._replace(rows=section.rows[:most_rows], footnote=footnote)
        elif section.rows:
            yield section


def _sections(comparison: PlanComparison) -> Iterator[Section]:
    for step in comparison.steps:
        header = ("", f"before, step {step.before_step:,}", f"after, step {step.after_step:,}")
        yield Section(step.title, header, _cells(step.differences))
    yield Section("Made in pieces", ("", "before", "after"), _cells(comparison.in_pieces))
    counts = [(op, f"{old:,}", f"{new:,}") for op, old, new in comparison.operators]
    yield Section("Operators", ("", "before", "after"), counts)
    for title, shares, when in (
        ("Shares gained", comparison.shares_gained, "was"),
        ("Shares lost", comparison.shares_lost, "is now"),
    ):
        sentences = (
            share.sentence + (f": this {when} refused, as {share.refusal}" if share.refusal else "")
            for share in shares
        )
        yield Section(title, (), [(sentence,) for sentence in sentences])


def _cells(rows: Sequence[Difference]) -> list[tuple[str, str, str]]:
    return [(row.label, str(row.before), str(row.after)) for row in rows]
