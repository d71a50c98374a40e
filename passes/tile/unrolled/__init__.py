"""Tiling for a runtime that has no loops: a region becomes ordinary nodes, one for each piece.

Each piece of the sink has all that it needs computed anew, which takes the fewest nodes.
"""
