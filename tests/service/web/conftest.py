import pytest

from feditd.config import Site
from tests.service.web.site import ConsoleSite


@pytest.fixture
def open_console(tmp_path, starter):
    opened = []

    def open_one(database=None, **keys):
        opened.append(ConsoleSite(tmp_path / "data", starter, Site.model_validate(keys), database=database))
        opened[-1].runtime.registry.adopt(starter.model)
        return opened[-1]

    yield open_one
    for console in opened:
        console.close()


@pytest.fixture
def console(open_console):
    return open_console()


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    return request.getfixturevalue("postgres").new_database() if request.param == "postgres" else None
