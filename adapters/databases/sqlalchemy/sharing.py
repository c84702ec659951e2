"""Follows what a tool does to a session or a connection that the agent uses too.

A replay runs no tool. But if one commits the agent's session, the agent's rows expire and its connection goes
back to the pool, and what it sends next depends on that. So the tool's result says so, and a replay does the
same with no database behind it.
"""

import contextlib
import weakref
from typing import Any

import attrs

from redrive.adapters.databases.sqlalchemy.checkout import TRANSACTION_LOST, following
from redrive.adapters.seams import connection_name
from redrive.engine.run import isolation
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.calls import current_body, current_run
from redrive.engine.run.reads import read
from redrive.scheduler.task import acting_as, here
from redrive.store.events import MarkType

LIBRARY = "sqlalchemy"
ENDINGS = ("commit", "rollback", "close")


@attrs.define
class _Shared:
    """What one run knows of its sessions and connections."""

    # Those that the agent has sent a statement through.
    by_name: weakref.WeakValueDictionary[str, Any] = attrs.Factory(weakref.WeakValueDictionary)
    names: weakref.WeakKeyDictionary[Any, str] = attrs.Factory(weakref.WeakKeyDictionary)
    # The transactions that tools have written in and left open, and how many the log last said still are.
    written: weakref.WeakSet[Any] = attrs.Factory(weakref.WeakSet)
    left_open: int = 0
    # For each session, who has added or deleted rows that it has yet to flush: tools, and None for the agent.
    unflushed: weakref.WeakKeyDictionary[Any, set[str | None]] = attrs.Factory(weakref.WeakKeyDictionary)


_runs: weakref.WeakKeyDictionary[ActiveRun, _Shared] = weakref.WeakKeyDictionary()


def _of(run: ActiveRun) -> _Shared:
    return _runs.get(run) or _runs.setdefault(run, _Shared())


def name(run: ActiveRun, owner: Any) -> None:
    """Names a session or a connection, when the agent first uses it."""
    shared = _of(run)
    if owner not in shared.names:
        kind = type(owner).__name__
        shared.names[owner] = given = f"{kind} {connection_name(kind)}"
        shared.by_name[given] = owner


@attrs.define
class _Trace:
    """What one call of a tool has done."""

    shared: _Shared
    ended: list[list[str]] = attrs.Factory(list)
    written: weakref.WeakSet[Any] = attrs.Factory(weakref.WeakSet)

    def __call__(self) -> dict[str, Any] | None:
        shared = self.shared
        shared.written.update(each for each in list(self.written) if each.is_active)
        before, shared.left_open = shared.left_open, _count_open(shared)
        return (
            {"ended": self.ended, "open": shared.left_open}
            if self.ended or shared.left_open != before
            else None
        )


def _count_open(shared: _Shared) -> int:
    return sum(transaction.is_active for transaction in list(shared.written))


def _trace() -> _Trace | None:
    call = (body := current_body()) and body.outermost
    if not call or call.type == "query":
        return None
    call.traces = call.traces or {}
    trace: Any = call.traces.setdefault(LIBRARY, _Trace(_of(call.run)))
    return trace  # type: ignore[no-any-return]


def note_write(connection: Any) -> None:
    """Called as the world, before a statement that may change something."""
    if (transaction := connection.get_transaction()) and (trace := _trace()):
        trace.written.add(transaction)


def ending(verb: str, method: Any) -> Any:
    """Wraps `commit`, `rollback` or `close`."""

    def noted(owner: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not (run := current_run()) or not (shared := _runs.get(run)):
            return method(owner, *args, **kwargs)
        # First, so that a session's comes before those of its connections.
        known = None if here.task else shared.names.get(owner)
        if (known or shared.left_open) and (trace := _trace()) and known:
            trace.ended.append([known, verb])
        result = method(owner, *args, **kwargs)
        if shared.unflushed:
            shared.unflushed.pop(owner, None)
        if shared.left_open and here.task:
            count = read("sql left open", lambda: _count_open(shared), lambda made_up: shared.left_open)
            _note_open(run, count)
        return result

    return noted


def _tool() -> str | None:
    return body.outermost.name if (body := current_body()) else None


def changing_rows(method: Any) -> Any:
    """Wraps a session's `add` or `delete`."""

    def noted(session: Any, /, *args: Any, **kwargs: Any) -> Any:
        if run := current_run():
            _of(run).unflushed.setdefault(session, set()).add(_tool())
        return method(session, *args, **kwargs)

    return noted


def flushing(flush: Any) -> Any:
    """Warns if the agent flushes a tool's rows, or a tool the agent's. A replay has only one half of that."""

    def flushed(session: Any, /, *args: Any, **kwargs: Any) -> Any:
        if (run := current_run()) and (changers := _of(run).unflushed.pop(session, None)):
            tools = sorted(filter(None, everyone := {*changers, _tool()}))
            if tools and None in everyone:
                text = f"the tool {tools[0]} and the agent flush each other's rows, which a replay cannot"
                task = here.task or run.scheduler.main.task
                with acting_as(None):
                    run.warn_of(task, MarkType.MEMORY, f"{text}; flush them first, or use --open {tools[0]}")
        return flush(session, *args, **kwargs)

    return flushed


def follow(run: ActiveRun, trace: dict[str, Any]) -> None:
    shared = _of(run)
    for known, verb in trace["ended"]:
        if verb in ENDINGS and (owner := shared.by_name.get(known)) is not None:
            # If it fails, what the agent does next is not what it did, and the replay says so.
            with following(), contextlib.suppress(Exception):
                getattr(owner, verb)()
    _note_open(run, trace["open"])


def _note_open(run: ActiveRun, count: int) -> None:
    """A resume has none of a tool's transactions, and must not commit only the rest of one."""
    shared = _of(run)

    def refuse() -> None:
        if shared.left_open:
            raise isolation.Refused(TRANSACTION_LOST)

    if count and not shared.left_open:
        run.before_going_live(refuse)
    shared.left_open = count
