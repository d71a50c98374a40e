"""Compile a model, and see what each technique is worth: `python examples/compile.py [MODEL]`."""

import sys

from networks import branchy_network

import planner

model = sys.argv[1] if len(sys.argv) > 1 else branchy_network()

plan = planner.compile(model)
print(f"arena: {plan.arena_bytes:,} bytes; no placement needs under {plan.lower_bound_bytes:,}")

for technique in ("reorder", "concat", "reuse"):
    other = planner.compile(plan, without=[technique])
    print(f"without {technique}: {other.arena_bytes:,} bytes")

plan.save("model.plan")
