import pytest

from tests.support.needs import need_program


@pytest.fixture(autouse=True)
def build_cache(request, monkeypatch):
    """Each kernel is compiled once for each set of flags, whichever test needs it first."""
    need_program("cc")
    monkeypatch.setenv("PLANNER_CACHE", str(request.config.cache.mkdir("c-builds")))
    monkeypatch.delenv("PLANNER_CFLAGS", raising=False)
