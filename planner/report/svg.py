"""The memory map as a static picture, for print: plain shapes and text, with no scripts or CSS."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from html import escape
from itertools import count

from passes.plan import Role
from planner.formats.printable import shorten
from planner.formats.sizes import format_exact_size, format_size
from planner.report.findings import describe_memory
from planner.report.legend import OVERLAP, SPARE, STYLES, TEXTURE_SIZE, TILED, styles_in
from planner.report.model import Chart, Entry, Report, Run
from planner.report.shapes import outlines

_WIDTH, _LEFT, _RIGHT = 900, 74, 884
_INK, _PEAK = "#1b2330", "#b3300b"
_FONT_SIZE, _CHARACTER_WIDTH = 12, 6.8
_UNITS = ((40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB"), (0, "bytes"))
# Beyond this many entries, outlines would hide the shapes, and names would only add bulk.
_MAX_DETAILED = 3000


@dataclass(frozen=True)
class _Panel:
    chart: Chart
    top: float
    height: float
    nbytes: int
    """The offset at its top."""

    @property
    def bottom(self) -> float:
        return self.top + self.height

    def x(self, step: float) -> float:
        chart = self.chart
        return _LEFT + (_RIGHT - _LEFT) * (step - chart.lower) / (chart.upper - chart.lower)

    def y(self, offset: float) -> float:
        return self.bottom - self.height * offset / max(self.nbytes, 1)

    def path(self, runs: Sequence[Run]) -> str:
        return "".join(
            "M" + " ".join(f"{self.x(step):.2f},{self.y(byte):.2f}" for step, byte in ring) + "Z"
            for ring in outlines(runs)
        )


def render_svg(report: Report) -> str:
    chart = report.main
    curve = _Panel(chart, 52, 72, max(chart.arena_bytes, chart.peak_bytes))
    parts = [*_heading(report), *_curve(curve), *_axis(curve, "live", 2)]
    top = curve.bottom + 18
    if chart.state_bytes:
        state = _Panel(chart, top, 56, chart.state_bytes)
        parts += [*_map(state, Role.STATE), *_axis(state, "state", 2)]
        top = state.bottom + 18
    parts += _tiles(curve, top)
    for index, memory in enumerate(chart.maps):
        if memory.name:
            top += 16
            parts.append(_text(_LEFT, top - 5, shorten(describe_memory(memory), 120)))
        height: float = max(320 // len(chart.maps), 150) if index in chart.shown_maps else 0
        arena = _Panel(chart, top, height, memory.top)
        if height:
            parts += [*_map(arena, Role.ARENA, index), *_marks(arena, memory.stop)]
            parts += _axis(arena, "offset", int(height) // 50)
        top = arena.bottom + 10
    parts += [*_step_axis(arena), *_legend(chart, arena.bottom + 58)]
    height = arena.bottom + 72
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" '
        f'viewBox="0 0 {_WIDTH} {height}" font-family="Helvetica, Arial, sans-serif" '
        f'font-size="{_FONT_SIZE}" fill="{_INK}" role="img">\n'
        f"<title>Memory map of {escape(shorten(report.title, 200))}</title>\n"
        f"<defs>{''.join(map(_pattern, styles_in(chart)))}</defs>\n"
        f'<rect width="{_WIDTH}" height="{height}" fill="#fff"/>\n'
        + "\n".join(parts)
        + "\n</svg>\n"
    )


def _text(x: float, y: float, text: str, anchor: str = "start", extra: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"{extra}>{escape(text)}</text>'


def _line(path: str, colour: str = _INK, extra: str = "") -> str:
    return f'<path d="{path}" fill="none" stroke="{colour}"{extra}/>'


def _pattern(key: str) -> str:
    style, size = STYLES[key], TEXTURE_SIZE
    if not style.texture:
        return ""
    texture = _line(style.texture, extra=' stroke-opacity=".22"')
    return (
        f'<pattern id="{key}" width="{size}" height="{size}" patternUnits="userSpaceOnUse">'
        f'<rect width="{size}" height="{size}" fill="{style.light}"/>{texture}</pattern>'
    )


def _shape(path: str, key: str, is_outlined: bool = True, title: str = "") -> str:
    fill = f"url(#{key})" if STYLES[key].texture else STYLES[key].light
    outline = f' stroke="{_INK}" stroke-width=".4"' if is_outlined else ""
    inner = f"<title>{escape(title)}</title>" if title else ""
    return f'<path d="{path}" fill="{fill}"{outline}>{inner}</path>'


def _heading(report: Report) -> Iterator[str]:
    yield _text(_LEFT, 22, shorten(report.title, 44), extra=' font-size="15" font-weight="bold"')
    size = f"arena: {format_exact_size(report.figures.arena_bytes)}"
    if report.figures.total_bytes != report.figures.arena_bytes:
        size += f"; {format_size(report.figures.total_bytes)} in all"
    yield _text(_RIGHT, 22, size + (", not safe" if report.warning else ""), "end")


def _curve(panel: _Panel) -> Iterator[str]:
    chart = panel.chart
    stairs = "".join(f"H{panel.x(at):.2f}V{panel.y(nbytes):.1f}" for at, nbytes in chart.curve)
    yield (
        f'<path d="M{_LEFT},{panel.bottom}{stairs}H{_RIGHT}V{panel.bottom}" fill="#e3eef8" '
        'stroke="#1f6aa5"/>'
    )
    x = panel.x(chart.peak_step + 0.5)
    yield f'<circle cx="{x:.1f}" cy="{panel.y(chart.peak_bytes):.1f}" r="3.5" fill="{_PEAK}"/>'
    label = shorten(f"peak: {chart.describe_step(chart.peak_step)}", 80)
    half = len(label) * _CHARACTER_WIDTH / 2
    centre = min(max(x, _LEFT + half), _RIGHT - half)
    yield _text(centre, panel.top - 8, label, "middle", f' fill="{_PEAK}"')


def _map(panel: _Panel, role: Role, memory: int = 0) -> Iterator[str]:
    chart = panel.chart
    here = {i for i, each in enumerate(chart.blocks) if (each.role, each.memory) == (role, memory)}
    entries = [entry for entry in chart.entries if entry.runs and entry.block in here]
    if chart.operations:
        blocks = (chart.blocks[index] for index in sorted(here))
        yield _shape("".join(panel.path(block.runs) for block in blocks), SPARE, False)
    if len(entries) > _MAX_DETAILED:
        yield from _crowd(panel, entries)
        return
    for entry in entries:
        title = f"{shorten(entry.name, 200)}: {entry.nbytes:,} bytes"
        yield _shape(panel.path(entry.runs), entry.kind, title=title)
    for share in chart.shares:
        if share.overlapped and chart.entries[share.entry or 0].block in here:
            yield _shape(panel.path([share.overlapped]), OVERLAP)
    yield from _names(panel, entries)


def _crowd(panel: _Panel, entries: list[Entry]) -> Iterator[str]:
    """Neighbours are told apart by tint. Smoothing would fade shapes thinner than a pixel."""
    yield '<g shape-rendering="crispEdges">'
    for index, entry in enumerate(entries):
        fill, opacity = STYLES[entry.kind].light, ("1", ".8", ".6")[index % 3]
        yield f'<path d="{panel.path(entry.runs)}" fill="{fill}" fill-opacity="{opacity}"/>'
    yield "</g>"


def _names(panel: _Panel, entries: Iterable[Entry]) -> Iterator[str]:
    """Each name that has room, along or up its shape."""
    for entry in entries:
        run = entry.face or entry.runs[0]
        width = panel.x(run.upper) - panel.x(run.lower)
        height = panel.y(run.start) - panel.y(run.stop)
        room = int((max(width, height) - 6) / 5.8)
        if min(width, height) < 12 or room < min(len(entry.label), 18):
            continue
        x, y = panel.x((run.lower + run.upper) / 2), panel.y((run.start + run.stop) / 2)
        is_level = width >= height or width > len(entry.label) * 5.8 + 6
        turn = "" if is_level else f' transform="rotate(-90 {x:.1f} {y:.1f})"'
        yield _text(x, y + 3.5, shorten(entry.label, room), "middle", f' font-size="10"{turn}')


def _marks(panel: _Panel, used_bytes: int) -> Iterator[str]:
    chart, dashed = panel.chart, ' stroke-dasharray="4 3"'
    yield _line(f"M{panel.x(chart.peak_step + 0.5):.1f},{panel.top}v{panel.height}", _PEAK, dashed)
    yield _line(f"M{_LEFT},{panel.y(used_bytes):.1f}H{_RIGHT}", _INK, dashed)


def _tiles(panel: _Panel, top: float) -> Iterator[str]:
    for tile in panel.chart.tiles:
        bar = f"M{panel.x(tile.lower) + 1:.1f},{top - 9}H{panel.x(tile.upper) - 1:.1f}v5"
        yield _shape(f"{bar}H{panel.x(tile.lower) + 1:.1f}Z", TILED, False)


def _axis(panel: _Panel, name: str, ticks: int) -> Iterator[str]:
    power, unit = next((p, unit) for p, unit in _UNITS if panel.nbytes >= 2 << p or not p)
    yield _line(f"M{_LEFT},{panel.top}V{panel.bottom}H{_RIGHT}")
    stride = _round_stride(panel.nbytes / ticks, (1 << power) / 2 if power else 1)
    for index in range(int(panel.nbytes / stride) + 1):
        y = panel.y(index * stride)
        yield _line(f"M{_LEFT - 4},{y:.1f}h4")
        yield _text(_LEFT - 7, y + 4, f"{index * stride / (1 << power):g}", "end")
    middle = panel.top + panel.height / 2
    yield _text(22, middle, f"{name} ({unit})", "middle", f' transform="rotate(-90 22 {middle})"')


def _step_axis(panel: _Panel) -> Iterator[str]:
    chart = panel.chart
    ticks = min(10, 80 // len(f"{chart.upper:,}"))
    stride = int(_round_stride((chart.upper - chart.lower) / ticks, 1))
    for step in range(-(-chart.lower // stride) * stride, chart.upper, stride):
        yield _line(f"M{panel.x(step + 0.5):.1f},{panel.bottom}v4")
        yield _text(panel.x(step + 0.5), panel.bottom + 17, f"{step:,}", "middle")
    yield _text((_LEFT + _RIGHT) / 2, panel.bottom + 34, "step", "middle")


def _round_stride(at_least: float, unit: float) -> float:
    strides = (unit * factor * 10.0**power for power in count() for factor in (1, 2, 5))
    return next(stride for stride in strides if stride >= at_least)


def _legend(chart: Chart, y: float) -> Iterator[str]:
    keys = styles_in(chart)
    widths = [30 + len(STYLES[key].label) * 5.6 for key in keys]
    x = max((_LEFT + _RIGHT - sum(widths)) / 2, 4)
    for key, width in zip(keys, widths, strict=True):
        yield _shape(f"M{x:.1f},{y - 10}h14v12h-14Z", key)
        yield _text(x + 18, y, STYLES[key].label, extra=' font-size="11"')
        x += width
