"""Adapts redis-py, sync and async, above its pool: commands, pipelines, scripts and subscriptions."""

import functools
import inspect
import itertools
import re
import sys
import traceback
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from redrive.adapters import seams
from redrive.adapters.seams import Request
from redrive.engine.run import isolation
from redrive.engine.run.calls import aside, current_body, current_run
from redrive.engine.secrets.detection.names import Strength, strength
from redrive.engine.secrets.scrubber import MARKED
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.task import ambient

# Commands that are safe to repeat. Any other is a write.
_READS = re.compile(
    r"m?get|getrange|getbit|strlen|substr|lcs|bit(count|pos)|exists|type|p?ttl|p?expiretime|keys|randomkey"
    r"|dump|[hsz]?scan|h(m?get|getall|keys|vals|len|strlen|exists|randfield|p?ttl)|l(range|len|index|pos)"
    r"|s(members|m?ismember|card|randmember|diff|inter|intercard|union)|pfcount|geo(dist|hash|pos|search)"
    r"|z(rev)?(range(byscore|bylex)?|rank)|z(card|count|lexcount|m?score|randmember|diff|inter|union)"
    r"|x(len|range|revrange|read|pending|info \w+)|\w+_ro|ping|echo|time|dbsize|info|(un)?watch"
    r"|command( \w+)?"
    r"|script (exists|load)|(object|pubsub) \w+|memory usage|config get|cluster (info|nodes|shards|slots)"
    r"|json\.(m?get|type|arrlen|objkeys|objlen|strlen)|ft\.(search|aggregate|info|_list)|v(sim|card|dim|emb)"
)
# Commands that wait for something to arrive, and those that may bring it.
_WAITING = re.compile(r"b[lrz](m?pop|move)\w*|xread(group)?")
_BRINGING = re.compile(r"\w*(push|publish|move|insert)\w*|[xz]add|eval(sha)?|fcall")
_ARRIVALS = "redis"
# Commands whose arguments are credentials from the given word on. None stands for the first.
_LOGINS = {"auth": None, "hello": "auth", "migrate": "auth", "acl setuser": ">", "config set": "pass"}

# The pipelines and subscriptions whose connection exists only in the log.
_stand_ins: weakref.WeakSet[Any] = weakref.WeakSet()


def _text(word: Any) -> str:
    return word.decode(errors="replace") if isinstance(word, bytes) else word if isinstance(word, str) else ""


@functools.lru_cache(1024)
def _kind(command: str | bytes) -> tuple[str, bool, bool, bool]:
    """A command's name, and whether it only reads, may wait, and may end another's wait."""
    name = _text(command).lower()
    return name, *(bool(each.fullmatch(name)) for each in (_READS, _WAITING, _BRINGING))  # type: ignore[return-value]


def _learn(pairs: Iterable[tuple[Any, Any]]) -> None:
    """A key or a field such as `password` shows its value to be a secret."""
    for name, value in pairs:
        is_text = isinstance(name, str | bytes) and isinstance(value, str | bytes) and len(name) < 200
        if is_text and strength(_text(name)) > Strength.WEAK:
            seams.learn_by_name([(_text(name), _text(value))])


def _arguments(name: str, args: tuple[Any, ...]) -> list[Any]:
    words = [bytes(each) if type(each) is memoryview else each for each in args]
    _learn(itertools.pairwise(words))
    if name not in _LOGINS:
        return words
    sign = _LOGINS[name]
    signs = (at + (sign != ">") for at, each in enumerate(words) if not sign or sign in _text(each).lower())
    start = next(signs, len(words)) if sign else 0
    return [*words[:start], *({MARKED: _text(each)} for each in words[start:])]


def _database(client: Any) -> dict[str, Any]:
    number = getattr(getattr(client, "connection_pool", None), "connection_kwargs", {}).get("db")
    return {"db": number} if number else {}


def _broken(text: str) -> Exception:
    error: Exception = sys.modules["redis"].ConnectionError(text)
    return error


def _command(client: Any, command: Any, *args: Any, **options: Any) -> Request:
    name, is_read, waits, brings = _kind(command)
    logged = {"args": _arguments(name, args), **_database(client)}
    request = Request(
        "query", f"redis {name}", "read" if is_read else "write", logged, is_read, broken=_broken
    )
    if waits or brings:
        return request._replace(channel=_ARRIVALS if waits else None, feeds=_ARRIVALS)
    return request


def _noting_secrets(execute: Any) -> Any:
    """Beneath the call, learns a secret from a reply before that is logged."""

    def note(args: tuple[Any, ...], reply: Any) -> Any:
        if current_body():
            _learn(reply.items() if type(reply) is dict else [(args[-1], reply)])
        return reply

    def plain(client: Any, *args: Any, **options: Any) -> Any:
        return note(args, execute(client, *args, **options))

    async def awaited(client: Any, *args: Any, **options: Any) -> Any:
        return note(args, await execute(client, *args, **options))

    return awaited if inspect.iscoroutinefunction(execute) else plain


def _pipeline(pipe: Any, *args: Any, **kwargs: Any) -> Request | None:
    if not (pipe.command_stack or pipe.watching):
        return None
    stack = [(_kind(words[0]), words[1:]) for words, _ in pipe.command_stack]
    # The async class has its own name for it.
    is_atomic = pipe.explicit_transaction or getattr(pipe, "is_transaction", None) or pipe.transaction is True
    logged = {
        "commands": [[name, *_arguments(name, words)] for (name, *_), words in stack],
        **_database(pipe),
    }
    is_read = all(kind[1] for kind, _ in stack)
    return Request(
        "query",
        "redis transaction" if is_atomic else "redis pipeline",
        "read" if is_read else "write",
        logged,
        feeds=_ARRIVALS if any(kind[3] for kind, _ in stack) else None,
        broken=_broken,
    )


def _executed(replies: Any, pipe: Any, *args: Any, **kwargs: Any) -> Any:
    pipe.command_stack, pipe.scripts, pipe.watching, pipe.explicit_transaction = [], set(), False, False
    return replies


def _watched(reply: Any, pipe: Any, command: Any, *args: Any, **options: Any) -> Any:
    if command == "WATCH" or command in pipe.UNWATCH_COMMANDS:
        pipe.watching = command == "WATCH"
        _stand_ins.add(pipe)
    return reply


def _watch_failed(error: BaseException, pipe: Any, *args: Any, **options: Any) -> None:
    if type(error).__name__ == "WatchError":
        _executed(None, pipe)


def _subscription(pubsub: Any, command: Any, *args: Any) -> Request:
    return Request(
        "query", f"redis {_text(command).lower()}", "read", {"args": list(args)}, channel=_ARRIVALS
    )


def _subscribed(reply: Any, pubsub: Any, *args: Any) -> Any:
    _stand_ins.add(pubsub)
    return reply


def _listening(pubsub: Any, *args: Any, **kwargs: Any) -> Request:
    """Each is numbered, since a message must not be taken for the answer to another wait."""
    state = vars(pubsub)
    if state.get("_redrive_run") != (run := getattr(current_run(), "id", None)):
        state |= {"_redrive_run": run, "_redrive_name": seams.connection_name("redis"), "_redrive_count": 0}
    state["_redrive_count"] += 1
    logged = {"on": state["_redrive_name"], "nth": state["_redrive_count"]}
    return Request("query", "redis listen", "read", logged, channel=_ARRIVALS)


def _needing_its_connection(what: str, is_in_use: Callable[[Any], bool]) -> Callable[[Any], Any]:
    """A resumed run would quietly go on without its WATCH, or without the messages that it has missed."""

    def check(owner: Any) -> None:
        if owner in _stand_ins and is_in_use(owner) and owner.connection is None:
            isolation.refuse(what)

    def wrap(method: Any) -> Any:
        def plain(owner: Any, *args: Any, **kwargs: Any) -> Any:
            check(owner)
            return method(owner, *args, **kwargs)

        async def awaited(owner: Any, *args: Any, **kwargs: Any) -> Any:
            check(owner)
            return await method(owner, *args, **kwargs)

        return awaited if inspect.iscoroutinefunction(method) else plain

    return wrap


def _connecting(client: Any, *args: Any) -> Request | None:
    is_needed = getattr(client, "single_connection_client", True)
    return Request("query", "redis connect", "read", {}) if is_needed else None


def _holding_one(pool: Any, *args: Any, **kwargs: Any) -> Request | None:
    """A sync client with a single connection takes that as it is made."""
    callers = (frame.f_code.co_qualname for frame, _ in traceback.walk_stack(sys._getframe()))
    return _connecting(pool) if "Redis.__init__" in itertools.islice(callers, 8) else None


@ambient
def _unconnected(_: None, pool: Any, *args: Any, **kwargs: Any) -> Any:
    return pool.make_connection()


def _as_housekeeping(method: Any) -> Any:
    """For what only lets go of connections, which are the world's."""

    async def awaited(*args: Any, **kwargs: Any) -> None:
        await (aside(lambda: method(*args, **kwargs)) if seams.agents_run() else method(*args, **kwargs))

    return awaited if inspect.iscoroutinefunction(method) else seams.as_world(method)


def _closers(module: Any) -> Iterator[tuple[type, str]]:
    classes = module.Redis, module.client.Pipeline, module.client.PubSub, module.RedisCluster
    for cls in (*classes, module.ConnectionPool, module.BlockingConnectionPool):
        # A pool's `reset` only makes it empty.
        names = ("close", "aclose", "reset" if cls in classes else "disconnect")
        yield from ((cls, name) for name in names if name in vars(cls))


def adapt(module: Any, patch: Patch) -> None:
    """Adapts `redis`, or `redis.asyncio`, which has the same names."""
    pipeline, pubsub = patch.get(module, "client.Pipeline"), patch.get(module, "client.PubSub")
    patch.need(pipeline, "command_stack", "scripts", "watching", "explicit_transaction", "UNWATCH_COMMANDS")
    for cls in (module.Redis, module.RedisCluster):
        patch.wrap(cls, "execute_command", _noting_secrets)
        seams.capture(patch, cls, "execute_command", _command)
        if "initialize" in vars(cls):
            seams.capture(patch, cls, "initialize", _connecting, lambda _: None, lambda _, client, *a: client)
    for cls in (module.ConnectionPool, module.BlockingConnectionPool):
        seams.capture(patch, cls, "get_connection", _holding_one, lambda _: None, _unconnected)
    watch = _needing_its_connection("a WATCH of Redis", lambda pipe: pipe.watching)
    subscription = _needing_its_connection("a subscription to Redis", lambda pubsub: pubsub.subscribed)
    for cls, name, guard, describe, unpack, failed in (
        (pipeline, "execute", watch, _pipeline, _executed, _executed),
        (pipeline, "immediate_execute_command", watch, _command, _watched, _watch_failed),
        (pubsub, "execute_command", subscription, _subscription, _subscribed, None),
        (pubsub, "parse_response", subscription, _listening, None, None),
    ):
        patch.wrap(cls, name, guard)
        seams.capture(patch, cls, name, describe, unpack=unpack, failed=failed)
    for cls, name in _closers(module):
        patch.wrap(cls, name, _as_housekeeping)
