"""A memory planner for machine-learning graphs: the smallest arena, proved safe.

    plan = planner.compile("model.onnx")
    outputs = planner.Runtime(plan).run(feeds)

The public names are those in `__init__.pyi`. Each is imported on first use, so that start-up is
quick and a saved plan runs without the importers.
"""

import lazy_loader

from planner.installation import check_packages

check_packages()

__version__ = "0.1.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
