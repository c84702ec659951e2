"""Reads of a pipe. Each is a call of its own, and a secret may lie across several."""

import functools
from collections.abc import Callable
from typing import Any

import attrs

from redrive.adapters.remote import Method, Remote
from redrive.engine.calls import Call, current_body
from redrive.engine.secrets.known import to_bytes
from redrive.engine.secrets.streams import Trickle, as_kind

# Logged for a read that lay wholly inside a secret, since an empty one would mean the end.
_SWALLOWED = False


def _trickle_of(pipe: Remote, call: Call) -> Trickle:
    run, trickle = vars(pipe).get("_trickle", (None, None))
    if run is not call.run:
        trickle = Trickle(call.run, f"what was read from {pipe._label}")
        vars(pipe)["_trickle"] = call.run, trickle
    return trickle  # type: ignore[no-any-return]


def _piece(pipe: Remote, call: Call, value: Any) -> Any:
    """The log's copy of one read, which may be a list of lines."""
    trickle, pieces = _trickle_of(pipe, call), value if type(value) is list else [value]
    if not value:
        if value is not None:
            trickle.end(is_whole=True)
        return value
    kind = type(pieces[0])

    def fields(texts: list[bytes]) -> dict[str, Any]:
        copies = [as_kind(kind, text) for text in texts]
        return {"value": copies if type(value) is list else copies[0] or _SWALLOWED}

    data = [to_bytes(each) if kind is str else bytes(each) for each in pieces]
    return fields(trickle.feed(call.seq, data, fields))["value"]


def rest_of_both(process: Any, call: Call, outputs: tuple[Any, Any]) -> tuple[Any, ...]:
    """The log's copy of what `communicate` gave."""
    pipes = zip((process.stdout, process.stderr), outputs, strict=True)
    return tuple(
        _trickle_of(pipe, call).last(output) if issubclass(type(pipe), Remote) else output
        for pipe, output in pipes
    )


@attrs.frozen
class PipeRead(Method):
    """The live agent gets what was read, whatever is logged."""

    logged: Callable[[Any, Call, Any], Any] = _piece

    def start(
        self, of: Remote, find: Callable[[], Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        own = []

        def pack(value: Any) -> Any:
            own.append(self.pack(value))
            return self.logged(of, call, value) if (call := current_body()) else value

        plain = Method(self.how, pack=pack, unpack=lambda value: own[0] if own else value, name=self.name)
        read = functools.partial(plain.start, of, find, args, kwargs)

        async def awaited() -> Any:
            while (value := await read()) is _SWALLOWED:
                pass
            return value

        if self.how == "awaited":
            return awaited()
        while (value := read()) is _SWALLOWED:
            pass
        return value
