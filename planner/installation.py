"""`ir` and `passes` are plain top-level packages, so a user's own files can hide them."""

import sys
from importlib.util import find_spec
from pathlib import Path

_LANDMARKS = {"ir": "op.py", "passes": "pipeline.py"}


def check_packages() -> None:
    for name, landmark in _LANDMARKS.items():
        spec = (
            getattr(sys.modules[name], "__spec__", None) if name in sys.modules else find_spec(name)
        )
        folders = (spec and spec.submodule_search_locations) or []
        if not any((Path(folder) / landmark).exists() for folder in folders):
            where = (spec and spec.origin) or "another module"
            raise ImportError(
                f"{where} hides the package `{name}`, which arena-planner needs. "
                "Rename it, or run from another folder."
            )
