"""A run whose log is written on other threads, and which may be a guest on its caller's loop."""

from collections.abc import Callable, Mapping
from typing import Any

import trio

from redrive.engine import recorder, strays
from redrive.engine.calls import Call
from redrive.engine.run import ActiveRun
from redrive.engine.serving.bell import Bell
from redrive.engine.serving.preamble import preamble
from redrive.engine.serving.source import Served
from redrive.engine.sources.source import Admission
from redrive.scheduler.policies.first_come import FirstCome
from redrive.scheduler.runtimes.asyncio_host import AsyncioGuest
from redrive.scheduler.runtimes.guest import Root
from redrive.scheduler.runtimes.trio_host import TrioGuest
from redrive.scheduler.task import Task, here
from redrive.store.background import BackgroundWriter


class ServedRun(ActiveRun):
    source: Served

    def __init__(
        self, entry: Mapping[str, Any], arguments: Any, handles: Mapping[str, Any], options: recorder.Options
    ) -> None:
        known = preamble(options.secrets)
        super().__init__(Served(), FirstCome(), known.secrets.copy(), refuse_writes=options.refuse_writes)
        self._held: Callable[[], None] | None = None
        self._is_released = False
        recorder.prepare(self, entry, handles, options)
        self.sources.go_on_from(self.sources.folder, known.modules)
        start = known.start | recorder.particulars(self, entry, arguments, options)
        self.writer = BackgroundWriter(options.store, options.id, self.journal.fail)
        self.id, self.scheduler.has_company = self.writer.id, True
        self.journal.open(self.writer, start, wait=False)
        self.has_begun()
        self.writer.commit_soon()

    def visit(self, root: Root) -> None:
        """Starts the agent on the calling thread's loop, and comes back at once."""
        host, main = (here.task, here.thread), self.scheduler.main
        here.task, main.is_guest = None, True
        strays.BEGUN_BY.set(self.remains)
        try:
            self.scheduler.begin()
            main.loop = guest = TrioGuest() if trio.lowlevel.in_trio_task() else AsyncioGuest()
            guest.launch(root)
        finally:
            (here.task, here.thread), main.is_away = host, True

    async def on_disk(self) -> None:
        bell, done = Bell(), list[None]()

        def tell() -> None:
            done.append(None)
            bell.ring()

        self.writer.commit_soon(tell)
        await bell.surely_until(lambda: done)

    def secure_write(self, call: Call) -> None:
        """The source waits for the disk, except for a call inside a body, which a replay does not need."""
        if call.inner:
            self.writer.commit_soon()
            self.refuse_if_unlogged(call)

    def log_answer(self, kind: str, task: Task, data: dict[str, Any], *, durable: bool) -> int:
        seq = super().log_answer(kind, task, data, durable=False)
        if durable and "inner" in data:
            self.writer.commit_soon()
        return seq

    def admit(self, busy: bool) -> bool:
        if self._held is None:
            return super().admit(busy)
        if not self._is_released:
            return False
        fire, self._held = self._held, None
        fire()
        return True

    def deliver(self, admission: Admission, busy: bool) -> None:
        """A write's result waits for the disk, and nothing else is admitted meanwhile."""
        if admission.durable and not busy:
            self._held, self._is_released = admission.fire, False
            self.writer.commit_soon(self._release)
            return
        if admission.durable:
            # The log says that it came before the agent's next step.
            self.journal.commit()
        admission.fire()

    def _release(self) -> None:
        self._is_released = True
        self.scheduler.poke()
