"""Write a model's report, map and graph: `python examples/visualise.py [MODEL]`."""

import sys

from networks import segmenter

import planner

plan = planner.compile(sys.argv[1] if len(sys.argv) > 1 else segmenter())

planner.show(plan, "report.html")  # plans again, to measure what would make it smaller
planner.show(plan, "map.svg")
planner.show(plan, "graph.dot")
print(f"arena: {plan.arena_bytes:,} bytes; wrote report.html, map.svg and graph.dot")
