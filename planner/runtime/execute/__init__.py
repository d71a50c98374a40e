"""Binding a plan's steps to its memory, and running them."""
