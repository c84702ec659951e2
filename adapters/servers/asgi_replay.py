"""Stands in for an ASGI server in a re-drive: it has the lifespan re-driven, and leaves that suspended."""

import _thread
import asyncio
import contextvars
import functools
from collections.abc import Callable
from typing import Any

import trio

from redrive.adapters.servers import asgi, lifespan
from redrive.adapters.servers.asgi import App, Message
from redrive.adapters.servers.whole_server import WholeServer
from redrive.engine.program import served_agent
from redrive.engine.program.hosting import Host, keep_for_ever
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.answers import Answer
from redrive.scheduler.runtimes.asyncio.lane import Lane


def agent_for(host: Host) -> Callable[[], Any]:
    backend, stage = host.entry.backend, host.hosted.stage
    if stage == "server":
        whole = functools.partial(WholeServer(None).serve, host.load)
        return functools.partial(served_agent.on_this_thread, "server", whole, host.run, backend)
    app, scope, loop = host.load(), lifespan.new_scope(), _Trio() if backend == "trio" else _Asyncio()
    if stage == "lifespan":
        return functools.partial(loop.start_up, app, scope, host.run)
    host.follow("lifespan", functools.partial(loop.drive_start_up, app, scope))
    request = asgi.scope_from_log(host.arguments[0], scope["state"])
    serve = functools.partial(asgi.Exchange(None).serve, app, request, lambda error: None)
    return lambda: loop.run(functools.partial(served_agent.first_task, "request", serve, host.run))


class _Asyncio:
    """One loop for the lifespan and the request, since what the first makes is often bound to it."""

    def __init__(self) -> None:
        self._loop: Any = asyncio.SelectorEventLoop()
        self._runner = asyncio.Runner(loop_factory=lambda: self._loop)
        keep_for_ever(self._loop)

    def run(self, main: Callable[[], Any]) -> None:
        self._runner.run(main(), context=contextvars.copy_context())

    def start_up(self, app: App, scope: Message, run: ActiveRun) -> None:
        async def suspend(ending: Answer) -> None:
            lane = self._loop.lane
            keep_for_ever(list(lane.members), list(lane.turns))
            lane.members.clear()
            lane.turns.clear()
            run.finish(ending)
            await self._loop.create_future()

        self.run(functools.partial(lifespan.Lifespan(None, suspend).lifespan, app, scope))

    def drive_start_up(self, app: App, scope: Message, run: ActiveRun) -> Answer:
        ending = run.drive(functools.partial(self.start_up, app, scope, run))
        # Whatever wakes the lifespan's tasks now puts them in a lane that nobody runs.
        self._loop.lane = Lane(self._loop)
        return ending


class _Trio:
    """A loop for each, since trio's cannot be left and entered again. The lifespan's keeps a thread."""

    def __init__(self) -> None:
        self._ended: Any = None

    def run(self, main: Callable[[], Any]) -> None:
        trio.run(main)

    def start_up(self, app: App, scope: Message, run: ActiveRun) -> None:
        async def suspend(ending: Answer) -> None:
            run.finish(ending)
            if self._ended:
                self._ended.release()
                (never := _thread.allocate_lock()).acquire()
                never.acquire()

        self.run(functools.partial(lifespan.Lifespan(None, suspend).lifespan, app, scope))

    def drive_start_up(self, app: App, scope: Message, run: ActiveRun) -> Answer:
        def drive() -> None:
            run.drive(functools.partial(self.start_up, app, scope, run))
            self._ended.release()

        (ended := _thread.allocate_lock()).acquire()
        self._ended = ended
        _thread.start_new_thread(contextvars.copy_context().run, (drive,))
        ended.acquire()
        assert run.ending
        return run.ending
