"""Proxy methods for reading and writing a pipe. Each use is a call, and a secret may lie across several."""

import asyncio
import functools
from collections.abc import Callable
from typing import Any

import attrs

from redrive.adapters.proxies import Method, Remote, arguments
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.calls import Call, TextPiece, begin, current_body, current_run
from redrive.engine.run.streams import LoggedStream
from redrive.engine.secrets.known_secrets import to_bytes
from redrive.engine.secrets.streams.cutting import SWALLOWED
from redrive.engine.secrets.streams.scanner import as_kind


def _stream_of(pipe: Remote, run: ActiveRun, *, is_outgoing: bool = False) -> LoggedStream:
    if pipe._type == "input":
        return run.files.standard_input
    owner, stream = vars(pipe).get("_logged", (None, None))
    if owner is not run:
        what = f"what was {'written to' if is_outgoing else 'read from'} {pipe._label}"
        stream = LoggedStream(run.streams, what, is_outgoing=is_outgoing)
        vars(pipe)["_logged"] = run, stream
    return stream  # type: ignore[no-any-return]


def for_the_log(stream: LoggedStream, call: Call, value: Any, *, is_last: bool = False) -> Any:
    """Returns the log's copy of one read, which may be a list of lines."""
    if not value:
        stream.end(is_whole=True)
        return value
    pieces = value if type(value) is list else [value]
    kind = type(pieces[0])

    def fields(texts: list[bytes]) -> dict[str, Any]:
        copies = [as_kind(kind, text) for text in texts]
        return {"value": copies if type(value) is list else copies[0] or SWALLOWED}

    return fields(stream.feed(call.seq, list(map(to_bytes, pieces)), fields, is_last=is_last))["value"]


def next_read(read: Callable[[], Any]) -> Any:
    """Reads again while the log's copy of a read is empty because a placeholder swallowed it."""
    while (value := read()) is SWALLOWED:
        pass
    return value


def _last(pipe: Remote, call: Call, value: Any) -> Any:
    text = _stream_of(pipe, call.run).last(to_bytes(value or b""))
    return value and as_kind(type(value), text)


def whole_output(call: Call, value: Any) -> Any:
    """Returns the log's copy of all that a child printed, in which a model may have spelled out a secret."""
    data = to_bytes(value or b"")
    if not (b'\n{"' in data or b"\ndata:" in data):
        return value
    return as_kind(type(value), LoggedStream(call.run.streams, f"the output of {call}").last(data))


@attrs.frozen
class PipeRead(Method):
    """A method that reads from a pipe. A live agent gets what was really read, whatever is logged."""

    def _logged(self, of: Remote, call: Call, value: Any, *, is_unlimited: bool) -> Any:
        is_all = self.name in ("read", "readlines") or (
            self.name == "readline" and value[-1:] not in ("\n", b"\n")
        )
        return for_the_log(_stream_of(of, call.run), call, value, is_last=is_unlimited and is_all)

    def start(
        self, of: Remote, find: Callable[[], Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        own = []

        def pack(value: Any) -> Any:
            own.append(self.pack(value))
            is_unlimited = all(size in (-1, None) for size in (*args, *kwargs.values()))
            call = current_body()
            return (
                self._logged(of, call, value, is_unlimited=is_unlimited)
                if call and value is not None
                else value
            )

        plain = attrs.evolve(self, pack=pack, unpack=lambda value: own[0] if own else value)
        read = functools.partial(Method.start, plain, of, find, args, kwargs)

        async def awaited() -> Any:
            while (value := await read()) is SWALLOWED:
                pass
            return value

        return awaited() if self.how == "awaited" else next_read(read)


@attrs.frozen
class ExactRead(Method):
    """One of asyncio's reads that raise at the end of the stream, with its last bytes in the error."""

    def start(
        self, of: Remote, find: Callable[[], Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        own: list[asyncio.IncompleteReadError] = []

        async def read(*args: Any, **kwargs: Any) -> Any:
            try:
                return await find()(*args, **kwargs)
            except asyncio.IncompleteReadError as error:
                if (
                    not (call := current_body())
                    or (partial := _last(of, call, error.partial)) == error.partial
                ):
                    raise
                own.append(error)
                copy = asyncio.IncompleteReadError(partial, error.expected)
            raise copy

        async def awaited() -> Any:
            try:
                return await PipeRead("awaited", name=self.name).start(of, lambda: read, args, kwargs)
            except asyncio.IncompleteReadError:
                if not own:
                    raise
            raise own.pop()

        return awaited()


@attrs.frozen
class PipeWrite(Method):
    """A method that writes to a pipe."""

    effect: Any = "write"

    def _begin(self, of: Remote, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
        return _begin_writing(self, of, of, arguments(args, kwargs))


@attrs.frozen
class CountedWrite(PipeWrite):
    """A write that returns a count.

    A complete one is logged as None, since a placeholder has another length.
    """

    def start(
        self, of: Remote, find: Callable[[], Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        own = []

        def size() -> int:
            return len(args[0]) if isinstance(args[0], str) else memoryview(args[0]).nbytes

        def pack(count: int | None) -> int | None:
            own.append(count)
            return None if count == size() else count or 0

        def unpack(count: int | None) -> int | None:
            return own[0] if own else size() if count is None else count

        return Method.start(attrs.evolve(self, pack=pack, unpack=unpack), of, find, args, kwargs)


@attrs.frozen
class Communicate(PipeRead):
    """A process's `communicate`: the last write to its input, and the last read of both its outputs."""

    def _logged(self, of: Remote, call: Call, value: Any, *, is_unlimited: bool) -> Any:
        pipes = zip((of.stdout, of.stderr), value, strict=True)
        return tuple(
            _last(pipe, call, text) if issubclass(type(pipe), Remote) else text for pipe, text in pipes
        )

    def _begin(self, of: Remote, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
        return _begin_writing(self, of, of.stdin, arguments(args, kwargs), is_last=True)


def _begin_writing(
    method: Method, of: Remote, pipe: Any, named: dict[str, Any], *, is_last: bool = False
) -> Call:
    def args() -> Any:
        if not (run and run.output.joins_pieces and issubclass(type(pipe), Remote)):
            return named
        return TextPiece(_stream_of(pipe, run, is_outgoing=True), named, is_last)

    run = current_run()
    call = begin(of._type, f"{of._label} {method.name}", method.effect, args)  # type: ignore[arg-type]
    assert call
    return call
