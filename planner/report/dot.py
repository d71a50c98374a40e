"""The operator graph for graphviz, with shared buffers and the peak marked."""

from collections import Counter

import graphviz

from ir.errors import InputError, MissingToolError
from passes.plan import Role
from planner.formats.printable import shorten
from planner.formats.sizes import format_size
from planner.report.legend import STYLES
from planner.report.model import Chart, Entry, Kind, Report

_PEAK = "#b3300b"
_KEY = "Tensors with the same buffer number share bytes. A red outline marks what the peak holds."


def render_dot(report: Report) -> str:
    return str(_drawing(report).source)


def draw_graph(report: Report, file_format: str) -> bytes:
    try:
        return bytes(_drawing(report).pipe(format=file_format, quiet=True))
    except graphviz.ExecutableNotFound:
        raise MissingToolError(
            "drawing the graph needs graphviz's `dot` program, which is not on PATH. Install it "
            "(`apt install graphviz`, `brew install graphviz` or `winget install graphviz`), "
            "or write a .html report or a .dot file, which need nothing."
        ) from None
    except graphviz.CalledProcessError as error:
        reason = (error.stderr or b"").decode(errors="replace").strip()[:200]
        raise MissingToolError(
            f"`dot` could not draw the graph: {reason}. Write a .html report instead."
        ) from None


def _drawing(report: Report) -> graphviz.Digraph:
    if not report.has_graph:
        raise InputError(f"{report.title} has buffers but no graph. Write a .html or .svg map.")
    font = {"fontname": "Helvetica", "fontsize": "11"}
    title = f"{report.title}: arena {format_size(report.figures.arena_bytes)}"
    drawing = graphviz.Digraph(
        "plan",
        graph_attr={**font, "label": _label(title, _KEY), "labelloc": "t", "ranksep": "0.25"},
        node_attr={**font, "shape": "box", "height": "0.3"},
        edge_attr={"color": "#5b6575", "arrowsize": "0.7"},
    )
    _add_chart(drawing, report.main, "c0")
    for index, chart in enumerate(report.charts[1:], 1):
        cluster = graphviz.Digraph(f"cluster_{index}", graph_attr={"label": _label(chart.name)})
        _add_chart(cluster, chart, f"c{index}")
        drawing.subgraph(cluster)
    return drawing


def _add_chart(drawing: graphviz.Digraph, chart: Chart, prefix: str) -> None:
    sharers = Counter(entry.block for entry in chart.entries)
    marked = {"color": _PEAK, "penwidth": "2.5"}
    for index, entry in enumerate(chart.entries):
        if entry.lane is not None:
            is_held = any(run.lower <= chart.peak_step < run.upper for run in entry.runs)
            drawing.node(
                f"{prefix}t{index}",
                _tensor_label(chart, entry, sharers[entry.block] > 1),
                style="filled",
                fillcolor=STYLES[entry.kind].light,
                **(marked if is_held and entry.kind is not Kind.STATE else {"penwidth": "0.5"}),
            )
    for step, operation in enumerate(chart.operations):
        name, is_peak = f"{prefix}s{step}", step == chart.peak_step
        peak = [f"peak: {format_size(chart.peak_bytes)}"] if is_peak else []
        style = "rounded,dashed" if operation.skipped else "rounded"
        label = _label(f"{step}: {operation.op}", *peak)
        drawing.node(name, label, style=style, **(marked if is_peak else {}))
        drawing.edges((f"{prefix}t{entry}", name) for entry in operation.reads)
        drawing.edges((name, f"{prefix}t{entry}") for entry in operation.writes)


def _tensor_label(chart: Chart, entry: Entry, is_shared: bool) -> str:
    role, home = chart.blocks[entry.block].role, chart.memory_of(entry)
    place = f"in {role} memory" if entry.offset is None else f"at {entry.offset:,}"
    place += f" in {home}" if home and role is Role.ARENA else ""
    lines = [entry.label, entry.type, f"{format_size(entry.nbytes)} {place}"]
    if is_shared:
        how = "" if entry.kind in (Kind.TENSOR, Kind.BOUNDARY) else f": {STYLES[entry.kind].label}"
        lines.append(f"buffer {entry.block}{how}")
    return _label(*lines)


def _label(*lines: str) -> str:
    """Graphviz reads backslashes, HTML entities and a leading `<` even in a plain label."""
    plain = (shorten(line, 100).replace("\\", "\\\\").replace("&", "&amp;") for line in lines)
    label: str = graphviz.nohtml("\\n".join(plain))
    return label
