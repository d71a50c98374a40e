"""Buffer lifetimes as CSV, in MiniMalloc's format."""

from planner.formats.lifetimes.sheet import is_lifetimes_file
from planner.formats.lifetimes.trace import Trace, read_trace

__all__ = ["Trace", "is_lifetimes_file", "read_trace"]
