"""A comparison as one HTML file, with both memory maps on one scale."""

from collections.abc import Sequence
from html import escape

from planner.formats.printable import one_line
from planner.report.comparison import PlanComparison
from planner.report.model import Report
from planner.report.page import fill, render_page
from planner.report.sections import Section, comparison_sections

_MAX_ROWS = 200


def render_comparison(comparison: PlanComparison) -> str:
    before, after = comparison.before, comparison.after
    scale = max(before.main.arena_bytes, after.main.arena_bytes)
    figures = Section("Figures", ("", "before", "after", "change"), comparison.figures())
    summary = Section("What changed", (), [(sentence,) for sentence in comparison.findings])
    cards = [
        _card(summary),
        _card(figures),
        _map("Before", before, scale),
        _map("After", after, scale),
        *map(_card, comparison_sections(comparison, _MAX_ROWS)),
    ]
    return fill("comparison.html", f"{before.title} and {after.title}", cards="\n".join(cards))


def _tag(name: str, text: str, attributes: str = "") -> str:
    return f"<{name}{attributes}>{escape(one_line(text))}</{name}>"


def _row(name: str, cells: Sequence[str]) -> str:
    first, *rest = cells
    others = "".join(_tag(name, cell, ' class="amount"') for cell in rest)
    return f"<tr>{_tag(name, first)}{others}</tr>"


def _card(section: Section) -> str:
    if section.header:
        rows = "".join(_row("td", row) for row in section.rows)
        body = f"<table><thead>{_row('th', section.header)}</thead><tbody>{rows}</tbody></table>"
    else:
        body = f"<ul>{''.join(_tag('li', text) for (text,) in section.rows)}</ul>"
    return (
        f'<section class="card">{_tag("h2", section.title)}<div class="scroller">{body}</div>'
        f"{_tag('p', section.footnote)}</section>"
    )


def _map(title: str, report: Report, scale_bytes: int) -> str:
    heading = _tag("h2", title) + _tag("code", " ".join(report.flags))
    page = escape(render_page(report, scale_bytes))
    frame = f'<iframe title="The memory map {title.lower()}" srcdoc="{page}"></iframe>'
    return f'<section class="card">{heading}{frame}</section>'
