"""Answers to "why is it this big, and what can I do?", and the ways to show them.

`model` holds the answers. `from_plan` (with `figures`, `ends`, `memories` and `unshared`),
`from_trace`, `findings`, `savings` and `comparison` work them out. `page`, `svg`, `dot`, `terminal`
and `records` only present them.
"""
