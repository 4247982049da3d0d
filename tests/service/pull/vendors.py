"""Stand-ins for Microsoft's and Okta's APIs, written from their references. They go by the test's clock."""

import json
import secrets
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from joserfc import jwt

from feditd.dates import DAY_S

TENANT, CLIENT = "0b5c7a3e-1111-4222-8333-444455556666", "7d1e9f00-aaaa-4bbb-8ccc-ddddeeeeffff"
PAGE = 2


def stamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S")


def seconds(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


class Vendor:
    """`answer` returns a status, a body and headers. `troubles` are answers for the next paths that hold some text."""

    def __init__(self):
        self.clock, self.secret, self.tokens, self.troubles, self.asked = None, "a-secret", {}, [], []
        self.link_host = None  # else its own
        vendor = self

        class Handler(BaseHTTPRequestHandler):
            def respond(self):
                url = urlsplit(self.path)
                form = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
                vendor.asked.append(url.path)
                if vendor.troubles and vendor.troubles[0][0] in url.path:
                    _, status, body, headers = vendor.troubles.pop(0)
                else:
                    given = dict(parse_qsl(url.query + "&" + form))
                    status, body, headers = vendor.answer(self.command, url.path, given, self.headers["authorization"])
                content = (body if isinstance(body, str) else json.dumps(body)).encode()
                self.send_response(status)
                for name, value in (*headers, ("Content-Length", len(content))):
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(content)

            do_GET = do_POST = respond  # noqa: N815

            def log_message(self, *arguments):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.01]).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def new_token(self):
        self.tokens[f"Bearer {(token := secrets.token_hex())}"] = self.clock() + 3599
        return 200, {"token_type": "Bearer", "expires_in": 3599, "access_token": token}, []


class Microsoft(Vendor):
    def __init__(self):
        super().__init__()
        self.subscribed, self.blobs = set(), {}

    def publish(self, *ids, ago_s=30, content="Audit.AzureActiveDirectory"):
        at = self.clock() - ago_s
        record = {"CreationTime": stamp(at), "Operation": "UserLoggedIn", "UserId": "ana@corp.com", "RecordType": 15}
        self.blobs[name := f"{len(self.blobs)}$audit"] = content, at, [record | {"Id": id} for id in ids]
        return name

    def answer(self, method, path, given, authorization):
        def error(status, code):
            return status, {"error": {"code": code, "message": "Something about ana@corp.com"}}, []

        if (method, path) == ("POST", f"/{TENANT}/oauth2/v2.0/token"):
            wanted = {"grant_type": "client_credentials", "client_id": CLIENT, "scope": f"{self.url}/.default"}
            if given == wanted | {"client_secret": self.secret}:
                return self.new_token()
            return 401, {"error": "invalid_client", "error_description": "AADSTS7000222: The keys are expired."}, []
        if self.tokens.get(authorization, 0) < self.clock():
            return 401, {"Message": "Authorization has been denied for this request."}, []
        if given.get("PublisherIdentifier") != TENANT:
            return error(429, "AF429")
        root = f"/api/v1.0/{TENANT}/activity/feed/"
        operation, content, links = (
            path.removeprefix(root),
            given.get("contentType"),
            (self.link_host or self.url) + root,
        )
        if (method, operation) == ("POST", "subscriptions/start"):
            self.subscribed.add(content)
            return 200, {"contentType": content, "status": "enabled", "webhook": None}, []
        if operation.startswith("audit/"):
            return 200, self.blobs[operation.removeprefix("audit/")][2], []
        if content not in self.subscribed:
            return error(400, "AF20022")
        start, end = seconds(given["startTime"]), seconds(given["endTime"])
        if not 0 < end - start <= DAY_S or start < self.clock() - 7 * DAY_S:
            return error(400, "AF20030")
        names = [name for name, (kind, at, _) in self.blobs.items() if kind == content and start <= at < end]
        first = int(given.pop("nextPage", 0))
        del given["PublisherIdentifier"]
        more = [("NextPageUri", f"{links}{operation}?{urlencode(given | {'nextPage': first + PAGE})}")]
        listed = [{"contentId": name, "contentUri": f"{links}audit/{name}"} for name in names[first : first + PAGE]]
        return 200, listed, more * (first + PAGE < len(names))


class Okta(Vendor):
    def __init__(self):
        super().__init__()
        self.stored, self.public_key = [], None

    def publish(self, *ids, ago_s=30, stored_ago_s=None):
        record = {"published": stamp(self.clock() - ago_s) + ".000Z", "eventType": "user.session.start"}
        record |= {"actor": {"type": "User", "alternateId": "ana@corp.com"}, "outcome": {"result": "SUCCESS"}}
        at = self.clock() - (ago_s if stored_ago_s is None else stored_ago_s)
        self.stored += [(at, record | {"uuid": id}) for id in ids]

    def answer(self, method, path, given, authorization):
        if (method, path) == ("POST", "/oauth2/v1/token"):
            claims = jwt.decode(given["client_assertion"], self.public_key).claims
            is_right = (claims["iss"], claims["sub"], claims["aud"]) == (CLIENT, CLIENT, self.url + path)
            if is_right and 0 < claims["exp"] - self.clock() <= 3600 and given["scope"] == "okta.logs.read":
                return self.new_token()
            return 401, {"error": "invalid_client"}, []
        if authorization != f"SSWS {self.secret}" and self.tokens.get(authorization, 0) < self.clock():
            return 401, {"errorCode": "E0000011", "errorSummary": "Invalid token provided"}, []
        if path != "/api/v1/logs" or "until" in given or given.get("sortOrder") != "ASCENDING":
            return 400, {"errorCode": "E0000001"}, []
        first = int(given["after"]) if "after" in given else sum(at < seconds(given["since"]) for at, _ in self.stored)
        page = [record for _, record in self.stored[first : first + PAGE]]
        link = f"{self.link_host or self.url}{path}?sortOrder=ASCENDING&after="
        return (
            200,
            page,
            [("Link", f'<{link}{first}>; rel="self"'), ("Link", f'<{link}{first + len(page)}>; rel="next"')],
        )
