"""A WSGI request as a run's agent."""

import io
import re
import sys
import wsgiref.util
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from redrive.adapters.http import headers
from redrive.adapters.servers import left_behind
from redrive.adapters.servers.responses import Response
from redrive.engine.program.hosting import Host
from redrive.engine.run import waits
from redrive.engine.run.calls import begin
from redrive.engine.run.streams import LoggedStream
from redrive.engine.secrets.scrubber import Secrets
from redrive.scheduler.task import acting_as, here

Environ = dict[str, Any]
App = Callable[[Environ, Any], Any]
# Some servers add all of the process's variables.
_LOGGED = re.compile(
    r"(REQUEST|SERVER|REMOTE|CONTENT)_[A-Z]+|SCRIPT_NAME|PATH_INFO|QUERY_STRING|RAW_URI|HTTPS"
    r"|wsgi\.(version|url_scheme|multithread|multiprocess|run_once|input_terminated)"
)
_PIECE = 1 << 16


def headers_in(environ: Mapping[str, Any]) -> headers.Headers:
    return [
        (name[5:].replace("_", "-").lower(), each) for name, each in environ.items() if name[:5] == "HTTP_"
    ]


def environ_to_log(environ: Mapping[str, Any], secrets: Secrets) -> Environ:
    hidden = headers.hide_in_request(secrets, headers_in(environ))
    logged = {name: each for name, each in environ.items() if _LOGGED.fullmatch(name)}
    return logged | {"headers": [list(each) for each in hidden]}


def path_of(environ: Mapping[str, Any]) -> str:
    path: str = environ.get("SCRIPT_NAME", "") + environ.get("PATH_INFO", "")
    return path.encode("latin-1", "replace").decode(errors="replace")


class Input(io.RawIOBase):
    """A body that is too long to be an argument, or of unknown length. Each piece of it is a call."""

    def __init__(self, read: Callable[[int], bytes] | None) -> None:
        self._read, self._left = read, b""
        self._stream: LoggedStream | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        # A placeholder may have made a piece longer.
        data = self._left or self._receive()
        size = min(len(buffer), len(data))
        buffer[:size], self._left = data[:size], data[size:]
        return size

    def _receive(self) -> bytes:
        own: list[bytes] = []

        def body() -> dict[str, Any]:
            assert self._read
            own.append(data := self._read(_PIECE))
            if call is None or call.inner:
                return {"body": data}
            self._stream = self._stream or LoggedStream(
                call.run.streams, "the request's body", has_events=False
            )

            def fields(texts: list[bytes]) -> dict[str, Any]:
                return {"body": texts[0], "more_body": bool(data)}

            return fields(
                self._stream.feed(call.seq, [data], lambda texts: {"value": fields(texts)}, is_last=not data)
            )

        call = begin("input", "receive", "read", dict)
        logged = call.ask(body) if call else body()
        return own[0] if own else logged["body"] or (self._receive() if logged["more_body"] else b"")


class Exchange:
    """The parts of one request, each of which the server sets off: `begin`, `next` and `close`."""

    def __init__(self, app: App, environ: Environ, start_response: Any) -> None:
        self.response = Response()
        self._app, self._environ, self._start_response = app, environ, start_response
        # The server's would send a file behind the run's back.
        environ["wsgi.file_wrapper"] = wsgiref.util.FileWrapper
        self._result: Any = None
        self._pieces: Iterator[bytes] | None = None

    @property
    def has_work_at_close(self) -> bool:
        return hasattr(self._result, "close")

    def begin(self) -> None:
        self._result = self._app(self._environ, self._start)

    def _start(self, status: str, pairs: list[tuple[str, str]], *error: Any, **named: Any) -> Any:
        with acting_as(None):
            send = self._start_response and self._start_response(status, pairs, *error, **named)
        self.response.head(int(status[:3]), pairs)

        def write(data: bytes) -> None:
            self.response.body(data)
            with acting_as(None):
                _ = send and send(data)

        return write

    def goes_on(self, is_wanted: bool) -> bool:
        """Whether the server asks for more: `is_wanted` in a live run, and otherwise as recorded."""
        if not (
            call := here.task and waits.if_needed(here.task, "the client's leaving", lambda: not is_wanted)
        ):
            return True
        call.ask_at_once(lambda: None)
        return False

    def next(self) -> bytes | None:
        if self._pieces is None:
            self._pieces = iter(self._result)
        if (piece := next(self._pieces, None)) is not None:
            self.response.body(piece)
        return piece

    def close(self) -> None:
        if self.has_work_at_close:
            self._result.close()


def agent_for(host: Host) -> Callable[[], Any]:
    logged, body = host.arguments
    environ = {name: each for name, each in logged.items() if name != "headers"}
    environ |= {f"HTTP_{name.upper().replace('-', '_')}": each for name, each in logged["headers"]}
    environ["wsgi.input"] = io.BufferedReader(Input(None)) if body is None else io.BytesIO(body)
    if body:
        # A placeholder is not as long as its secret.
        environ["CONTENT_LENGTH"] = str(len(body))
    exchange = Exchange(host.load(), environ | {"wsgi.errors": sys.stderr}, None)

    def agent() -> int:
        try:
            exchange.begin()
            try:
                while exchange.goes_on(True) and exchange.next() is not None:
                    pass
            finally:
                exchange.close()
        finally:
            left_behind.wait()
        return exchange.response.check()

    return agent
