"""What the agent holds in place of a pooled connection. In a replay there is nothing behind it."""

import collections
import contextlib
import contextvars
import json
import types
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from sqlalchemy.pool import PoolProxiedConnection, reset_commit

from redrive.adapters.databases import sql
from redrive.adapters.databases.sqlalchemy import dialects
from redrive.adapters.databases.sqlalchemy.asking import Body, ask, noting, quietly, request
from redrive.adapters.databases.sqlalchemy.cursor import Cursor
from redrive.adapters.proxies import caller_module, leak
from redrive.adapters.seams import agents_run
from redrive.engine.run import isolation
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.calls import Effect
from redrive.scheduler.task import acting_as, here
from redrive.store.codec.sizes import plain_size

# Set while a replay begins or ends a transaction as a tool once did, which is to reach no database.
is_following = contextvars.ContextVar("redrive.sqlalchemy.is_following", default=False)
TRANSACTION_LOST = "a transaction was open, and the database has since rolled it back"
_passwords: weakref.WeakKeyDictionary[ActiveRun, set[str]] = weakref.WeakKeyDictionary()
_FIX = "use SQLAlchemy's own methods, or move it into a function marked @redrive.tool"


@contextlib.contextmanager
def following() -> Iterator[None]:
    token = is_following.set(True)
    try:
        yield
    finally:
        is_following.reset(token)


class Checkout(PoolProxiedConnection):
    """One use of a pooled connection, from its checkout to its return.

    For the agent its methods are calls. For a tool, or once the run is over, they go straight through.
    """

    __slots__ = (
        *("__dict__", "__weakref__", "_begins", "_check_out", "_has_state", "_info", "_is_open", "_is_reset"),
        *("_is_resumed", "_is_used", "_is_valid", "_may_have_ended", "_real", "_run", "engine"),
    )

    def __init__(self, engine: Any, check_out: Callable[[], Any] | None, real: Any = None) -> None:
        self.engine, self._check_out = engine, check_out
        self._real: Any = real
        self._run: ActiveRun | None = None
        self._info: dict[Any, Any] = {}
        self._begins: dialects.Begins = "unknown"
        self._is_valid = True
        # Whether the agent has sent a statement since the last commit or rollback, whether a transaction may
        # be open, whether a statement may have ended one behind the driver's back, and whether the last thing
        # done was a rollback.
        self._is_used = self._is_open = self._may_have_ended = self._is_reset = False
        # Whether another connection would differ from it, by a setting, a lock or a temporary table.
        self._has_state = False
        self._is_resumed = False

    def __del__(self, here: Any = here) -> None:
        """The pool's finalizer is the world's work. `here` may be gone from the module at exit."""
        if here.task:
            with acting_as(None):
                self._real = None

    # Its start

    def join(self, run: ActiveRun) -> None:
        """Makes the call that opens it for this run.

        A tool or an earlier run may have checked it out already. A replay has neither, and checks out at this
        point, so the call is the same.
        """
        if self._run is run:
            return
        dialect, is_held = self.engine.dialect, self._check_out is None or self._run is not None

        def body() -> dict[str, Any]:
            if not is_held:
                if password := self.engine.url.password:
                    _learn_password(run, str(password))
                self._real = self._check_out and self._check_out()
            real = self.real()
            answer = {
                "begins": dialects.begins(dialect, real),
                # Every time, since in another order any checkout may be the first.
                "dialect": dialects.learned(dialect),
                "info": {key: each for key, each in real.info.items() if plain_size({key: each})},
                "held": is_held,
            }
            return {name: each for name, each in answer.items() if each}

        answer = ask(dialect, request("connect", args={"to": dialect.dialect_description}), body)
        dialects.teach(dialect, answer["dialect"])
        self._run, self._begins, self._info = run, answer["begins"], answer.get("info", {})
        self._is_used = self._is_reset = False
        self._is_open = self._has_state = answer.get("held", False)
        if self._real is None or is_held:
            run.before_going_live(self._resume)

    def _resume(self) -> None:
        if self._is_open:
            raise isolation.Refused(TRANSACTION_LOST)
        self._is_resumed = True

    def real(self) -> Any:
        """The pooled connection, for the world. A resumed run gets a new one, if any would do."""
        if self._real is None:
            if not (self._is_resumed and self._check_out and self._is_valid) or self._has_state:
                isolation.refuse("a database connection")
            self._real = self._check_out()
        return self._real

    # Statements

    def cursor(self, *args: Any, **kwargs: Any) -> Any:
        if not (run := agents_run()):
            return self.real().cursor(*args, **kwargs)
        self.join(run)
        # Only a cursor that leaves its rows on the server needs an argument.
        return Cursor(self, lambda: self.real().cursor(*args, **kwargs), is_streamed=bool(args or kwargs))

    def is_safe(self, statement: sql.Statement) -> bool:
        """Whether a statement is known to change nothing, so that it need not wait for the log."""
        if not (statement.is_plain and statement.effect == "read") or self._may_have_ended:
            return False
        if self._real is None:
            return self._begins in ("all", "writes")
        # A tool or a listener may have turned autocommit on.
        with acting_as(None):
            return dialects.contains_reads(self.engine.dialect, self._real)

    def sending(self, statement: sql.Statement) -> None:
        self._is_used, self._is_reset = True, False
        self._may_have_ended |= not (statement.is_plain or statement.effect == "read")
        if self._begins == "writes":
            self._is_open |= statement.effect == "write"
        else:
            self._is_open |= self._begins != "none" or statement.word in ("begin", "start", "savepoint")

    def sent(self, statement: sql.Statement) -> None:
        """Only now, since a resume may retry a statement that has no answer."""
        self._has_state |= not statement.is_plain

    def call(self, name: str, args: Any, body: Callable[[Any], Any], *, is_setting: bool) -> Any:
        """Makes a call of a dialect's method, whose `body` is passed the driver's connection."""
        run = agents_run()
        assert run
        self.join(run)
        dialect = self.engine.dialect

        def perform() -> Any:
            return [body(self.real().dbapi_connection), dialects.begins(dialect, self._real)]

        value, self._begins = ask(dialect, request(name, args=args), perform)
        self._has_state |= is_setting
        self._is_reset = False
        return value

    # Its transaction's end, and its own

    def commit(self) -> None:
        if run := agents_run():
            self.join(run)
        self._end("commit", "write", lambda real: real.commit())

    def rollback(self) -> None:
        # A replay does not know of a transaction that only a tool has used, so its end is no call.
        is_call = self._is_used
        self._end("rollback", "read", lambda real: real.rollback(), is_call=is_call)
        self._is_reset |= is_call and here.task is not None

    def close(self) -> None:
        self._give_back(lambda real: real.close(), may_commit=True)

    def _close_special(self, transaction_reset: bool = False) -> None:
        self._give_back(lambda real: real._close_special(transaction_reset), may_commit=not transaction_reset)

    def _give_back(self, close: Callable[[Any], None], *, may_commit: bool) -> None:
        if not self._is_valid:
            return
        self._is_valid = False
        commits = may_commit and self.engine.pool._reset_on_return is reset_commit
        # After a rollback, a pool that blocks has nothing to wait for.
        is_call = commits or self.engine.dialect.is_async or not self._is_reset
        self._end("close", "write" if commits else "read", close, is_call=is_call)

    def invalidate(self, e: BaseException | None = None, soft: bool = False) -> None:
        if soft:
            self._perform("invalidate", "read", lambda: self._real and self._real.invalidate(e, True))
        else:
            self._is_valid = False
            self._end("invalidate", "read", lambda real: real.invalidate(e))

    def _end(self, name: str, effect: Effect, end: Callable[[Any], None], *, is_call: bool = True) -> None:
        """Does something that ends any transaction. If a resume has lost that, only a commit is missed."""
        is_lost = self._is_open and effect == "write"

        def body() -> None:
            if self._real is not None:
                end(self._real)
            elif is_lost:
                raise isolation.Refused(TRANSACTION_LOST)

        self._perform(name, effect, body, self._ending, is_call=is_call)

    def _ending(self) -> None:
        """Before the answer, so that a run killed during a commit can go on if the user says it was made."""
        self._is_open = self._is_used = self._may_have_ended = False

    def _perform(
        self,
        name: str,
        effect: Effect,
        body: Body,
        note: Callable[[], None] = lambda: None,
        *,
        is_call: bool = True,
    ) -> None:
        run = agents_run()
        if run and is_call and run is self._run:
            ask(self.engine.dialect, noting(request(name, effect), note), body)
            return
        note()
        if run:
            quietly(self.engine.dialect, run, body)
        elif not is_following.get():
            body()

    def detach(self) -> None:
        self._perform("detach", "read", lambda: self.real().detach())
        vars(self)["_is_detached"] = True

    # What SQLAlchemy and its users read

    @property
    def is_valid(self) -> bool:
        return self._is_valid

    @property
    def is_detached(self) -> bool:
        return "_is_detached" in vars(self)

    @property
    def info(self) -> Any:
        return self._info if self._real is None else self._real.info

    @property
    def record_info(self) -> Any:
        return self._unlogged("record_info")

    @property
    def dbapi_connection(self) -> Any:  # type: ignore[override]
        """SQLAlchemy only hands it to the dialect, whose methods know what to do with a `Checkout`."""
        if here.task and caller_module().startswith("sqlalchemy."):
            return self
        return self._unlogged("dbapi_connection")

    @property
    def driver_connection(self) -> Any:  # type: ignore[override]
        return self._unlogged("driver_connection")

    @property
    def notices(self) -> Any:
        """psycopg2's dialect sends these to its logger after each statement."""
        if caller_module().startswith("sqlalchemy."):
            return self._real and self._real.notices
        return self._unlogged("notices")

    @property
    def _connection_record(self) -> Any:
        """Where SQLAlchemy leaves what is to undo a setting when the connection goes back."""
        if self._real is None:
            return types.SimpleNamespace(finalize_callback=collections.deque())
        return self._real._connection_record

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name in Checkout.__slots__:
            raise AttributeError(name)
        return self._unlogged(name)

    def _unlogged(self, name: str) -> Any:
        leak(f"using .{name} of a connection from SQLAlchemy's pool", _FIX)
        return getattr(self.real(), name)


def _learn_password(run: ActiveRun, password: str) -> None:
    """An error or a traceback may quote it, however the program came by it."""
    known = _passwords.setdefault(run, set())
    if password not in known:
        known.add(password)
        run.secrets.learn(json.dumps({"password": password}))
