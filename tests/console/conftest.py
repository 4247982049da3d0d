import pytest

from feditd.site import Site
from tests.console.office import Office


@pytest.fixture
def open_office(tmp_path, starter):
    opened = []

    def open_one(database=None, **keys):
        opened.append(Office(tmp_path / "data", starter, Site.model_validate(keys), database=database))
        opened[-1].runtime.registry.adopt(starter.model)
        return opened[-1]

    yield open_one
    for office in opened:
        office.close()


@pytest.fixture
def office(open_office):
    return open_office()


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    return request.getfixturevalue("postgres").new_database() if request.param == "postgres" else None
