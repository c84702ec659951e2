"""Makes the methods of pymongo's collections, databases and clients calls."""

import functools
import inspect
import re
from collections.abc import Callable, Iterable, Mapping, MutableMapping
from typing import Any

import bson
import pymongo

from redrive.adapters.databases.pymongo import cursors, sessions, steps
from redrive.engine.run.calls import Effect
from redrive.engine.run.reads import read
from redrive.scheduler.patching.patch import Patch

# Any other method or command is a write, as is one that a later release adds.
_READS = re.compile(
    r"find_one|(estimated_document_)?count(_documents)?|distinct|dereference|options|index_information"
    r"|list_\w+|server_info|aconnect|a?close"
)
_READING_COMMANDS = re.compile(
    r"(?i)ping|hello|isMaster|buildInfo|(server|connection)Status|(db|coll)Stats|dataSize|find|count|distinct"
    r"|explain|list(Collections|Databases|Indexes)"
)
_OPTIONS = ("codec_options", "read_preference", "write_concern", "read_concern")


def _effect(name: str, given: dict[str, Any]) -> Effect:
    if name in ("command", "cursor_command"):
        command = given["command"]
        word = next(iter(command), "") if isinstance(command, dict) else command
        is_read = bool(_READING_COMMANDS.fullmatch(str(word)))
    elif name.startswith("aggregate"):
        stages = given["pipeline"]
        is_read = type(stages) is list and all(
            isinstance(stage, Mapping) and "$out" not in stage and "$merge" not in stage for stage in stages
        )
    else:
        is_read = bool(_READS.fullmatch(name))
    return "read" if is_read else "write"


def _give_ids(name: str, given: dict[str, Any]) -> None:
    """Does as pymongo would, but as the agent, whose documents then have their ids whatever the outcome."""
    documents: Any = ()
    if name == "insert_one":
        documents = [given["document"]]
    elif name == "insert_many" and isinstance(given["documents"], list | tuple):
        documents = given["documents"]
    elif name == "bulk_write" and isinstance(writes := given.get("requests", given.get("models")), list):
        documents = [each._doc for each in writes if isinstance(each, pymongo.InsertOne)]
    for document in documents:
        if isinstance(document, MutableMapping) and "_id" not in document:
            document["_id"] = bson.ObjectId()


def _is_lazy(documents: Any) -> bool:
    is_whole = isinstance(documents, list | tuple | Mapping | str | bytes)
    return isinstance(documents, Iterable) and not is_whole and bool(documents)


class _Operation(steps.Step):
    """One use of such a method."""

    def __init__(self, name: str, bound: inspect.BoundArguments, cursor_classes: Mapping[str, type]) -> None:
        self._name, self._bound, self._cursor_classes = name, bound, cursor_classes
        given = dict(bound.arguments)
        given |= given.pop("kwargs", {})
        self._target, self._session = given.pop("self"), given.pop("session", None)
        if name == "insert_many" and _is_lazy(given["documents"]):
            # A generator is agent code. pymongo uses it up before it sends anything, too.
            given["documents"] = list(given["documents"])
            bound.arguments["documents"] = iter(given["documents"])
        _give_ids(name, given)
        self._given = given
        where, client = _place(self._target)
        args = where | {key: steps.as_data(each) for key, each in given.items() if key != "codec_options"}
        if transaction := sessions.transaction_of(client, self._session):
            args["in_transaction"] = True
        super().__init__(steps.request(name, _effect(name, args), args, transaction))

    def run(self, method: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return method(*self._bound.args, **self._bound.kwargs)

    def pack(self, result: Any) -> Any:
        if self._name == "create_collection":
            return None
        if (name := type(result).__name__) in self._cursor_classes:
            return {"$cursor": name, **cursors.state_of(result)}
        return result

    def unpack(self, logged: Any) -> Any:
        given = self._given
        if self._name == "create_collection":
            return self._target.get_collection(given["name"], *map(given.get, _OPTIONS))
        if type(logged) is dict and (cls := self._cursor_classes.get(str(logged.get("$cursor")))):
            return cursors.rebuilt(cls, self._target, self._session, logged)
        return cursors.with_options(logged, given.get("codec_options") or self._target.codec_options)

    def finish(self, has_failed: bool) -> None:
        # pymongo adds its session's id and more to the agent's own command, which may be sent again.
        if isinstance(command := self._given.get("command"), dict):
            sent = self.request.args["command"]

            def added() -> dict[str, Any]:
                return {key: each for key, each in steps.as_data(command).items() if sent.get(key) != each}

            command.update(read("mongo command as sent", added, lambda _: {}))


def _place(target: Any) -> tuple[dict[str, str], Any]:
    """What a method acts on, and its client. Instances answer to any attribute, so this asks the class."""
    if hasattr(type(target), "full_name"):
        return {"collection": target.full_name}, target.database.client
    return ({"database": target.name}, target.client) if hasattr(type(target), "client") else ({}, target)


def _plan(
    name: str, signature: inspect.Signature, classes: Mapping[str, type], /, *args: Any, **kwargs: Any
) -> steps.Step | None:
    try:
        bound = signature.bind(*args, **kwargs)
    except TypeError:
        # The method has the words for that.
        return None
    return _Operation(name, bound, classes)


def adapt(patch: Patch, cls: Any, async_twin: Any, cursor_classes: Iterable[type]) -> None:
    """The methods that need a server are those that the async twin awaits. `cursors.py` has `watch`."""
    patch.need(pymongo.InsertOne, "_doc")
    classes = {each.__name__: each for each in cursor_classes}
    for name, twin in vars(async_twin).items():
        if inspect.iscoroutinefunction(twin) and name in vars(cls) and name[0] != "_" and name != "watch":
            signature = inspect.signature(vars(cls)[name])
            steps.capture(patch, cls, name, functools.partial(_plan, name, signature, classes))
