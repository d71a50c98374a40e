"""The operators, one module a family. Import an operator from its family's module."""

import importlib
import pkgutil
from functools import cache

from ir.op import OPS, Op


@cache
def op_classes() -> dict[str, type[Op]]:
    """Every operator class by name. A new module in this package needs no registration."""
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    return OPS
