"""Stands in front of a real Label Studio, for the faults and set-ups that it will not produce by itself."""

import http.server
import re
import threading
from contextlib import contextmanager, suppress
from functools import partial
from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx

IMPORT = re.compile(r"/api/projects/\d+/import(\?|$)")
IMPORT_STATUS = re.compile(r"/api/projects/\d+/imports/(\d+)/$")
# The relay sends a body whole and unpacked, and closes each connection.
OWN_HEADERS = {"content-length", "content-encoding", "transfer-encoding", "connection", "keep-alive", "date", "server"}


class Refusal(Exception):
    """Raised with a status, which is the answer to a call that the server never sees."""


class BackgroundImports:
    """Makes the server import as editions other than Community do. Set it as a relay's `imports`.

    An import is answered with `{"import": id}` at once, and carried out after `delay` seconds or at `finish()`,
    whether or not anyone asks after it. While `error` is set, imports fail with that text and store nothing.
    """

    def __init__(self, delay=0.2, error=None):
        self.delay, self.error = delay, error
        self.accounts = {}
        self._workers = []
        self._hurry = threading.Event()

    def answer(self, method, path, send):
        """The response to an import or to a question about one, else None. `send` passes the call to the server."""
        if method == "POST" and IMPORT.match(path):
            import_id = len(self.accounts) + 1
            self.accounts[import_id] = {"id": import_id, "status": "created", "error": None, "task_ids": []}
            worker = threading.Thread(target=self._carry_out, args=(self.accounts[import_id], send), daemon=True)
            self._workers.append(worker)
            worker.start()
            return httpx.Response(201, json={"import": import_id})
        if asked := IMPORT_STATUS.match(path):
            account = self.accounts.get(int(asked[1]))
            return httpx.Response(200, json=dict(account)) if account else httpx.Response(404, json={})
        return None

    def finish(self):
        """Carry out the waiting imports now, and later ones without delay."""
        self._hurry.set()
        for worker in self._workers:
            worker.join()

    def _carry_out(self, account, send):
        self._hurry.wait(self.delay)
        account["status"] = "in_progress"
        if self.error:
            account.update(status="failed", error=self.error)
        elif (response := send()).is_success:
            account.update(response.json() | {"status": "completed"})
        else:
            account.update(status="failed", error=response.text)


class Handler(http.server.BaseHTTPRequestHandler):
    def relay(self):
        length = int(self.headers.get("content-length", 0))
        if len(body := self.rfile.read(length)) < length:
            return
        try:
            response = self.respond(body)
        except Refusal as refusal:
            response = httpx.Response(refusal.args[0], json={})
        except httpx.TransportError:
            return
        with suppress(OSError):
            self.send_response(response.status_code)
            for name, value in response.headers.multi_items():
                if name not in OWN_HEADERS:
                    self.send_header(name, value)
            self.send_header("retry-after", "0")
            self.send_header("content-length", len(response.content))
            self.end_headers()
            self.wfile.write(response.content)

    def respond(self, body):
        relay, method = self.server, self.command
        if not self.path.startswith(f"{relay.prefix}/"):
            raise Refusal(404)
        path = self.path.removeprefix(relay.prefix)
        headers = {
            name: value for name, value in self.headers.items() if not relay.hides_host or name.lower() != "host"
        }
        send = partial(relay.target.request, method, path, content=body, headers=headers)
        status = relay.on_call(method, path, body)
        response = relay.imports and relay.imports.answer(method, path, send)
        response = response or send()
        response.status_code = status or response.status_code
        return response

    do_GET = do_POST = do_PATCH = do_DELETE = relay

    def log_message(self, *_):
        pass


@contextmanager
def relay_to(url, prefix="", imports=None):
    """Its `on_call` gets each call's method, path and body first, and may return another status for the answer.

    With a `prefix` such as "/tools/studio", it serves only that sub-path, and takes it off as a reverse proxy does.
    """
    limits = httpx.Limits(max_keepalive_connections=0)
    # Cookies of the relay's own would log one caller in as another.
    no_cookies = CookieJar(DefaultCookiePolicy(allowed_domains=[]))
    with (
        http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as relay,
        httpx.Client(base_url=url, trust_env=False, timeout=60, limits=limits, cookies=no_cookies) as target,
    ):
        relay.url = f"http://127.0.0.1:{relay.server_port}{prefix}"
        relay.target, relay.prefix, relay.imports = target, prefix, imports
        relay.hides_host = False
        relay.on_call = lambda *_: None
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        try:
            yield relay
        finally:
            if relay.imports:
                relay.imports.finish()
            relay.shutdown()
