"""Stands in front of a real Label Studio, for the faults that it will not produce by itself."""

import http.server
import threading
from contextlib import contextmanager, suppress

import httpx


class Refusal(Exception):
    """Raised with a status, which is the answer to a call that the server never sees."""


class Handler(http.server.BaseHTTPRequestHandler):
    def relay(self):
        length = int(self.headers.get("content-length", 0))
        if len(body := self.rfile.read(length)) < length:
            return
        try:
            status = self.server.on_call(self.command, self.path, body)
            response = self.server.target.request(self.command, self.path, content=body, headers=dict(self.headers))
            status, content = status or response.status_code, response.content
        except Refusal as refusal:
            status, content = refusal.args[0], b"{}"
        except httpx.TransportError:
            return
        with suppress(OSError):
            self.send_response(status)
            self.send_header("retry-after", "0")
            self.send_header("content-length", len(content))
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = do_PATCH = do_DELETE = relay

    def log_message(self, *_):
        pass


@contextmanager
def relay_to(url):
    """Its `on_call` gets each call's method, path and body first, and may return another status for the answer."""
    with (
        http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as relay,
        httpx.Client(
            base_url=url, trust_env=False, timeout=60, limits=httpx.Limits(max_keepalive_connections=0)
        ) as own,
    ):
        relay.url, relay.target, relay.on_call = f"http://127.0.0.1:{relay.server_port}", own, lambda *_: None
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        try:
            yield relay
        finally:
            relay.shutdown()
