"""Names as people are shown them, and as they mistype them."""

import difflib
import re
from collections.abc import Iterable, Sequence

# TFLite's converter names a tensor by joining those of every operator that it fused.
_FUSED_NAMES = re.compile(r";[^\s\[,()]{20,}")
_MOST_LINES, _LONGEST_LINE = 8, 240


def brief(text: str) -> str:
    """With each run of fused names cut down to its first."""
    return _FUSED_NAMES.sub(";...", text)


def listing(lines: Sequence[str]) -> str:
    """The first of these lines, indented and each cut short, so that a message fits a screen."""
    shown = [each if len(each) <= _LONGEST_LINE else f"{each[:_LONGEST_LINE]}..." for each in lines]
    if len(shown) > _MOST_LINES:
        shown[_MOST_LINES - 1 :] = [f"and {len(shown) - _MOST_LINES + 1} more kinds"]
    return "\n".join(f"  {each}" for each in shown)


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the closest of the known names, with a leading space; or nothing."""
    names = list(known)
    close = difflib.get_close_matches(name, names, n=3)
    close = close or [each for each in names if name.lower() in each.lower()][:3]
    return f" Did you mean {' or '.join(close)}?" if close else ""
