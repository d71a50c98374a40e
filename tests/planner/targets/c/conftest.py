import pytest

from tests.support.needs import need_program


@pytest.fixture(autouse=True)
def compiler():
    need_program("cc")
