"""A graph as text that people can read and write, and that parses back to the same graph."""

from ir.text.parser import looks_like_graph, parse_graph
from ir.text.printer import format_graph

__all__ = ["format_graph", "looks_like_graph", "parse_graph"]
