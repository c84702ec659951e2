"""Makes a call of a client library's own method, at a seam above its connection pool.

The agent keeps the library's real objects. The method's body, with its pool, sockets and login, is the
world's, so a replay needs no server, and does not care whether the recording's pool was warm. A live agent
gets the library's own result, and only a replay gets a rebuilt one. `proxies.py` is for objects that cannot
exist at all without the world.
"""

import inspect
import json
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, NamedTuple

import attrs

from redrive.engine.events.rules import Since
from redrive.engine.run.active_run import ActiveRun, run_of
from redrive.engine.run.calls import Call, Effect, begin, current_run
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.task import acting_as, here
from redrive.store import codec

Convert = Callable[[Any], Any]


class Request(NamedTuple):
    """A call, as `calls.begin` takes it."""

    type: str
    name: str
    effect: Effect
    args: Any
    is_safe: bool = False
    channel: str | None = None
    details: Any = None
    feeds: str | None = None
    # Makes the error that the client raises when its connection breaks, for an injected fault.
    broken: Callable[[str], Exception] | None = None

    def begin(self) -> Call:
        call = begin(
            self.type,
            self.name,
            self.effect,
            lambda: self.args,
            self.details,
            is_safe=self.is_safe,
            channel=self.channel,
            feeds=self.feeds,
        )
        assert call
        call.broken = self.broken
        return call


def agents_run(since: int = Since.REAL_STACKS) -> ActiveRun | None:
    """The run that the caller is a task of, unless it was recorded under capture rules before `since`."""
    run = run_of(task) if (task := here.task) else None
    return run if run and run.capture_rules >= since else None


def _same(value: Any) -> Any:
    return value


def ask(
    request: Request,
    body: Callable[[], Any],
    pack: Convert = _same,
    unpack: Convert = _same,
    *,
    at_once: bool = False,
) -> Any:
    """Makes a call. `pack` gives the log's form of the body's result.

    `unpack` is called only if the body did not run. It rebuilds the result, and does to the library's objects
    what the body would have done. `at_once` is for a body that never blocks.
    """
    own: list[Any] = []

    def packing() -> Any:
        own.append(body())
        return pack(own[0])

    call = request.begin()
    logged = call.ask_at_once(packing) if at_once else call.ask(packing)
    return own.pop() if own else unpack(logged)


async def aask(
    request: Request, body: Callable[[], Awaitable[Any]], pack: Convert = _same, unpack: Convert = _same
) -> Any:
    """`ask`, for a body that is awaited."""
    own: list[Any] = []

    async def packing() -> Any:
        own.append(await body())
        return pack(own[0])

    logged = await request.begin().aask(packing)
    return own.pop() if own else unpack(logged)


@attrs.define
class _Use:
    """One use of a method, with what is to stand in for it if it does not run."""

    method: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    unpack: Callable[..., Any] | None
    failed: Callable[..., object] | None

    def run(self) -> Any:
        self.failed = None
        return self.method(*self.args, **self.kwargs)

    def rebuild(self, logged: Any) -> Any:
        return self.unpack(logged, *self.args, **self.kwargs) if self.unpack else logged

    def fail(self, error: BaseException) -> None:
        if self.failed:
            self.failed(error, *self.args, **self.kwargs)


def capture(
    patch: Patch,
    owner: Any,
    name: str,
    describe: Callable[..., Request | None],
    pack: Convert = _same,
    unpack: Callable[..., Any] | None = None,
    *,
    at_once: bool = False,
    failed: Callable[..., object] | None = None,
) -> None:
    """Makes a method, plain or async, a call whenever the agent uses it.

    `describe` is passed the method's arguments, and gives None to leave this use of it as agent code.
    `unpack` is passed the logged result, and then those arguments. `failed` is the same for a logged error.
    """

    def as_call(method: Any) -> Any:
        def plain(*args: Any, **kwargs: Any) -> Any:
            if not (request := agents_run() and describe(*args, **kwargs)):
                return method(*args, **kwargs)
            use = _Use(method, args, kwargs, unpack, failed)
            try:
                return ask(request, use.run, pack, use.rebuild, at_once=at_once)
            except BaseException as error:
                use.fail(error)
                raise

        async def awaited(*args: Any, **kwargs: Any) -> Any:
            if not (request := agents_run() and describe(*args, **kwargs)):
                return await method(*args, **kwargs)
            use = _Use(method, args, kwargs, unpack, failed)
            try:
                return await aask(request, use.run, pack, use.rebuild)
            except BaseException as error:
                use.fail(error)
                raise

        return awaited if inspect.iscoroutinefunction(method) else plain

    patch.wrap(owner, name, as_call)


def connection_name(kind: str) -> str:
    """A name for a connection that the calling task is opening, which is the same in every schedule."""
    assert here.task
    return f"{here.task.path} #{here.task.ordinal('connection', kind)}"


def as_world(method: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps a library's housekeeping, such as starting its own threads, which tells the agent nothing."""
    # A finalizer may run at exit, when the module's names are gone.
    find_run, acting = agents_run, acting_as

    def in_world(*args: Any, **kwargs: Any) -> Any:
        if not find_run():
            return method(*args, **kwargs)
        with acting(None):
            return method(*args, **kwargs)

    return in_world


def hide_login(credential: object, name: str) -> None:
    """Hides a credential that the agent gives a client, which sends it where no call shows it.

    A resumed run that has only its placeholder does not go live.
    """
    if not (isinstance(credential, str) and credential and (run := agents_run())):
        return

    def check() -> None:
        if placeholder := run.secrets.unknown_in(codec.encode(credential)):
            raise OSError(f"a client would log in with {placeholder}, a secret that the log does not keep")

    with acting_as(None):
        run.secrets.hide(credential, name)
    run.before_going_live(check)


def learn_by_name(values: Iterable[tuple[str, str]]) -> None:
    """Learns each value whose name, such as a column's or a key's, shows it to be a secret."""
    if run := current_run():
        with acting_as(None):
            for name, value in values:
                run.secrets.learn(json.dumps({name: value}))


def register_type(patch: Patch, cls: type, encode: Convert, decode: Convert) -> None:
    """Lets a library's type be logged, unless the user has registered it.

    An older run goes on logging it by its type, or the calls in its log would no longer match.
    """

    def encode_if_new(value: Any) -> Any:
        run = here.thread and here.thread.scheduler.world
        if isinstance(run, ActiveRun) and run.capture_rules < Since.REAL_STACKS:
            raise TypeError("its type was not supported when the run was recorded")
        return encode(value)

    patch.then(codec.register_default, cls, encode_if_new, decode)
