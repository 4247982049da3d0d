import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from feditd.config import Site
from feditd.service.admin.replay import connect
from tests.logs import event, parse


def test_events_for_this_machine_do_not_go_through_a_proxy(monkeypatch):
    paths = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            paths.append(self.path)  # a proxy is asked for the whole URL
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("http_proxy", url)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        threading.Thread(target=server.handle_request, daemon=True).start()
        with connect(url, "a token", Site().kafka, backfill=False) as send:
            send(parse([event("ana", "2026-03-02 09:00")]))

    assert paths == ["/api/v1/events?backfill=false"]
