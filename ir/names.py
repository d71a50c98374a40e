"""Names as people are shown them, and as they mistype them."""

import difflib
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

# TFLite's converter names a tensor by joining those of every operator that it fused.
_FUSED_NAMES = re.compile(r";[^\s\[,()]{20,}")
_FUSED_WORD = re.compile(rf"(?<![^\s(])[^\s;(]*{_FUSED_NAMES.pattern}")
_MOST_LINES, _LONGEST_LINE = 8, 240


def brief(text: str) -> str:
    """With each run of fused names cut down to its first."""
    return _FUSED_NAMES.sub(";...", text)


class Shortener:
    """`brief`, except that names which would then look alike also keep the end that differs."""

    def __init__(self, names: Iterable[str]) -> None:
        alike: dict[str, set[str]] = defaultdict(set)
        for word in (word for name in names for word in _FUSED_WORD.findall(name)):
            alike[brief(word)].add(word)
        self._shown = {
            word: _with_telling_end(word, words - {word})
            for words in alike.values()
            if len(words) > 1
            for word in words
        }

    def __call__(self, text: str) -> str:
        if ";" not in text:
            return text
        return _FUSED_WORD.sub(lambda found: self._shown.get(found[0]) or brief(found[0]), text)


def _with_telling_end(word: str, others: set[str]) -> str:
    head, _, rest = word.partition(";")
    ends = (rest[found.end() :] for found in reversed(list(re.finditer("[/;]", rest))))
    end = next((e for e in ends if e and not any(other.endswith(e) for other in others)), None)
    return f"{head};...{end}" if end else word


def is_short_for(shown: str, name: str) -> bool:
    """Whether `brief` or a `Shortener` may show the name so."""
    head, cut, end = shown.partition(";...")
    is_cut = bool(cut and end) and name.startswith(f"{head};") and name.endswith(end)
    return is_cut or brief(name) == shown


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
