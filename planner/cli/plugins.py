"""`--plugin`: the user's own code, which registers custom operators."""

import runpy
from pathlib import Path

from ir.errors import InputError, PlannerError


def load_plugin(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"the plugin {path} is not a file. Give the path of a Python file.")
    try:
        runpy.run_path(str(path), run_name=path.stem)
    except PlannerError:
        raise
    except Exception as error:
        raise InputError(
            f"the plugin {path} failed with {type(error).__name__}: {error}. "
            "Run it with python to see where."
        ) from error
