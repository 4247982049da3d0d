from contextlib import closing

import pytest

from tests.service.web.site import ConsoleSite


@pytest.fixture(params=["embedded", "servers"])
def site(request, tmp_path, starter):
    stores = {}
    if request.param == "servers":
        redis, postgres = map(request.getfixturevalue, ("redis", "postgres"))
        stores = {"redis": redis.url, "database": postgres.new_database()}
    with closing(ConsoleSite(tmp_path, starter, **stores)) as site:
        yield site
