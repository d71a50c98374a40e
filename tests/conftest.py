import os

import pytest

# Read when ONNX Runtime is imported. Its telemetry thread would use the network and the heap.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


@pytest.fixture(autouse=True)
def build_cache(request, monkeypatch):
    """Each C kernel is compiled once for each set of flags, whichever test needs it first."""
    monkeypatch.setenv("PLANNER_CACHE", str(request.config.cache.mkdir("c-builds")))
    monkeypatch.delenv("PLANNER_CFLAGS", raising=False)
