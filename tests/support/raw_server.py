"""An HTTP server that answers with exact bytes, and tells a client the exact bytes that it sent."""

import collections
import contextlib
import gzip
import re
import socket
import socketserver
import threading
import zlib

import zstandard

TEXT = b"".join(b"%d orders of %d\n" % (number, number**3) for number in range(300))
GZIP = gzip.compress(TEXT, mtime=17)
KEY = "sk-Cn4ry0123456789abcdefXYZ"
HOLD, CLOSE = object(), object()


def head(*headers, status="200 OK"):
    return "\r\n".join([f"HTTP/1.1 {status}", *headers, "", ""]).encode()


def sized(body, *headers, status="200 OK", lacking=0):
    return head(f"Content-Length: {len(body) + lacking}", *headers, status=status) + body


def chunked(pieces, *headers):
    return head("Transfer-Encoding: chunked", *headers) + b"".join(map(chunk, pieces))


def chunk(piece):
    return b"%x\r\n%b\r\n" % (len(piece), piece)


ROUTES = {
    "sized": [sized(b"one\ntwo\nthree", "X-Twice: a", "x-twice: b")],
    "chunks": [chunked([b"one\n", b"tw", b"o\nthree", b""])],
    "large-chunks": [chunked([TEXT * 20, b"and", TEXT * 3, b""])],
    "to-close": [head("Connection: close") + b"until\nthe end", CLOSE],
    "empty": [sized(b"")],
    "no-content": [head(status="204 No Content")],
    "gzip": [sized(GZIP, "Content-Encoding: gzip")],
    "gzip-chunks": [chunked([GZIP[:5], GZIP[5:700], GZIP[700:], b""], "Content-Encoding: gzip")],
    "deflate": [sized(zlib.compress(TEXT, 1), "Content-Encoding: deflate")],
    "zstd": [sized(zstandard.compress(TEXT), "Content-Encoding: zstd")],
    "half-gzip": [sized(GZIP[:700], "Content-Encoding: gzip")],
    "not-gzip": [sized(b"plain after all", "Content-Encoding: gzip")],
    "cut": [sized(b"cut\nshort", lacking=20), CLOSE],
    "cut-gzip": [sized(GZIP[:700], "Content-Encoding: gzip", lacking=20), CLOSE],
    "cut-between-chunks": [chunked([b"whole\n"]), CLOSE],
    "cut-in-a-chunk": [chunked([b"whole\n"]) + b"20\r\nbegun", CLOSE],
    "stalls": [chunked([b"list orders"]), HOLD],
    "stalls-sized": [sized(b"list orders", lacking=9), HOLD],
    "silent": [HOLD],
    "hangs-up": [CLOSE],
    "307": [sized(b"", "Location: /echo", status="307 Moved")],
    "303": [sized(b"see other", "Location: /echo", status="303 See Other")],
    "503": [sized(b"busy", status="503 Busy")],
    "cookies": [sized(b"", "Set-Cookie: a=1; Path=/", "Set-Cookie: b=2; Path=/")],
}


class _Handler(socketserver.StreamRequestHandler):
    def handle(self):
        self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with contextlib.suppress(OSError, ValueError):
            self.count = 0
            while self.answer():
                self.count += 1

    def answer(self):
        request = b""
        while not request.endswith(b"\r\n\r\n"):
            if not (line := self.rfile.readline()):
                return False
            request += line
        route, _, name = request.split()[1].decode()[1:].partition("/")
        if route == "duplex":
            self.wfile.write(chunked([]))
        request += self.body(request, lambda data: self.got(route, name, data))
        for part in getattr(self, f"route_{route}", lambda *_: self.server.routes[route])(request, name):
            if part is HOLD:
                self.rfile.read()
            if part in (HOLD, CLOSE):
                return False
            self.wfile.write(part)
        return True

    def body(self, request, got):
        if length := re.search(rb"(?i)content-length: (\d+)", request):
            return self.rfile.read(int(length[1]))
        framed, size = b"", b"chunked" in request
        while size:
            size = int(line := self.rfile.readline(), 16)
            framed += line + (data := self.rfile.read(size + 2))
            got(data[:-2])
        return framed

    def got(self, route, name, data):
        self.server.events[name].set()
        if route == "duplex":
            self.wfile.write(chunk(data.upper()))

    def route_duplex(self, request, name):
        return []

    def route_echo(self, request, name):
        # A cookie's value is a secret, which a replay lacks.
        return [sized(re.sub(rb"(?<=[ab])=\d", b"", request))]

    def route_reused(self, request, name):
        return [sized(b"%d" % self.count)]

    def route_got(self, request, name):
        """Whether a piece of the upload of that name arrives."""
        return [sized(b"%r" % self.server.events[name].wait(5))]

    def route_next(self, request, name):
        """Each piece is sent when the client asks for it, at `/go`."""
        yield chunked([])
        for number, piece in enumerate(self.server.routes[name.partition("/")[0]]):
            self.server.events[f"{name}/{number}"].wait(5)
            yield chunk(piece)

    def route_go(self, request, name):
        self.server.events[name].set()
        return [sized(b"")]


class RawServer(socketserver.ThreadingTCPServer):
    daemon_threads, block_on_close, request_queue_size = True, False, 64

    def __init__(self, **routes):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.routes = ROUTES | {"two": [b"one\n", b"two\n", b""]} | routes
        self.events = collections.defaultdict(threading.Event)
        self._deaf = socket.socket()
        self._deaf.bind(("127.0.0.1", 0))
        self.env = {
            "URL": f"http://127.0.0.1:{self.server_address[1]}",
            "DEAF_URL": f"http://127.0.0.1:{self._deaf.getsockname()[1]}",
            "SHOP_KEY": KEY,
        }

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01]).start()
        return self

    def __exit__(self, *exc_info):
        self.shutdown()
        self.server_close()
        self._deaf.close()
