"""Sends an HTTP request, during which the client may run the agent's code: a body's generator or a hook.

That code must run as the agent, at the moment it would unrecorded, and in a replay too. So the client pauses
for it, and each pause is an answer to a call of type `transfer`. The request's own call follows, with the
whole body.
"""

import _thread
import contextlib
import contextvars
import queue
import types
from collections.abc import AsyncIterator, Awaitable, Callable, Generator, Iterator
from typing import Any

import attrs
import outcome

from redrive.adapters.http.exchange import begin_exchange, begin_transfer
from redrive.adapters.http.headers import Headers
from redrive.engine.events.rules import Since
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.answers import Chunk
from redrive.engine.run.calls import Call
from redrive.engine.run.reads import read
from redrive.scheduler.task import acting_as

# The pauses: for the body's next piece, and for good. Any other is a list, of a hook's arguments.
MORE, _SENT = "more", "sent"
# Sends for real. It is given the body's pieces, a way to run a hook, and the URL and body to use instead.
Send = Callable[[Any, Any, tuple[str, bytes] | None], Any]
_PLAIN = (str, int, float, type(None), BaseException)


def is_plain_file(file: Any) -> bool:
    """Whether a file can be read ahead and wound back unnoticed. Another class may be reporting progress."""
    with contextlib.suppress(AttributeError, OSError, ValueError):
        return type(file).__module__.startswith(("_io", "tempfile", "redrive.")) and bool(file.seekable())
    return False


def plain(value: Any) -> Any:
    """Returns what a replay's hooks get: None in place of any of the client's own objects."""
    if isinstance(value, list):
        return list(map(plain, value))
    if isinstance(value, dict):
        return {name: plain(each) for name, each in value.items()}
    return value if isinstance(value, _PLAIN) else None


class Sending:
    """One request on its way out: it collects the body, serves the pauses, and begins the request's call."""

    def __init__(
        self, run: ActiveRun, method: str, url: str, headers: Headers, charset: str = "utf-8"
    ) -> None:
        self._request, self._charset = (run, method, url, headers), charset
        # A recording under the first rules read each body whole, and failed, before it sent any.
        self.is_streaming = run.capture_rules >= Since.STREAMED_REQUESTS
        self.may_pause = self.is_streaming and not run.capture.lists_host(url)
        self.pieces: list[Any] = []
        self.is_whole = True
        self._failure: Exception | None = None
        self.transfer: Call | None = None
        self._paused: InThread | InCoroutine | None = None
        self._rewind: Callable[[], object] | None = None
        self._was_read = False

    def add(self, piece: Any) -> Any:
        """Keeps a copy, since a generator may go on to fill the same buffer again."""
        self.pieces.append(bytes(piece) if isinstance(piece, bytearray | memoryview) else piece)
        return piece

    def read_ahead(self, pieces: Iterator[Any], file: Any = None) -> None:
        """Collects a body that is all there already."""
        if file is not None and self.is_streaming:
            start = file.tell()
            self._rewind = lambda: file.seek(start)
        try:
            for piece in pieces:
                self.add(piece)
        except Exception as error:
            self.fail(error)

    def fail(self, error: Exception) -> None:
        """Keeps an error from reading ahead, for the client to meet after the pieces."""
        if not self.is_streaming:
            raise error
        self._failure = error

    @contextlib.contextmanager
    def rewinding(self) -> Iterator[None]:
        """Winds the file back if the client failed before touching it, since the agent may send it again."""
        try:
            yield
        except Exception:
            if self._rewind and not read("a body was sent", lambda: self._was_read, lambda made_up: True):
                self._rewind()
            raise

    def pause(self, send: Send, source: Iterator[Any] | None, hook: Callable[..., object] | None) -> None:
        """Begins to send, and serves the client until it has the response's head, or has failed.

        A rerun that has no recorded pauses answers None, and the body is then read ahead.
        """

        def pieces(turn: Callable[[Any], Any]) -> Iterator[Any]:
            while (piece := turn(MORE)) is not _SENT:
                yield piece

        def serve(step: Any) -> Any:
            if step != MORE:
                return hook and hook(*step)
            piece = next(source, _SENT) if source else _SENT
            return self._given(piece)

        def step() -> Chunk:
            if self._paused is None:
                self._paused = InThread(
                    lambda turn: send(pieces(turn) if source else self._ahead(), turn, None)
                )
            assert isinstance(self._paused, InThread)
            return _chunk(self._paused.resume(reply))

        call, reply = self._open(source is None), _no_reply()
        try:
            while type(answer := call.ask(step)) is Chunk and answer.value != _SENT:
                reply = _served(outcome.capture(serve, answer.value))
            if answer is None and source:
                self.read_ahead(source)
                self.is_whole = True
        except BaseException:
            if isinstance(self._paused, InThread):
                with acting_as(None):
                    self._paused.abandon()
            call.close(lambda: None)
            raise

    async def apause(
        self,
        send: Send,
        more: Callable[[], Awaitable[Any]] | None,
        hook: Callable[..., Awaitable[object]] | None,
        read_ahead: Callable[[], Awaitable[None]],
    ) -> None:
        """Like `pause`. `more` returns the next piece, or raises StopAsyncIteration."""

        async def pieces(turn: Callable[[Any], Awaitable[Any]]) -> AsyncIterator[Any]:
            while (piece := await turn(MORE)) is not _SENT:
                yield piece

        async def serve(step: Any) -> Any:
            if step != MORE:
                return hook and await hook(*step)
            try:
                return await more() if more else _SENT
            except StopAsyncIteration:
                return self._given(_SENT)

        async def step() -> Chunk:
            if self._paused is None:
                self._paused = InCoroutine(
                    lambda turn: send(pieces(turn) if more else self._aahead(), turn, None)
                )
            assert isinstance(self._paused, InCoroutine)
            return _chunk(await self._paused.resume(reply))

        async def abandon() -> None:
            if isinstance(self._paused, InCoroutine):
                await self._paused.abandon()

        call, reply = self._open(more is None), _no_reply()
        try:
            while type(answer := await call.aask(step)) is Chunk and answer.value != _SENT:
                reply = _served(await outcome.acapture(serve, answer.value))
            if answer is None and more:
                await read_ahead()
                self.is_whole = True
        except BaseException:
            await call.aclose(abandon)
            raise

    def begin(self) -> Call:
        """Begins the request's own call."""
        data = b"".join(_as_bytes(piece, self._charset) for piece in self.pieces)
        call = begin_exchange(*self._request, data)
        if self.transfer:
            # No sooner, so that a run which is killed between the two has a call in doubt.
            self.transfer.close(lambda: None)
        return call

    def response(self, call: Call, send: Send) -> Any:
        """Returns the real response, sending the request if that is still to do. For the body of its call."""
        if self._paused:
            return self._paused.result()
        self._check_whole(call)
        return send(iter([call.sent[1]]) if call.sent else self._ahead(), None, call.sent)

    async def aresponse(self, call: Call, send: Send) -> Any:
        if self._paused:
            return self._paused.result()
        self._check_whole(call)
        if call.sent:
            self.pieces = [call.sent[1]]
        return await send(self._aahead(), None, call.sent)

    def _open(self, is_whole: bool) -> Call:
        self.is_whole = is_whole
        self.transfer = begin_transfer(*self._request)
        return self.transfer

    def _given(self, piece: Any) -> Any:
        self.is_whole = piece is _SENT
        return piece if self.is_whole else self.add(piece)

    def _check_whole(self, call: Call) -> None:
        """Fails if the pauses came from a recording in which the client never asked for the whole body."""
        if not self.is_whole:
            raise (call.broken or ConnectionError)("the request was cut off when it was recorded")

    def _ahead(self) -> Iterator[Any]:
        self._was_read = True
        yield from self.pieces
        if self._failure:
            raise self._failure

    async def _aahead(self) -> AsyncIterator[Any]:
        for piece in self._ahead():
            yield piece


def _chunk(step: Any) -> Chunk:
    return Chunk(step, logged=plain(step)) if isinstance(step, list) else Chunk(step or _SENT)


def _no_reply() -> outcome.Outcome[Any]:
    return outcome.Value(None)


def _served(reply: outcome.Outcome[Any]) -> outcome.Outcome[Any]:
    """The client is given an error, to wrap as it would. A cancellation or the like is not its to see."""
    if isinstance(reply, outcome.Error) and not isinstance(reply.error, Exception):
        reply.unwrap()
    return reply


def _as_bytes(piece: Any, charset: str) -> bytes:
    """What cannot be sent is for the client to refuse."""
    with contextlib.suppress(TypeError):
        if isinstance(piece, str):
            return piece.encode(charset, errors="replace")
        return piece if type(piece) is bytes else bytes(memoryview(piece))
    return b""


class _Abandoned(BaseException):
    """Raised at a pause to unwind the client, which then closes its connection."""


class _Pausable:
    """A client's code that can pause in the middle, and be resumed by a later call's body. Used as the world.

    The code is given `turn`, which pauses it with a value and returns the reply. `resume` takes a reply, and
    returns the value of the next pause, or None once the code has ended.
    """

    _ending: outcome.Outcome[Any] | None = None

    def result(self) -> Any:
        ending, self._ending = self._ending, None
        assert ending
        return ending.unwrap()


class InThread(_Pausable):
    """Pausable blocking code, on a thread of its own."""

    def __init__(self, code: Callable[[Callable[[Any], Any]], Any]) -> None:
        self._pauses: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._replies: queue.SimpleQueue[outcome.Outcome[Any]] = queue.SimpleQueue()
        _thread.start_new_thread(contextvars.copy_context().run, (self._run, code))

    def resume(self, reply: outcome.Outcome[Any]) -> Any:
        self._replies.put(reply)
        return self._pauses.get()

    def abandon(self) -> None:
        self._replies.put(outcome.Error(_Abandoned()))

    def _run(self, code: Callable[[Callable[[Any], Any]], Any]) -> None:
        self._replies.get()
        self._ending = outcome.capture(code, self._turn)
        self._pauses.put(None)

    def _turn(self, value: Any) -> Any:
        self._pauses.put(value)
        try:
            return self._replies.get().unwrap()
        except _Abandoned:
            # It may pause again as it unwinds.
            self.abandon()
            raise


@attrs.frozen
class _Pause:
    """The awaitable with which a coroutine pauses."""

    value: Any

    def __await__(self) -> Generator["_Pause", Any, Any]:
        return (yield self)


class InCoroutine(_Pausable):
    """Pausable async code, stepped by whichever body resumes it."""

    def __init__(self, code: Callable[[Callable[[Any], Awaitable[Any]]], Any]) -> None:
        self._coroutine = code(_Pause)

    @types.coroutine
    def resume(self, reply: outcome.Outcome[Any]) -> Generator[Any, Any, Any]:
        while True:
            try:
                awaited = reply.send(self._coroutine)
            except StopIteration as stop:
                self._ending = outcome.Value(stop.value)
                return None
            except Exception as error:
                self._ending = outcome.Error(error)
                return None
            if type(awaited) is _Pause:
                return awaited.value
            try:
                reply = outcome.Value((yield awaited))
            except BaseException as error:
                reply = outcome.Error(error)

    async def abandon(self) -> None:
        with contextlib.suppress(_Abandoned):
            while self._ending is None:
                await self.resume(outcome.Error(_Abandoned()))
