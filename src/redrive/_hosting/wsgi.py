"""The wrapper of a live WSGI app. Each run is on the server's own thread, for its thread-locals."""

import _thread
import atexit
import contextvars
import functools
import io
from collections.abc import Callable, Iterable
from typing import Any, Self, TypeVar

from redrive._hosting import naming
from redrive._hosting.service import HEADER, Begun, Request, Service, Wrapper
from redrive.adapters.servers import left_behind, wsgi
from redrive.adapters.servers.wsgi import Environ, Exchange
from redrive.engine.run.answers import Answer
from redrive.engine.secrets.scrubber import Secrets
from redrive.engine.serving.run import ServedRun
from redrive.scheduler import real
from redrive.scheduler.task import here

T = TypeVar("T")
# Bytes. A body no longer than this is read first, so that a replay knows how long it is with placeholders.
_SHORT = 1 << 20
# Seconds.
_AT_EXIT = 1.0
# The runs that wait for work that they left behind.
_waiting: set[ServedRun] = set()


class Recorded(Wrapper):
    """A WSGI app that records another."""

    def __call__(self, environ: Environ, start_response: Any) -> Iterable[bytes]:
        service, path = self._service, wsgi.path_of(environ)
        if here.task or not (service.wants(path) and naming.name_app(service, "wsgi", (self, self.app))):
            return self.app(environ, start_response)  # type: ignore[no-any-return]
        body = _take_body(environ)

        def describe(secrets: Secrets) -> Request:
            logged = wsgi.environ_to_log(environ, secrets)
            tags = service.selection.tags_for(path, logged["headers"])
            return Request(f"{environ.get('REQUEST_METHOD')} {path}", [logged, body], tags)

        if not (begun := service.begin("request", describe)):
            return self.app(environ, start_response)  # type: ignore[no-any-return]

        def start(status: str, headers: list[tuple[str, str]], *error: Any, **named: Any) -> Any:
            return start_response(status, [*headers, (HEADER, begun.run.id)], *error, **named)

        return _Request(service, begun, Exchange(self.app, environ, start), [body or b""])


def _take_body(environ: Environ) -> bytes | None:
    """Gives a short body, and leaves it to be read again. Any other will be read by calls."""
    stream, length = environ["wsgi.input"], str(environ.get("CONTENT_LENGTH") or "")
    size = int(length) if length.isascii() and length.isdecimal() and len(length) < 20 else None
    if (
        size is None
        and "HTTP_TRANSFER_ENCODING" not in environ
        and environ.get("REQUEST_METHOD") in ("GET", "HEAD")
    ):
        size = 0
    left, pieces, failure = size, list[bytes](), list[Exception]()

    def read(most: int) -> bytes:
        nonlocal left
        if left is None:
            return stream.read(most) if environ.get("wsgi.input_terminated") else b""
        data: bytes = stream.read(min(most, left)) if left else b""
        left -= len(data)
        return data

    def read_again(most: int) -> bytes:
        if failure and not pieces:
            raise failure[0]
        return pieces.pop(0) if pieces else read(most)

    if size is not None and size <= _SHORT:
        try:
            pieces += iter(functools.partial(read, size), b"")
        except Exception as error:
            failure.append(error)
        if not left:
            environ["wsgi.input"] = io.BytesIO(body := b"".join(pieces))
            return body
    environ["wsgi.input"] = io.BufferedReader(wsgi.Input(read_again))
    return None


class _Request:
    """The response that the server iterates over. Each of its steps is a part of the run."""

    def __init__(self, service: Service, begun: Begun, exchange: Exchange, received: list[bytes]) -> None:
        self._service, self._begun, self._exchange, self._received = service, begun, exchange, received
        self._error: BaseException | None = None
        self._is_spent = self._has_ended = False
        try:
            self._part(exchange.begin)
        except BaseException:
            self._end()
            raise

    def _part(self, work: Callable[[], T]) -> T:
        try:
            return self._begun.run.within(work)
        except BaseException as error:
            self._error, self._is_spent = error, True
            raise

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> bytes:
        exchange = self._exchange
        try:
            piece = None if self._is_spent else self._part(lambda: exchange.goes_on(True) and exchange.next())
        except BaseException:
            self.close()
            raise
        if isinstance(piece, bytes | bytearray | memoryview | str):
            return piece
        self._is_spent = True
        # Not every caller closes. But a client that has no length waits until the server has the end.
        if exchange.response.has_length or not exchange.has_work_at_close:
            self.close()
        raise StopIteration

    def close(self) -> None:
        if self._has_ended:
            return
        try:
            if not self._is_spent:
                self._part(lambda: self._exchange.goes_on(False))
            self._part(self._exchange.close)
        finally:
            self._end()

    def _end(self) -> None:
        self._has_ended = True
        error, self._error = self._error, None

        def result() -> int:
            if error:
                raise error
            return self._exchange.response.check()

        end_when_idle(self._service, self._begun, result, self._received)


def end_when_idle(service: Service, begun: Begun, result: Callable[[], Any], received: list[bytes]) -> None:
    """Ends a run that is not async. If it has left work behind, another thread waits for that."""
    try:
        ending = Answer("ok", {}, result())
    except BaseException as error:
        ending = Answer("error", {}, error=error)

    def end() -> None:
        try:
            left_behind.wait()
            begun.run.log_files()
        finally:
            service.end(begun, ending, received)
            _waiting.discard(begun.run)

    if left_behind.has_any(begun.run):
        _waiting.add(begun.run)
        _thread.start_new_thread(contextvars.copy_context().run, (begun.run.within, end))
    else:
        begun.run.within(end)


@atexit.register
def _let_runs_end() -> None:
    """Python has waited for their threads by now, and they have yet to notice."""
    deadline = real.monotonic() + _AT_EXIT
    while real.monotonic() < deadline and not all(map(left_behind.has_any, list(_waiting))):
        real.sleep(0.005)
