"""The report as one HTML file that needs no network: the answers as JSON, and their viewer."""

import json
from collections.abc import Sequence
from dataclasses import MISSING, asdict, fields
from html import escape
from importlib.resources import files
from string import Template
from typing import Any

from planner.formats.printable import one_line
from planner.report.findings import (
    describe_memory,
    describe_replan,
    findings,
    headlines,
    refusals_at_peak,
)
from planner.report.legend import STYLES, TEXTURE_SIZE, styles_in
from planner.report.model import Chart, Memory, Replan, Report, Savings

# They become one module, in this order, so each may use the names of those before it.
_SCRIPTS = (
    "text.js",
    "data.js",
    "view.js",
    "paint.js",
    "map.js",
    "graph.js",
    "plot.js",
    "gestures.js",
    "panel.js",
    "table.js",
    "budgets.js",
    "savings.js",
    "main.js",
)


def render_page(report: Report, scale_bytes: int | None = None) -> str:
    """With `scale_bytes` it is only the plot, up to that offset, to stand beside another's."""
    data = {
        "scaleBytes": scale_bytes,
        "costs": report.costs,
        "flags": report.flags,
        "warning": report.warning,
        "hasGraph": report.has_graph,
        "headlines": [row._asdict() for row in headlines(report)],
        "styles": {key: style._asdict() for key, style in STYLES.items()},
        "textureSize": TEXTURE_SIZE,
        "savings": report.savings and _savings(report.savings),
        "charts": [_chart(chart) for chart in report.charts],
    }
    # With no "<" in it, no name can end the script element that holds the data.
    text = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    return fill("page.html", report.title, data=text, script="\n".join(map(_asset, _SCRIPTS)))


def render_frame(report: Report) -> str:
    """For a notebook: the page in a frame, so that neither's styles or scripts reach the other."""
    return (
        f'<iframe srcdoc="{escape(render_page(report))}" sandbox="allow-scripts" '
        'title="Memory plan" style="width:100%;height:820px;border:0"></iframe>'
    )


def fill(template: str, title: str, **markup: str) -> str:
    text = Template(_asset(template))
    return text.substitute(markup, title=escape(one_line(title)), style=_asset("page.css"))


def _asset(name: str) -> str:
    return (files("planner.report") / "assets" / name).read_text(encoding="utf-8")


def _savings(savings: Savings) -> dict[str, object]:
    def rows(replans: Sequence[Replan]) -> list[dict[str, object]]:
        return [
            {
                "flags": each.flags,
                "words": ": ".join(filter(None, (each.meaning, each.note))),
                "arenaBytes": each.arena_bytes,
                "totalBytes": each.figures and each.figures.total_bytes,
                "changeBytes": each.total_change_bytes,
                "change": describe_replan(each),
            }
            for each in replans
        ]

    return {
        "techniques": rows(savings.used),
        "options": rows(savings.options),
        "summary": savings.summary,
        "hasTotals": savings.has_totals,
        "budgets": list(map(asdict, savings.budgets)),
    }


def _chart(chart: Chart) -> dict[str, object]:
    tables = ("entries", "blocks", "operations", "shares", "tiles")
    return {
        **{each.name: getattr(chart, each.name) for each in fields(chart)},
        **{name: _columns(getattr(chart, name)) for name in tables},
        "memories": [
            _memory(each, index in chart.shown_maps) for index, each in enumerate(chart.maps)
        ],
        "legend": styles_in(chart),
        "findings": findings(chart),
        "refusals": [asdict(share) for share in refusals_at_peak(chart)],
    }


def _memory(memory: Memory, is_shown: bool) -> dict[str, object]:
    caption = memory.name and describe_memory(memory)
    return {**asdict(memory), "top": memory.top, "caption": caption, "isShown": is_shown}


def _columns(rows: Sequence[Any]) -> dict[str, object]:
    """A table by columns, which keeps it small. A column of nothing but defaults is one value, and
    one of a few texts has their numbers.
    """
    columns, shared, texts = {}, {}, {}
    for each in fields(rows[0]) if rows else ():
        values = [getattr(row, each.name) for row in rows]
        if each.default is not MISSING and values.count(each.default) == len(values):
            shared[each.name] = each.default
        elif isinstance(values[0], str) and len(distinct := dict.fromkeys(values)) < len(rows) / 4:
            numbers = {text: number for number, text in enumerate(distinct)}
            columns[each.name], texts[each.name] = (
                [numbers[text] for text in values],
                list(distinct),
            )
        else:
            columns[each.name] = values
    return {"count": len(rows), "columns": columns, "shared": shared, "texts": texts}
