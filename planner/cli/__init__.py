"""The `planner` command: one module for each subcommand.

They import the rest of the product inside their functions, so that `--help` answers at once.
"""

from planner.cli.app import main

__all__ = ["main"]
