"""A loopback server that stands in for model providers and other HTTP services, and never repeats itself."""

import collections
import contextlib
import random
import socket
import socketserver
import sys
import threading

from support.provider_routes import Handler, cut_up

OPENAI_KEY = "sk-canary-openai-7c1e94b05a3d48f2b6e0d9a1c5f83427"
ANTHROPIC_KEY = "sk-ant-canary-2f8a60d3e91b47c5a4d7b0e6c3195f82"


class MockProvider(socketserver.ThreadingTCPServer):
    """Use as `with MockProvider() as server:`. The routes are in `support.provider_routes`.

    `requests` holds each request received, `connections` counts those accepted, and `issued` lists
    every token and cookie value that /oauth/token gave out.
    """

    request_queue_size = 1024
    daemon_threads = True

    def __init__(self, latency=(0, 0.02)):
        self.latency = latency
        self.requests = []
        self.connections = 0
        self.issued = []
        self.stopping = threading.Event()
        self.gates = collections.defaultdict(lambda: threading.Semaphore(0))
        # A generator of its own, so that a test which seeds `random` does not make the server predictable.
        self.random = random.Random()
        self._lock = threading.Lock()
        self._flaky_requests = 0
        self._scripted = collections.deque()
        self._sockets = set()
        self._thread = threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True)
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.env = {
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "ANTHROPIC_BASE_URL": self.url,
            "MOCK_URL": self.url,
            "OPENAI_API_KEY": OPENAI_KEY,
            "ANTHROPIC_API_KEY": ANTHROPIC_KEY,
        }

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *exc_info):
        self.stopping.set()
        self.shutdown()
        self._thread.join()
        self.server_close()
        # A kept-alive connection would otherwise go on being served.
        with self._lock:
            for connection in self._sockets:
                with contextlib.suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)

    def script(self, exchanges, seed):
        """Answer the next requests, whatever they ask, with these recorded exchanges in seeded chunks."""
        rng = random.Random(seed)
        for exchange in exchanges:
            response = exchange["response"]
            self._scripted.append((response["status"], response["headers"], cut_up(response, rng)))

    def next_scripted(self):
        with self._lock:
            return self._scripted.popleft() if self._scripted else None

    def gated(self, name, chunks):
        gate = self.gates[name]
        for number, chunk in enumerate(chunks):
            while number and not gate.acquire(timeout=0.05):
                self.pause(0)
            yield chunk

    def flaky_refuses(self):
        with self._lock:
            self._flaky_requests += 1
            return self._flaky_requests % 3 != 0

    def pause(self, seconds=None, scale=1):
        """Wait that long, or else for a random latency. Shutting down ends the wait and the exchange."""
        if self.stopping.wait(self.random.uniform(*self.latency) * scale if seconds is None else seconds):
            raise ConnectionAbortedError

    def process_request(self, request, client_address):
        with self._lock:
            self.connections += 1
            self._sockets.add(request)
        super().process_request(request, client_address)

    def shutdown_request(self, request):
        with self._lock:
            self._sockets.discard(request)
        super().shutdown_request(request)

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)
