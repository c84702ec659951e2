"""Sets a served agent going, recorded or not, on its caller's loop or on a thread of its own."""

import asyncio
import collections
import contextlib
import contextvars
import functools
import threading
from collections.abc import Callable
from typing import Any

import trio

from redrive import _recording
from redrive._recording import Plan
from redrive.adapters.stdlib import printing
from redrive.engine.answers import Answer
from redrive.engine.calls import BODY
from redrive.engine.diagnostics import warn
from redrive.engine.serving import root
from redrive.engine.serving.bell import Bell
from redrive.engine.serving.mailbox import MAILBOX, Mailbox
from redrive.engine.serving.run import ServedRun
from redrive.scheduler import real
from redrive.scheduler.task import acting_as, here

# asyncio keeps only weak references to its tasks.
_unrecorded_tasks: set[asyncio.Task[None]] = set()


@functools.cache
def _warn_of_no_name(agent: str) -> None:
    warn(
        f"the agent {agent} cannot be imported by name, so `redrive replay` cannot run its recordings; "
        "make it, or the object that it is a method of, at the top of a module"
    )


class Launch:
    """Is the audience of the agent's first task, and passes what it hears on to the client."""

    def __init__(self, plan: Plan, verb: str, *, on_loop: bool) -> None:
        self.bell, self.mailbox = Bell(), Mailbox()
        self.output: collections.deque[Any] = collections.deque()
        self.ending: Answer | None = None
        # Whether it has ended, and its log is closed.
        self.is_done = False
        self.run: ServedRun | None = None
        self._plan, self._is_async = plan, root.is_async(plan.function)
        # The name of a message, if sending it is the last thing that the client did.
        self.last_sent: str | None = None
        self._has_left = False
        self._stop: Callable[[], object] | None = None
        self._hooks = contextlib.ExitStack()
        backend = (
            ("trio" if trio.lowlevel.in_trio_task() else "asyncio") if on_loop else plan.entry["backend"]
        )
        is_logged = _recording.enter(plan, verb, backend if self._is_async else None)
        # A loop that is some run's own has no room for guests.
        is_owned = is_logged and here.thread is not None and not here.thread.is_guest
        is_inline = on_loop and self._is_async and not is_owned
        if is_logged:
            self._begin_log(backend, is_inline)
        contextvars.copy_context().run(self._go, backend, is_inline)

    def _begin_log(self, backend: str, is_inline: bool) -> None:
        plan = self._plan
        try:
            if plan.options.id is not None:
                plan.options.store.check_free(plan.options.id)
            clock = trio.current_time() - real.monotonic() if is_inline and backend == "trio" else 0.0
            served = {"salt": plan.options.seed, "clock": clock, "async": self._is_async}
            entry = plan.entry | {"backend": backend, "served": served}
            self.run = ServedRun(entry, plan.arguments, plan.handles, plan.options)
        except BaseException:
            _recording.leave(None)
            raise
        self._hooks.enter_context(printing.captured())
        if not entry["importable"]:
            _warn_of_no_name(plan.entry["name"])

    def _go(self, backend: str, is_inline: bool) -> None:
        MAILBOX.set(self.mailbox)
        name, call = self._plan.entry["name"].rpartition(".")[2], self._plan.call
        first = functools.partial(root.first_task, name, call, self)
        if self.run:
            # A run begun by a tool's body is a run of its own.
            BODY.set(None)
        if not is_inline:
            body = functools.partial(
                root.on_this_thread, name, call, self, backend if self._is_async else None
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
                self.bell.ring()

    def finish(self, ending: Answer) -> None:
        self.ending = ending
        if self.run is None:
            self.is_done = True
        else:
            with self._hooks:
                try:
                    self.run.finish(ending)
                except Exception as error:
                    # Nothing is left to raise it to, and the client must not wait for ever.
                    self.run.journal.fail(f"its end cannot be logged: {error!r}")
                    self.run.scheduler.end()
            self.run.writer.commit_soon(self._closed)
        self.bell.ring()

    def _closed(self) -> None:
        _recording.leave(self.run)
        self.is_done = True
        self.bell.ring()
