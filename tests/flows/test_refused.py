from contextlib import closing

from feditd.config import Site
from feditd.service.admin.rejects import read_rejected
from tests.service.web.site import ConsoleSite


def test_flows_that_are_refused_whole_show_in_health_and_rejects(tmp_path, flow_model):
    with closing(ConsoleSite(tmp_path, site=Site(flows={"model": flow_model}))) as site:
        sensor = site.visitor(Authorization=f"Bearer {site.runtime.token()}")

        assert sensor.post("flows", content="from,to\n10.0.0.1,10.0.0.2\n").status_code == 400
        assert [line["text"] for line in read_rejected(site.runtime)] == ["from,to", "10.0.0.1,10.0.0.2"]
        assert [row["lines"] for row in site.hire("root", "administrator").read("health")["rejected"]] == [2]
