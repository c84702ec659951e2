"""Recording inside a server: many runs at once, on the server's own loop."""

import inspect
from collections.abc import Callable, Generator
from typing import Any, Self, Unpack

import anyio

from redrive import _recording
from redrive._launching import Launch
from redrive._recording import Keywords, Plan
from redrive.engine.history import Run
from redrive.store.errors import RedriveError
from redrive.store.log import Log


def start(agent: Callable[..., Any], /, *args: Any, **options: Unpack[Keywords]) -> "Started":
    """Runs `agent(*args)` beside the block that this is entered for, with `async with` or `with`.

    The options are those of `record`. What a generator yields comes out of `run.output()`.
    """
    return Started(_recording.plan("start", agent, args, options), "start")


async def arecord(agent: Callable[..., Any], /, *args: Any, **options: Unpack[Keywords]) -> Run:
    """`record`, from a running loop. An async agent runs on that loop, among its other tasks."""
    async with Started(_recording.plan("arecord", agent, args, options), "arecord") as run:
        pass
    return run


class Started(Run):
    """A run that has begun. Leaving its block waits for its end.

    To leave with an exception, or half way through `output`, says that the client has gone.
    """

    def __init__(self, plan: Plan, verb: str) -> None:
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

    def send(self, name: str, value: Any = None) -> "_Done":
        """Gives `value` to `redrive.receive(name)` in the agent, from any task or thread. Never waits."""
        launch = self._begun()
        if launch.ending:
            raise RedriveError(f"Run {self.id} has ended, and cannot be sent {name!r}.")
        launch.last_sent = name
        launch.mailbox.put(name, value)
        return _Done()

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
            self._store, self.notes = self._plan.options.store, run.notes
        return self

    async def __aexit__(self, kind: object, *_: object) -> None:
        launch = self._leaving(kind)
        try:
            await launch.bell.until(lambda: launch.is_done)
        finally:
            launch.disconnect()
            with anyio.CancelScope(shield=True):
                await launch.bell.until(lambda: launch.is_done)
                if callback := self._callback():
                    try:
                        is_async = inspect.iscoroutinefunction(callback)
                        done = callback(self) if is_async else await anyio.to_thread.run_sync(callback, self)
                        if inspect.isawaitable(done):
                            await done
                    except Exception as error:
                        _recording.warn_of_failed_callback(self, error)

    def __exit__(self, kind: object, *_: object) -> None:
        launch = self._leaving(kind)
        try:
            launch.bell.block_until(lambda: launch.is_done)
        finally:
            launch.disconnect()
        if callback := self._callback():
            _recording.finish(self, callback)

    def _leaving(self, kind: object) -> Launch:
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

    def _begun(self) -> Launch:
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
    def __init__(self, launch: Launch) -> None:
        self._launch = launch

    def __aiter__(self) -> Self:
        return self

    def __iter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        await self._launch.bell.until(self._has_news)
        return self._next(StopAsyncIteration)

    def __next__(self) -> Any:
        self._launch.bell.block_until(self._has_news)
        return self._next(StopIteration)

    def _has_news(self) -> object:
        return self._launch.output or self._launch.ending

    def _next(self, stop: type[Exception]) -> Any:
        self._launch.last_sent = None
        if self._launch.output:
            return self._launch.output.popleft()
        assert self._launch.ending
        raise self._launch.ending.error or stop


class _Done:
    """May be awaited, or not."""

    def __await__(self) -> Generator[Any, None, None]:
        yield from ()
