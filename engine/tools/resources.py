"""`redrive.resource`: an object that only tools use, such as a pool of connections, opened on first use."""

import _thread
import asyncio
import inspect
from collections.abc import Callable, Generator
from typing import Any, Generic, TypeVar

import trio

from redrive.engine.guard.notices import TOOL_FIX
from redrive.engine.run import isolation
from redrive.engine.run.calls import aside, current_run
from redrive.scheduler.task import acting_as, here
from redrive.store.errors import RedriveError

T = TypeVar("T")
_CLOSING = ("close", "aclose")


class Resource(Generic[T]):
    """A lazy proxy for what a factory makes. Calling it, or awaiting it, gives the object itself."""

    def __init__(self, factory: Callable[[], T]) -> None:
        self._factory = factory
        self._made: list[Any] = []
        self._is_ready = False
        self._making = _thread.RLock()
        self._awaiting: Any = None

    def __call__(self) -> T:
        self._check()
        with self._making, acting_as(None):
            if not self._made:
                self._made.append(self._factory())
                self._is_ready = not inspect.isawaitable(self._made[0])
        made: T = self._made[0]
        return made

    def __await__(self) -> Generator[Any, None, Any]:
        return self._opened().__await__()

    async def _opened(self) -> Any:
        self._check()
        self._awaiting = self._awaiting or (trio.Lock() if trio.lowlevel.in_trio_task() else asyncio.Lock())
        async with self._awaiting:
            made: Any = self()
            if not self._is_ready:
                try:
                    self._made, self._is_ready = [await made], True
                except BaseException:
                    self._made = []
                    raise
        return self._made[0]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in _CLOSING:
            return lambda *args, **kwargs: self._close(name, args, kwargs)
        made = self()
        if not self._is_ready:
            raise RedriveError(f"This resource opens asynchronously: write (await resource).{name}")
        return getattr(made, name)

    def _close(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> "_Closing":
        """Closes the object if it was opened. The agent may call this, and a replay has nothing to close."""
        made, self._made, self._awaiting = self._made if self._is_ready else [], [], None
        with acting_as(None):
            return _Closing(getattr(made[0], name)(*args, **kwargs) if made else None)

    def _check(self) -> None:
        if run := here.task and current_run():
            run.leak("using a resource outside a tool", TOOL_FIX)
        elif not self._made:
            isolation.refuse_if_sealed("opening a resource")


class _Closing:
    """The result of `close`. It may be awaited or not, since a replay cannot know which kind that was."""

    def __init__(self, rest: Any) -> None:
        self._rest = rest

    def __await__(self) -> Generator[Any, None, None]:
        if inspect.isawaitable(rest := self._rest):
            yield from aside(lambda: rest).__await__()


def resource(factory: Callable[[], T]) -> Resource[T]:
    """Holds what `factory` gives. It is opened when a tool first uses it, and so never on replay."""
    if not callable(factory):
        raise TypeError("redrive.resource takes a function that opens it, as in resource(lambda: Pool(url))")
    return Resource(factory)
