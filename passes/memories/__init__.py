"""Spreading an arena over a board's memories, so that few bytes go through the slower ones.

`fitting` tries tilings and copies. For each, `assignment` gives every buffer a memory, by the
bytes that `traffic` counts, and `spread` places the buffers of each memory.
"""
