"""Deciding which tensors share bytes: views, in-place results, parts of a join, and overlaps."""
