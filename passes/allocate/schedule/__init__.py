"""Choosing the order of operators that has the lowest peak."""
