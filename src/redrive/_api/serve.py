"""`redrive.start` and `arecord`: recording inside a server, with many runs at once on its own loop."""

import asyncio
import collections
import contextlib
import contextvars
import functools
import inspect
import threading
from collections.abc import Callable, Generator
from typing import Any, Self, Unpack

import anyio
import attrs
import trio

from redrive import _checking
from redrive._api import record
from redrive._api.record import Keywords, RecordPlan
from redrive.adapters.stdlib import caches, printing
from redrive.engine.logs.history import Run
from redrive.engine.program import served_agent
from redrive.engine.run.answers import Answer
from redrive.engine.run.calls import BODY
from redrive.engine.run.diagnostics import warn
from redrive.engine.serving.mailbox import MAILBOX, Mailbox
from redrive.engine.serving.notifier import Notifier
from redrive.engine.serving.preamble import Process
from redrive.engine.serving.run import ServedRun
from redrive.scheduler import real
from redrive.scheduler.task import acting_as, here
from redrive.store.errors import RedriveError
from redrive.store.log import Log

# asyncio keeps only weak references to its tasks.
_unrecorded_tasks: set[asyncio.Task[None]] = set()
_process = functools.lru_cache(4)(Process)


def start(agent: Callable[..., Any], /, *args: Any, **options: Unpack[Keywords]) -> "Started":
    """Runs `agent(*args)` beside the block that this is entered for, with `async with` or `with`.

    The options are those of `record`, and the agent's own keywords go in a `functools.partial`. `run.id` is
    known at once. What a generator yields comes out of `run.output()`. On replay, using a handle other than
    to pass it on is a divergence that names the line.
    """
    return Started(record.make_plan("start", agent, args, options), "start")


async def arecord(agent: Callable[..., Any], /, *args: Any, **options: Unpack[Keywords]) -> Run:
    """`record`, from a running loop. An async agent runs on that loop, among its other tasks."""
    async with Started(record.make_plan("arecord", agent, args, options), "arecord") as run:
        pass
    return run


class Started(Run):
    """A run that has begun. Leaving its block waits for its end.

    To leave with an exception, or half way through `output`, says that the client has gone.
    """

    def __init__(self, plan: RecordPlan, verb: str) -> None:
        super().__init__(plan.outer.id if plan.outer else "", None)
        self._plan, self._verb = plan, verb
        self._launch: Launch | None = None
        self._output: _Output | None = None

    @property
    def is_recorded(self) -> bool:
        """False beyond `max_runs`, and with recording switched off."""
        return self._begun().run is not None

    @property
    def result(self) -> Any:
        if (ending := self._begun().ending) is None:
            raise RedriveError(f"Run {self.id} has no result yet: it is running.")
        if ending.error is not None:
            raise ending.error
        return ending.value

    def output(self) -> "_Output":
        """What the agent yields, for `async for` or `for`. If the agent fails, so does the loop."""
        self._output = self._output or _Output(self._begun())
        return self._output

    def send(self, name: str, value: Any = None) -> "_OptionalAwait":
        """Gives `value` to `redrive.receive(name)` in the agent, from any task or thread. Never waits."""
        launch = self._begun()
        if launch.ending:
            raise RedriveError(f"Run {self.id} has ended, and cannot be sent {name!r}.")
        launch.last_sent = name
        launch.mailbox.put(name, value)
        return _OptionalAwait()

    async def __aenter__(self) -> Self:
        return self._enter(on_loop=True)

    def __enter__(self) -> Self:
        return self._enter(on_loop=False)

    def _enter(self, *, on_loop: bool) -> Self:
        if self._launch:
            raise RedriveError("A run is entered once: call redrive.start again for another.")
        self._launch = Launch(self._plan, self._verb, on_loop=on_loop)
        if run := self._launch.run:
            self.id = self._ref = run.id
            self._store, self.notes = self._plan.options.store, run.caveats.notes
        return self

    async def __aexit__(self, kind: object, *_: object) -> None:
        launch = self._leaving(kind)
        try:
            await launch.notifier.until(lambda: launch.is_done)
        finally:
            launch.disconnect()
            with anyio.CancelScope(shield=True):
                await launch.notifier.until(lambda: launch.is_done)
                if callback := self._callback():
                    try:
                        is_async = inspect.iscoroutinefunction(callback)
                        done = callback(self) if is_async else await anyio.to_thread.run_sync(callback, self)
                        if inspect.isawaitable(done):
                            await done
                    except Exception as error:
                        record.warn_of_failed_callback(self, error)

    def __exit__(self, kind: object, *_: object) -> None:
        launch = self._leaving(kind)
        try:
            launch.notifier.block_until(lambda: launch.is_done)
        finally:
            launch.disconnect()
        if callback := self._callback():
            record.call_on_finish(self, callback)

    def _leaving(self, kind: object) -> "Launch":
        launch = self._begun()
        answer = launch.last_sent

        def leave_once_heard() -> None:
            # Whoever answers the agent and then leaves wants that answer acted on, but will give no other.
            if answer is None or not launch.mailbox.holds(answer):
                launch.disconnect()

        if kind:
            launch.disconnect()
        elif self._output:
            launch.mailbox.on_wait = leave_once_heard
            leave_once_heard()
        return launch

    def _callback(self) -> Callable[[Run], object] | None:
        run = self._begun().run
        return self._plan.on_finish if run and run.writer.exists else None

    def _begun(self) -> "Launch":
        if self._launch is None:
            raise RedriveError("The run has not begun: write `async with redrive.start(...) as run:`.")
        return self._launch

    def _open(self) -> Log:
        if run := self._begun().run:
            run.writer.commit()
            if not run.writer.exists:
                raise RedriveError(f"This run was not logged: {run.journal.gap}")
        return super()._open()


class _Output:
    """An iterator, synchronous or not, over what the agent yields."""

    def __init__(self, launch: "Launch") -> None:
        self._launch = launch

    def __aiter__(self) -> Self:
        return self

    def __iter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        await self._launch.notifier.until(self._has_news)
        return self._next(StopAsyncIteration)

    def __next__(self) -> Any:
        self._launch.notifier.block_until(self._has_news)
        return self._next(StopIteration)

    def _has_news(self) -> object:
        return self._launch.output or self._launch.ending

    def _next(self, stop: type[Exception]) -> Any:
        self._launch.last_sent = None
        if self._launch.output:
            return self._launch.output.popleft()
        assert self._launch.ending
        raise self._launch.ending.error or stop


class _OptionalAwait:
    """What `send` returns, so that its caller may await it or not."""

    def __await__(self) -> Generator[Any, None, None]:
        yield from ()


class Launch:
    """Starts a served agent, recorded or not, on the caller's loop or on a thread of its own.

    The agent's first task reports its yields and its ending here, and `Started` hands them to the client.
    """

    def __init__(self, plan: RecordPlan, verb: str, *, on_loop: bool) -> None:
        self.notifier, self.mailbox = Notifier(), Mailbox()
        self.output: collections.deque[Any] = collections.deque()
        self.ending: Answer | None = None
        # Whether it has ended, and its log is closed.
        self.is_done = False
        self.run: ServedRun | None = None
        self._plan, self._is_async = plan, served_agent.is_async(plan.function)
        # The name of a message, if sending it is the last thing that the client did.
        self.last_sent: str | None = None
        self._has_left = False
        self._stop: Callable[[], object] | None = None
        self._hooks = contextlib.ExitStack()
        backend = (
            ("trio" if trio.lowlevel.in_trio_task() else "asyncio") if on_loop else plan.entry["backend"]
        )
        is_logged = plan.claim_slot(verb, backend if self._is_async else None)
        # A loop that is some run's own has no room for guests.
        is_owned = is_logged and here.thread is not None and not here.thread.is_guest
        is_inline = on_loop and self._is_async and not is_owned
        if is_logged:
            self._begin_log(backend, is_inline)
        contextvars.copy_context().run(self._start_agent, backend, is_inline)

    def _begin_log(self, backend: str, is_inline: bool) -> None:
        plan = self._plan
        try:
            if plan.options.id is not None:
                plan.options.store.check_free(plan.options.id)
            clock = trio.current_time() - real.monotonic() if is_inline and backend == "trio" else 0.0
            served = {"salt": plan.options.seed, "clock": clock, "async": self._is_async}
            entry = plan.entry | {"backend": backend, "served": served}
            caches.watch()
            _checking.expect_runs()
            _checking.wait_at_exit()
            known = (process := _process(tuple(plan.options.secrets))).preamble()
            known = attrs.evolve(known, secrets=known.secrets.copy())
            self.run = ServedRun(known, entry, plan.arguments, plan.handles, plan.options)
            process.attend(self.run)
            self.run.writer.commit_soon()
        except BaseException:
            record.release_slot(None)
            raise
        self._hooks.enter_context(printing.captured())
        if not entry["importable"]:
            _warn_of_no_name(plan.entry["name"])

    def _start_agent(self, backend: str, is_inline: bool) -> None:
        MAILBOX.set(self.mailbox)
        name, call = self._plan.entry["name"].rpartition(".")[2], self._plan.call
        first = functools.partial(served_agent.first_task, name, call, self)
        if self.run:
            # A run begun by a tool's body is a run of its own.
            BODY.set(None)
        if not is_inline:
            body = functools.partial(
                served_agent.on_this_thread, name, call, self, backend if self._is_async else None
            )
            work = functools.partial(self.run.drive, body) if self.run else body
            threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()
        elif self.run:
            self.run.visit(first)
        elif backend == "trio":
            trio.lowlevel.spawn_system_task(first, name=name, context=contextvars.copy_context())
        else:
            _unrecorded_tasks.add(task := asyncio.create_task(first()))
            task.add_done_callback(_unrecorded_tasks.discard)

    def disconnect(self) -> None:
        if self.ending or self._has_left:
            return
        self._has_left = True
        self.output.clear()
        if self.run:
            self.run.source.disconnect(self.mailbox.close)
        elif self._stop:
            self._stop()
        if not (self.run and self._is_async):
            self.mailbox.close()

    def on_disconnect(self, stop: Callable[[], object]) -> None:
        if self.run:
            self.run.on_disconnect(stop)
            return
        if trio.lowlevel.in_trio_task():
            stop = functools.partial(trio.lowlevel.current_trio_token().run_sync_soon, stop)
        elif loop := asyncio._get_running_loop():
            stop = functools.partial(loop.call_soon_threadsafe, stop)
        self._stop = stop
        if self._has_left:
            stop()

    def yielded(self, item: Any) -> None:
        if self.run:
            self.run.yielded(item)
        if not self._has_left:
            self.output.append(item)
            with acting_as(None if self.run else here.task):
                self.notifier.notify()

    def finish(self, ending: Answer) -> None:
        self.ending = ending
        if self.run is None:
            self.is_done = True
        else:
            with self._hooks:
                self.run.end(ending, self._closed)
        self.notifier.notify()

    def _closed(self) -> None:
        run, entry = self.run, self._plan.entry
        route = f"{entry['module']}.{entry['name']}"
        if (
            run
            and run.writer.exists
            and not run.journal.gap
            and entry["importable"]
            and _checking.is_due(route)
        ):
            _checking.submit(self._plan.options.store, run.id, route)
        record.release_slot(self.run)
        self.is_done = True
        self.notifier.notify()


@functools.cache
def _warn_of_no_name(agent: str) -> None:
    warn(
        f"the agent {agent} cannot be imported by name, so `redrive replay` cannot run its recordings; "
        "make it, or the object that it is a method of, at the top of a module"
    )
