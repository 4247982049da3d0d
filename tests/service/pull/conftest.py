import pytest

from feditd.config import Site
from feditd.dates import day_at, to_date
from feditd.service.roles.pull.role import Puller
from feditd.service.roles.pull.sources import api_sources, bucket_sources
from tests.service.web.site import ConsoleSite


class PullingSite(ConsoleSite):
    def restart(self, site=None):
        super().restart(site)
        self.puller = Puller(self.runtime, self.sink, [*api_sources(self.site), *bucket_sources(self.site)])

    def pull(self, after_s=0):
        """Return how many logons of ana's have been counted, once no source has more."""
        self.now += after_s
        while self.puller.step():
            pass
        dates = (str(to_date(day_at(self.now) - back)) for back in range(100))
        return sum(self.day("ana", date).get("logon", 0) for date in dates)

    def pulls(self):
        return self.visitor(Authorization=f"Bearer {self.runtime.token()}").read("health")["pulls"]


@pytest.fixture
def pulling(tmp_path):
    opened = []

    def open_site(database=None, **keys):
        opened.append(PullingSite(tmp_path / "data", None, Site.model_validate(keys), database=database))
        return opened[-1]

    yield open_site
    for site in opened:
        site.close()
