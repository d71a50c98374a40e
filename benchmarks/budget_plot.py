"""Draws run time against memory as an SVG, with both axes logarithmic."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import NamedTuple

WIDTH, HEIGHT = 440, 350
LEFT, RIGHT, TOP, BOTTOM = 60, 410, 40, 296
COLOURS = {"numpy": "#0072b2", "c": "#d55e00", "tflm-reference": "#007a5a"}
PEER_COLOUR = "#333333"


class Point(NamedTuple):
    nbytes: int
    seconds: float


@dataclass(frozen=True)
class Panel:
    title: str
    series: Mapping[str, Sequence[Point]]
    """The planner's targets, from the untiled plan to the smallest, and peers of one point each."""


@dataclass(frozen=True)
class _Axis:
    ticks: Sequence[float]
    start: int
    stop: int

    @staticmethod
    def around(values: Sequence[float], marks: Sequence[float], start: int, stop: int) -> "_Axis":
        low = max(mark for mark in marks if mark <= min(values) / 1.15)
        high = min(mark for mark in marks if mark >= max(values) * 1.1)
        return _Axis([mark for mark in marks if low <= mark <= high], start, stop)

    def __call__(self, value: float) -> float:
        share = math.log(value / self.ticks[0], self.ticks[-1] / self.ticks[0])
        return round(self.start + share * (self.stop - self.start), 1)


def plot(panels: Sequence[Panel]) -> str:
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH * len(panels)} {HEIGHT}" '
        'font-family="sans-serif" font-size="12" text-anchor="middle" role="img">',
        "<title>Run time against memory, across budgets</title>",
        '<rect width="100%" height="100%" fill="white"/>',
    ]
    for number, panel in enumerate(panels):
        lines += [f'<g transform="translate({number * WIDTH})">', *_panel(panel), "</g>"]
    return "\n".join([*lines, "</svg>\n"])


def _panel(panel: Panel) -> Iterator[str]:
    points = [point for series in panel.series.values() for point in series]
    decades = [digit * 10.0**power for power in range(-6, 3) for digit in (1, 2, 5)]
    x = _Axis.around([p.nbytes for p in points], [1 << n for n in range(40)], LEFT, RIGHT)
    y = _Axis.around([p.seconds for p in points], decades, BOTTOM, TOP)
    middle = (LEFT + RIGHT) / 2
    yield _text(middle, 24, panel.title, 'font-weight="bold" font-size="14"')
    yield _text(middle, HEIGHT - 14, "memory")
    yield _text(-(TOP + BOTTOM) / 2, 20, "run time, ms", 'transform="rotate(-90)"')
    for tick in x.ticks:
        yield f'<path d="M{x(tick)} {TOP}V{BOTTOM}" stroke="#e2e2e2"/>'
        label = f"{tick / 2**20:g} MiB" if tick >= 2**20 else f"{tick / 2**10:g} KiB"
        yield _text(x(tick), BOTTOM + 18, label)
    for tick in y.ticks:
        yield f'<path d="M{LEFT} {y(tick)}H{RIGHT}" stroke="#e2e2e2"/>'
        yield _text(LEFT - 8, y(tick) + 4, f"{tick * 1000:g}", 'text-anchor="end"')
    for name, series in panel.series.items():
        yield from _series(name, [(x(point.nbytes), y(point.seconds)) for point in series])


def _series(name: str, spots: Sequence[tuple[float, float]]) -> Iterator[str]:
    colour, (x, y) = COLOURS.get(name, PEER_COLOUR), spots[-1]
    if name not in COLOURS:
        yield f'<path d="M{x} {y - 6:.1f}l6 6l-6 6l-6 -6z" fill="{colour}"/>'
        yield _text(x, y + 20, name, f'fill="{colour}"')
        return
    joined = " ".join(f"{a},{b}" for a, b in spots)
    yield f'<polyline points="{joined}" fill="none" stroke="{colour}" stroke-width="1.5"/>'
    for number, (a, b) in enumerate(spots):
        fill = colour if number else "white"
        yield f'<circle cx="{a}" cy="{b}" r="3.5" fill="{fill}" stroke="{colour}"/>'
    yield _text(x, y - 10, name, f'fill="{colour}" font-weight="bold"')


def _text(x: float, y: float, text: str, style: str = "") -> str:
    return f'<text x="{x:g}" y="{y:g}" {style}>{escape(text)}</text>'
