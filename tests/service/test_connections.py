import os
from urllib.parse import urlsplit

import httpx

from feditd.detector.model.backbones import locate
from tests.connections import watch_connections
from tests.harness import Service
from tests.logs import night_leak, office_weeks
from tests.servers import wait_for
from tests.service.web.receiver import receiver


def test_with_a_local_backbone_the_service_connects_only_to_what_the_site_configured(tmp_path, starter, monkeypatch):
    backbone, delivered = locate(starter.model.card.spec.backbone), []
    for name in [name for name in os.environ if name.startswith(("HF_", "TRANSFORMERS_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "no cache"))
    monkeypatch.setenv("SECRET", "sixteen bytes or more")
    connections = watch_connections(tmp_path, monkeypatch)

    with receiver(lambda *request: (200, delivered.append(request))) as url:
        feed = f'[feeds.soar]\nkind = "webhook"\nurl = "{url}"\nsecret.env = "SECRET"\n'
        (tmp_path / "site.toml").write_text(f'model.backbone = "{backbone}"\n{feed}')
        with Service(tmp_path, "--site", tmp_path / "site.toml") as service:
            service.wait_until_ready()
            service.send(office_weeks("ana", 3), backfill=True)
            service.send(night_leak("ana", "2026-01-26"))
            wait_for(lambda: delivered, 180, service.log.read_text)
            for path in ("sign-in", "metrics", "api/v1/openapi.json"):
                httpx.get(f"{service.url}/{path}").raise_for_status()
            service.stop()

    assert {(host, port) for act, host, port in connections() if act != "bind"} == {("127.0.0.1", urlsplit(url).port)}
