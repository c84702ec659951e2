"""A loopback server that answers at once, so that no latency hides what a recorder adds."""

import base64
import contextlib
import json
import random
import threading
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

CHUNKS = 1000
_USAGE = {"prompt_tokens": 9, "completion_tokens": 9, "total_tokens": 18}


def text(words: int) -> str:
    """Random, so that compression gets only a quarter off."""
    return " ".join(base64.b64encode(random.randbytes(6)).decode() for _ in range(words))


def _completion(kind: str, choice: dict[str, Any], id: str) -> dict[str, Any]:
    return {"id": id, "object": kind, "created": 1, "model": "m", "choices": [{"index": 0, **choice}]}


def _stream() -> bytes:
    id = f"chatcmpl-{random.getrandbits(64):x}"
    deltas = ({"delta": {"content": text(1)}, "finish_reason": None} for _ in range(CHUNKS))
    lines = [*(json.dumps(_completion("chat.completion.chunk", each, id)) for each in deltas), "[DONE]"]
    events = [*(f"data: {line}\n\n".encode() for line in lines), b""]
    return b"".join(b"%x\r\n%b\r\n" % (len(event), event) for event in events)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    # Made once, or making it would count as the model's latency.
    stream = _stream()

    def do_GET(self) -> None:
        if self.path.startswith("/slow"):
            time.sleep(random.uniform(0, 0.02))
        self._send({"status": "shipped", "token": random.getrandbits(30)})

    def do_POST(self) -> None:
        # Not parsed, since a long chat's is megabytes.
        body = self.rfile.read(int(self.headers["content-length"]))
        if b'"stream":true' in body:
            self._begin("text/event-stream", "transfer-encoding", "chunked")
            self.wfile.write(self.stream)
            return
        message, reason = {"role": "assistant", "content": text(55)}, "stop"
        if b'"tools":' in body and b'"role":"tool"' not in body:
            function = {"name": "weather", "arguments": '{"city": "Oslo"}'}
            calls = [{"id": f"call_{n}", "type": "function", "function": function} for n in range(2)]
            message, reason = {"role": "assistant", "content": None, "tool_calls": calls}, "tool_calls"
        choice, id = {"message": message, "finish_reason": reason}, f"chatcmpl-{random.getrandbits(64):x}"
        self._send(_completion("chat.completion", choice, id) | {"usage": _USAGE})

    def _send(self, value: object) -> None:
        body = json.dumps(value).encode()
        self._begin("application/json", "content-length", str(len(body)))
        self.wfile.write(body)

    def _begin(self, type: str, *framing: str) -> None:
        self.send_response(200)
        self.send_header("content-type", type)
        self.send_header(*framing)
        self.end_headers()

    def log_message(self, format: str, *args: Any) -> None:
        pass


class _Server(ThreadingHTTPServer):
    def handle_error(self, request: Any, client_address: Any) -> None:
        """A worker is killed with its connections open."""


@contextlib.contextmanager
def running() -> Iterator[str]:
    with _Server(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
