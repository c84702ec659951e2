"""The HTTP side of the mock provider: reading requests, choosing a route and writing chunks."""

import base64
import gzip
import itertools
import json
import zlib
from http.server import BaseHTTPRequestHandler
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

from support import provider_answers as answers

JSON = {"content-type": "application/json"}


class Request(NamedTuple):
    method: str
    path: str  # With its query string.
    headers: dict[str, str]  # Names in lower case.
    body: bytes


def cut_up(response, rng):
    """The wire bytes of a recorded response, in pieces that ignore lines and characters."""
    if "body_base64" in response:
        body = base64.b64decode(response["body_base64"])
    elif response["headers"].get("content-encoding") == "gzip":
        body = gzip.compress(response["body"].encode(), mtime=0)
    else:
        body = response["body"].encode()
    chunks = []
    while body:
        size = rng.randint(1, rng.choice([4, 60, 900]))
        chunks.append(body[:size])
        body = body[size:]
    return chunks


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.received = Request(self.command, self.path, headers, self.read_body())
        self.server.requests.append(self.received)
        url = urlsplit(self.path)
        self.query = dict(parse_qsl(url.query))
        self.rng = self.server.random
        scripted = self.server.next_scripted()
        self.server.pause()
        if scripted:
            # A gap, however short, stops the client from reading many chunks as one.
            self.send_chunks(*scripted, gap=0.0002)
        elif url.path in answers.MODELS:
            self.model(answers.MODELS[url.path])
        elif url.path in ROUTES:
            ROUTES[url.path](self)
        else:
            self.send_json({"error": {"message": f"no route {url.path}"}}, 404)

    do_GET = do_HEAD = do_OPTIONS = do_POST = do_PUT = do_PATCH = do_DELETE = serve

    def log_message(self, format, *args):
        """Say nothing: tests compare standard error."""

    def read_body(self):
        if self.headers.get("transfer-encoding", "").lower() != "chunked":
            return self.read_exactly(int(self.headers.get("content-length", 0)))
        body = b""
        while True:
            size = int(self.rfile.readline().partition(b";")[0] or b"0", 16)
            body += self.read_exactly(size + 2)[:-2]
            if not size:
                return body

    def read_exactly(self, size):
        data = self.rfile.read(size)
        if len(data) < size:
            raise ConnectionResetError
        return data

    def send_head(self, status, headers):
        self.send_response(status)
        for name, value in {"x-request-id": answers.token(self.rng, "req"), **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def send_json(self, value, status=200, headers=()):
        body, headers = json.dumps(value).encode(), JSON | dict(headers)
        if split := int(self.query.get("split", 0)):
            chunks = [body[start : start + split] for start in range(0, len(body), split)]
            self.send_chunks(status, headers, chunks, gap=0.0002)
            return
        self.send_head(status, headers | {"content-length": len(body)})
        if self.command != "HEAD":
            self.wfile.write(body)

    def send_chunks(self, status, headers, chunks, gap=None, cut=None):
        self.send_head(status, headers | {"transfer-encoding": "chunked"})
        if self.command == "HEAD":
            return
        for number, chunk in enumerate(itertools.islice(chunks, cut)):
            if number:
                self.server.pause(gap, scale=0.25)
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        if cut is None:
            self.wfile.write(b"0\r\n\r\n")
        else:
            self.close_connection = True

    def model(self, answer):
        try:
            request = json.loads(self.received.body)
            name = request["model"]
        except (ValueError, KeyError, TypeError):
            self.send_json({"error": {"message": "the body must be JSON that names a model"}}, 400)
            return
        if name == "flaky" and self.server.flaky_refuses():
            error = {"type": "rate_limit_error", "message": answers.token(self.rng, "busy")}
            self.send_json({"type": "error", "error": error}, 429)
            return
        whole, events = answer(request, self.rng)
        if request.get("stream") and events:
            self.send_chunks(200, {"content-type": "text/event-stream"}, events)
        else:
            self.send_json(whole)

    def stream(self):
        headers = {"content-type": "text/plain; charset=utf-8"}
        chunks = [f"{''.join(answers.words(self.rng))}\n".encode() for _ in range(int(self.query["chunks"]))]
        if self.query.get("gzip") == "1":
            headers["content-encoding"] = "gzip"
            packer = zlib.compressobj(wbits=31)
            chunks = [packer.compress(chunk) + packer.flush(zlib.Z_SYNC_FLUSH) for chunk in chunks]
            chunks.append(packer.flush())
        if "gate" in self.query:
            # Each chunk after the first waits for a request to /open.
            self.send_chunks(200, headers, self.server.gated(self.query["gate"], chunks), gap=0)
            return
        gap = float(self.query["gap"]) if "gap" in self.query else None
        self.send_chunks(200, headers, chunks, gap, int(self.query["cut"]) if "cut" in self.query else None)

    def open(self):
        self.server.gates[self.query["gate"]].release()
        self.send_json({})

    def slow(self):
        self.server.pause(float(self.query["seconds"]))
        self.send_json({"id": answers.token(self.rng, "slow")})

    def echo(self):
        body = self.received.body.decode(errors="replace")
        self.send_json({**self.received._asdict(), "body": body, "id": answers.token(self.rng, "echo")})

    def oauth(self):
        access, refresh, cookie = (answers.token(self.rng, kind, 24) for kind in ("at", "rt", "sid"))
        self.server.issued += [access, refresh, cookie]
        grant = {"access_token": access, "token_type": "Bearer", "expires_in": 3600, "refresh_token": refresh}
        self.send_json(grant, headers={"set-cookie": f"session={cookie}; Path=/; HttpOnly"})

    def redirect(self):
        self.send_json({}, 302, {"location": f"/echo?via={answers.token(self.rng, 'hop')}"})

    def pay(self):
        if self.command == "POST":
            self.send_json({"receipt": answers.token(self.rng, "pay")})
        else:
            self.send_json({"error": {"message": "use POST"}}, 405, {"allow": "POST"})


ROUTES = {
    "/stream": Handler.stream,
    "/open": Handler.open,
    "/slow": Handler.slow,
    "/echo": Handler.echo,
    "/oauth/token": Handler.oauth,
    "/redirect": Handler.redirect,
    "/pay": Handler.pay,
}
