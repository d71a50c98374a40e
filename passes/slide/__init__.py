"""Keeping the past of a stream as state, so that a run computes only what is new."""

from passes.slide.delay_lines import ring_delay_lines
from passes.slide.windows import slide_windows

__all__ = ["ring_delay_lines", "slide_windows"]
