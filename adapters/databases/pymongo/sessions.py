"""Adapts pymongo's sessions and transactions. `with_transaction` and its callback stay agent code."""

import contextlib
import functools
import inspect
from collections.abc import Callable
from typing import Any, cast

from pymongo.errors import InvalidOperation

from redrive.adapters import seams
from redrive.adapters.databases.pymongo import steps
from redrive.engine.run import isolation
from redrive.engine.run.calls import Effect
from redrive.engine.run.reads import Kind, read
from redrive.scheduler.patching.patch import Patch

# Attributes that a session is given: its transaction's name, and whether only the log has that one's start.
_NAME, _IS_REPLAYED = "_redrive_transaction", "_redrive_is_replayed"


def transaction_of(client: Any, session: Any) -> str | None:
    """The name of the transaction that an operation is part of, which is its call's channel."""
    if session is None and hasattr(type(client), "_get_bound_session"):
        # Another client's session is bound. If that matters, the operation will say so.
        with contextlib.suppress(InvalidOperation):
            session = client._get_bound_session()
    name: str | None = getattr(session, _NAME, None) if getattr(session, "in_transaction", False) else None
    return name


def _refuse_if_replayed(session: Any) -> None:
    """A live rest of the transaction would commit without the writes that were replayed."""
    if vars(session).get(_IS_REPLAYED):
        isolation.refuse("a MongoDB transaction")


def _note_start(session: Any) -> None:
    name = seams.connection_name("mongo transaction")
    vars(session).update({_NAME: f"mongo transaction {name}", _IS_REPLAYED: True})
    request = steps.request("start_transaction", "read", {}, vars(session)[_NAME])
    seams.ask(request, lambda: vars(session).update({_IS_REPLAYED: False}), at_once=True)


def _starting(start: Any) -> Any:
    """Nothing is sent until the first operation, so the agent itself can run the method."""

    def started(session: Any, context: Any) -> Any:
        vars(session).pop(_IS_REPLAYED, None)
        if seams.agents_run():
            _note_start(session)
        return context

    async def awaited(session: Any, *args: Any, **kwargs: Any) -> Any:
        return started(session, await start(session, *args, **kwargs))

    def plain(session: Any, *args: Any, **kwargs: Any) -> Any:
        return started(session, start(session, *args, **kwargs))

    return awaited if inspect.iscoroutinefunction(start) else plain


class _Ending(steps.Step):
    """A commit or an abort. Either ends the transaction, even if it fails."""

    def __init__(self, name: str, state: int, session: Any) -> None:
        self._is_commit, self._state, self._session = name == "commit_transaction", state, session
        # A commit has no channel, so that it feeds that of the change streams.
        effect, channel = ("write", None) if self._is_commit else ("read", vars(session).get(_NAME))
        super().__init__(steps.request(name, cast(Effect, effect), {}, channel))

    def run(self, method: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if self._is_commit:
            _refuse_if_replayed(self._session)
        return method(*args, **kwargs)

    def finish(self, has_failed: bool) -> None:
        if self._session.in_transaction:
            self._session._transaction.state = self._state


def _checking(apply_to: Any) -> Any:
    """Every command of a session's comes this way, a tool's too."""

    def checked(session: Any, *args: Any, **kwargs: Any) -> Any:
        if session.in_transaction:
            _refuse_if_replayed(session)
        return apply_to(session, *args, **kwargs)

    return checked


def _as_read(name: str, get: Callable[[Any], Any], session: Any) -> Any:
    if not seams.agents_run():
        return get(session)
    return read(f"mongo {name}", lambda: get(session), kind=Kind.EXACT)


def adapt(patch: Patch, client: Any, cls: Any) -> None:
    patch.has(client, "_get_bound_session", since="4.17")
    patch.need(cls, "_transaction")
    patch.wrap(cls, "_apply_to", _checking)
    patch.wrap(cls, "start_transaction", _starting)
    states = patch.get(inspect.getmodule(cls), "_TxnState")
    for name, state in (("commit_transaction", states.COMMITTED), ("abort_transaction", states.ABORTED)):
        steps.capture(patch, cls, name, functools.partial(_Ending, name, state))
    for name in ("session_id", "cluster_time", "operation_time"):
        patch.set(cls, name, property(functools.partial(_as_read, name, patch.get(cls, name).fget)))
