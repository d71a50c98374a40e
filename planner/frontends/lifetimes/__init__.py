"""Buffer lifetimes as CSV, in MiniMalloc's format."""

from planner.frontends.lifetimes.sheet import is_lifetimes_file
from planner.frontends.lifetimes.trace import Trace, read_trace

__all__ = ["Trace", "is_lifetimes_file", "read_trace"]
