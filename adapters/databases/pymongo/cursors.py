"""Adapts pymongo's cursors and change streams. Fetching a batch is a call, and reading it is agent code."""

import collections
from collections.abc import Callable
from typing import Any

from bson.raw_bson import RawBSONDocument
from pymongo import CursorType

from redrive.adapters import seams
from redrive.adapters.databases.pymongo import sessions, steps
from redrive.engine.run import isolation
from redrive.engine.run.reads import read
from redrive.scheduler.patching.patch import Patch

# Attributes that a cursor is given: how many batches it has had, and whether the last was from the log.
_BATCHES, _IS_REPLAYED = "_redrive_batches", "_redrive_is_replayed"
# What a batch changes besides the documents. Each kind of cursor lacks one of these.
_STATE = {
    "id": "_id",
    "is_closed": "_killed",
    "address": "_address",
    "retrieved": "_retrieved",
    "resume_token": "_postbatchresumetoken",
}
_QUERY = ("_projection", "_skip", "_limit", "_batch_size", "_collation", "_query_flags")


def state_of(cursor: Any) -> dict[str, Any]:
    own = vars(cursor)
    return {"documents": list(cursor._data), **{name: own[at] for name, at in _STATE.items() if at in own}}


def _restore(cursor: Any, state: dict[str, Any]) -> Any:
    options = cursor._collection.codec_options
    cursor._data = collections.deque(with_options(each, options) for each in state["documents"])
    vars(cursor).update({at: state[name] for name, at in _STATE.items() if name in state})
    vars(cursor)[_IS_REPLAYED] = True
    return cursor


def with_options(value: Any, options: Any) -> Any:
    """A raw document is decoded as it is read, by options that hold the user's own code."""
    is_raw = type(value) is RawBSONDocument is options.document_class
    return RawBSONDocument(value.raw, options) if is_raw else value


def rebuilt(cls: Any, target: Any, session: Any, state: dict[str, Any]) -> Any:
    """The cursor that a command on `target`, which is a collection, a database or a client, gave."""
    while not hasattr(type(target), "full_name"):
        target = target["$cmd" if hasattr(type(target), "client") else "admin"]
    return _restore(cls(target, {"id": state["id"], "firstBatch": []}, None, session=session), state)


def _request(name: str, cursor: Any, args: dict[str, Any]) -> seams.Request:
    """A cursor's id comes with its first batch, so in any order it leads to that one's other batches."""
    own = vars(cursor)
    if own.get("_postbatchresumetoken") or own.get("_query_flags", 0) & CursorType.TAILABLE:
        return steps.request(name, "read", args, steps.CHANGES)
    transaction = sessions.transaction_of(cursor._collection.database.client, cursor.session)
    channel = transaction or (f"mongo cursor {cursor.cursor_id}" if cursor.cursor_id else None)
    return steps.request(name, "read", args, channel)


class _Fetch(steps.Step):
    """Fetches a cursor's first batch, or its next."""

    def __init__(self, cursor: Any) -> None:
        self._cursor = cursor
        if cursor.cursor_id:
            batch = vars(cursor)[_BATCHES] = vars(cursor).get(_BATCHES, 1) + 1
            super().__init__(_request("get_more", cursor, {"cursor": int(cursor.cursor_id), "batch": batch}))
        else:
            options = {name[1:]: each for name in _QUERY if (each := getattr(cursor, name))}
            query = {"collection": cursor.collection.full_name, "filter": cursor._query_spec(), **options}
            super().__init__(_request("find", cursor, steps.as_data(query)))

    def run(self, method: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if vars(self._cursor).pop(_IS_REPLAYED, False) and self._cursor.cursor_id:
            self._cursor._killed = True
            isolation.refuse("a MongoDB cursor")
        return method(*args, **kwargs)

    def pack(self, result: Any) -> Any:
        return state_of(self._cursor)

    def unpack(self, logged: Any) -> Any:
        return len(_restore(self._cursor, logged)._data)

    def finish(self, has_failed: bool) -> None:
        if has_failed:
            # Most errors close a cursor, but not all.
            cursor = self._cursor
            cursor._killed = read("mongo cursor is closed", lambda: cursor._killed, lambda _: True)


def _fetch(cursor: Any) -> steps.Step | None:
    return None if cursor._data or cursor._killed or cursor.cursor_id == 0 else _Fetch(cursor)


class _Close(steps.Step):
    """Closes a cursor that is still open on the server."""

    def __init__(self, cursor: Any) -> None:
        super().__init__(_request("kill_cursors", cursor, {"cursor": int(cursor.cursor_id)}))
        self._cursor = cursor

    def run(self, method: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        _forget_if_replayed(self._cursor)
        return method(*args, **kwargs)

    def finish(self, has_failed: bool) -> None:
        self._cursor._killed = True


def _close(cursor: Any) -> steps.Step | None:
    return _Close(cursor) if vars(cursor).get("_id") and not cursor._killed else None


def _forget_if_replayed(cursor: Any) -> None:
    """Keeps the client from asking a server to close the recording's cursor."""
    if vars(cursor).get(_IS_REPLAYED):
        cursor._killed = True


def _forgetting(finalize: Any) -> Any:
    def __del__(cursor: Any, forget: Any = _forget_if_replayed) -> None:
        """The module's names may be gone at exit."""
        forget(cursor)
        finalize(cursor)

    return __del__


class _Watch(steps.Step):
    """Opens a change stream's cursor, at first and each time that the stream resumes."""

    _POSITION = ("_resume_token", "_start_at_operation_time")

    def __init__(self, cls: Any, stream: Any) -> None:
        self._cls, self._stream, target = cls, stream, stream._target
        name = target.full_name if hasattr(type(target), "full_name") else target.name
        args = {"of": name, "pipeline": steps.as_data(stream._aggregation_pipeline())}
        super().__init__(steps.request("watch", "read", args, steps.CHANGES))

    def pack(self, result: Any) -> Any:
        return state_of(result) | {"position": [getattr(self._stream, name) for name in self._POSITION]}

    def unpack(self, logged: Any) -> Any:
        vars(self._stream).update(zip(self._POSITION, logged["position"], strict=True))
        return rebuilt(self._cls, self._stream._target, self._stream._session, logged)


def adapt(patch: Patch, cursor: Any, command_cursor: Any, change_stream: Any) -> None:
    patch.need(cursor, "_query_spec", "_retrieved", *_QUERY)
    patch.need(command_cursor, "_postbatchresumetoken")
    for cls in (cursor, command_cursor):
        patch.need(cls, "_id", "_killed", "_address", "_data", "_collection")
        steps.capture(patch, cls, "_refresh", _fetch)
        steps.capture(patch, cls, "close", _close)
        patch.wrap(cls, "__del__", _forgetting)
    patch.need(change_stream, "_target", "_session", "_aggregation_pipeline", *_Watch._POSITION)
    steps.capture(patch, change_stream, "_create_cursor", lambda stream: _Watch(command_cursor, stream))
