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
    """Deeper, but still light enough to write on, and to draw lines with on either ground."""
    texture: str = ""
    """An SVG path, stroked in a tile of `TEXTURE_SIZE` pixels."""


TEXTURE_SIZE = 8
OVERLAP = "overlap"
SPARE = "spare"
TILED = "tiled"

_SLANT = "M-1 1L1 -1M0 8L8 0M7 9L9 7"
STYLES: dict[str, Style] = {
    Kind.TENSOR: Style("tensor", "the owner of its buffer", "#8cc6ee", "#5ba6dc"),
    Kind.BUFFER: Style("buffer", "a row of the lifetimes file", "#55a3dc", "#5ba6dc"),
    Kind.BOUNDARY: Style("input or output", "of its graph", "#3f8fcb", "#3380c4"),
    Kind.VIEW: Style("view", "another tensor's bytes, uncopied", "#f3e878", "#dccf5c", "M4 0V8"),
    Kind.IN_PLACE: Style("in place", "written over its operand", "#f0b040", "#dc9024", "M3 4H5"),
    Kind.CONCAT: Style(
        "concat", "a part that is built inside its concat", "#62c7a6", "#3db08c", "M0 4H8"
    ),
    Kind.RING: Style(
        "ring", "the few rows that a loop holds of a tensor", "#a5dbe3", "#5fb8c6", "M0 2H4M4 6H8"
    ),
    Kind.SCRATCH: Style("scratch", "a kernel's working room", "#b4bac3", "#8e96a3", _SLANT),
    Kind.BODY: Style("sub-graph", "the arena of a branch or a loop", "#b7a8e8", "#9f8ede", _SLANT),
    Kind.STATE: Style("state", "survives between runs", "#e0a3c6", "#cc86b0"),
    OVERLAP: Style(
        "overlap",
        "a result takes these bytes as its operand is finished with",
        "#f08a50",
        "#ea7a3a",
        "M0 0L8 8M0 8L8 0",
    ),
    SPARE: Style("spare", "padding, or idle room lent to a kernel", "#eef0f3", "#252c38"),
    TILED: Style("tiled", "these steps run piece by piece", "#5b4b9e", "#b3a4f0"),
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
