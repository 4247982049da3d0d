import json
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from jsonschema import Draft202012Validator
from ocsf_json_schema import OcsfJsonSchema, OcsfJsonSchemaEmbedded, get_ocsf_schema

from feditd.alerts.feeds.ocsf import OCSF_VERSION
from tests.alerts.feeds.sites import SECRET, FeedingSite, webhook


class Receiver(ThreadingHTTPServer):
    """Records each request that it accepts. `answer` gives the status for a body."""

    def __init__(self, tls):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.answer = lambda body: 200
        self.headers = {}
        self.requests = []

    @property
    def bodies(self):
        return [json.loads(body) for _, _, body in self.requests]

    @property
    def messages(self):
        return [headers["webhook-id"] for _, headers, _ in self.requests]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if (status := self.server.answer(body)) == 200:
            self.server.requests.append((self.path, self.headers, body))
        self.send_response(status)
        for name, value in self.server.headers.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def new_receiver():
    with ExitStack() as stack:

        def start(tls=None):
            server = stack.enter_context(Receiver(tls))
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            stack.callback(server.shutdown)
            return server

        yield start


@pytest.fixture
def receiver(new_receiver):
    return new_receiver()


@pytest.fixture(scope="session")
def ocsf():
    schema = OcsfJsonSchemaEmbedded(OcsfJsonSchema(get_ocsf_schema(version=OCSF_VERSION)))
    return Draft202012Validator(schema.get_class_schema("detection_finding"))


@pytest.fixture
def site(request, tmp_path, receiver):
    on_postgres = getattr(request, "param", None) == "postgres"
    site = FeedingSite(tmp_path, database=request.getfixturevalue("postgres").new_database() if on_postgres else None)
    site.use(siem=webhook(receiver))
    yield site
    site.close()


@pytest.fixture(autouse=True)
def secret(monkeypatch):
    monkeypatch.setenv("FEED_SECRET", SECRET)
