"""How each kind of entry is drawn, on the page and in the pictures.

The hues follow Okabe and Ito's palette for colour-blind readers. The kinds that share bytes also
differ in texture, so that they survive printing in grey.
"""

from typing import NamedTuple

from planner.report.model import Chart, Kind


class Style(NamedTuple):
    label: str
    meaning: str
    light: str
    dark: str
    texture: str = ""
    """An SVG path, stroked in a tile of `TEXTURE_SIZE` pixels."""


TEXTURE_SIZE = 8
OVERLAP = "overlap"
SPARE = "spare"
TILED = "tiled"

_SLANT = "M-1 1L1 -1M0 8L8 0M7 9L9 7"
STYLES: dict[str, Style] = {
    Kind.TENSOR: Style("tensor", "has a buffer of its own", "#8cc6ee", "#2c6c9c"),
    Kind.BUFFER: Style("buffer", "a row of the lifetimes file", "#6db3e4", "#3a82b8"),
    Kind.BOUNDARY: Style("input or output", "lives in the arena", "#3f8fcb", "#173f75"),
    Kind.VIEW: Style("view", "another tensor's bytes, uncopied", "#f3e878", "#7b7420", "M4 0V8"),
    Kind.IN_PLACE: Style("in place", "written over its operand", "#f0b040", "#a9650a", "M3 4H5"),
    Kind.CONCAT: Style("concat part", "built inside its result", "#62c7a6", "#0c7a5b", "M0 4H8"),
    Kind.SCRATCH: Style("scratch", "a kernel's working room", "#b4bac3", "#5f6773", _SLANT),
    Kind.BODY: Style("sub-graph", "the arena of a branch or a loop", "#b7a8e8", "#5d4ea0", _SLANT),
    Kind.STATE: Style("state", "survives between runs", "#e0a3c6", "#94507a"),
    OVERLAP: Style(
        "overlap",
        "a result takes these bytes as its operand is finished with",
        "#f08a50",
        "#c04f08",
        "M0 0L8 8M0 8L8 0",
    ),
    SPARE: Style("spare", "padding, or idle room lent to a kernel", "#eef0f3", "#212731"),
    TILED: Style("tiled region", "these steps run piece by piece", "#5b4b9e", "#b3a4f0"),
}


def styles_in(chart: Chart) -> list[str]:
    """The keys of the styles that the chart's map shows, in the legend's order."""
    used: set[str] = {entry.kind for entry in chart.entries if entry.runs}
    extras = {
        OVERLAP: any(share.overlapped for share in chart.shares),
        SPARE: any(block.spare_bytes for block in chart.blocks),
        TILED: bool(chart.tiles),
    }
    return [key for key in STYLES if key in used or extras.get(key)]
