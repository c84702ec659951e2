"""Makes calls from SQLAlchemy's code, which is written as if it blocked even when it runs on asyncio."""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from sqlalchemy.util import await_only, concurrency, greenlet_spawn

from redrive.adapters import seams
from redrive.adapters.proxies import leak
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.calls import Call, Effect, UnloggedCall

Body = Callable[[], Any]


def request(name: str, effect: Effect = "read", args: Any = None, *, is_safe: bool = False) -> seams.Request:
    """No call names its engine or its connection: a session ends those in an order that varies."""
    return seams.Request("query", f"sql {name}", effect, args or {}, is_safe)


class _Noting(NamedTuple):
    """A request that is noted once its call has begun."""

    request: seams.Request
    note: Callable[[], None]

    def begin(self) -> Call:
        call = self.request.begin()
        self.note()
        return call


def noting(request: seams.Request, note: Callable[[], None]) -> Any:
    """A resume goes live as its first new call begins, and is judged by the calls before that one."""
    return _Noting(request, note)


def _can_await(dialect: Any) -> bool:
    """Outside a greenlet, an async driver raises its own error if it has to wait."""
    return bool(dialect.is_async and concurrency.in_greenlet())


def outside_greenlet(body: Body) -> None:
    """Runs `body` where SQLAlchemy does not try to wait."""
    greenlet: Any = sys.modules.get("greenlet")
    if greenlet and concurrency.in_greenlet():
        greenlet.greenlet(body).switch()
    else:
        body()


def ask(dialect: Any, request: seams.Request, body: Body, *converters: seams.Convert) -> Any:
    if not _can_await(dialect):
        return seams.ask(request, body, *converters)
    # The call begins in the greenlet's parent, whose stack has the user's line.
    return await_only(seams.aask(request, lambda: greenlet_spawn(body), *converters))


def quietly(dialect: Any, run: ActiveRun, body: Body) -> None:
    """Does what tells the agent nothing, and what a replay may have no occasion to do."""
    call = UnloggedCall(run, [None])
    try:
        if _can_await(dialect):
            await_only(call.aask(lambda: greenlet_spawn(body)))
        else:
            call.ask(body)
    except Exception as error:
        leak(f"the {type(error).__name__} from giving up a database connection")
        raise
