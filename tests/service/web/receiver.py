"""A web server on loopback that a test answers for."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def receiver(answer):
    """Yield its address. `answer` takes the path, headers and body, and gives a status and something for JSON."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            status, said = answer(self.path, self.headers, self.rfile.read(int(self.headers.get("content-length", 0))))
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(said).encode())

        def do_GET(self):
            self.do_POST()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
