"""Two ways to run a client's code so that it can pause in the middle, and be resumed by a later call's body.

The code is given `turn`, which pauses it with a value and gives the reply. `resume` takes a reply, and
gives the value of the next pause, or None once the code has ended. All of this is the world's.
"""

import _thread
import contextlib
import contextvars
import queue
import types
from collections.abc import Awaitable, Callable, Generator
from typing import Any

import attrs
import outcome


class _Abandoned(BaseException):
    """Unwinds the client, which then closes its connection."""


class _Pausable:
    _ending: outcome.Outcome[Any] | None = None

    def result(self) -> Any:
        ending, self._ending = self._ending, None
        assert ending
        return ending.unwrap()


class InThread(_Pausable):
    def __init__(self, code: Callable[[Callable[[Any], Any]], Any]) -> None:
        self._pauses: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._replies: queue.SimpleQueue[outcome.Outcome[Any]] = queue.SimpleQueue()
        _thread.start_new_thread(contextvars.copy_context().run, (self._run, code))

    def resume(self, reply: outcome.Outcome[Any]) -> Any:
        self._replies.put(reply)
        return self._pauses.get()

    def abandon(self) -> None:
        self._replies.put(outcome.Error(_Abandoned()))

    def _run(self, code: Callable[[Callable[[Any], Any]], Any]) -> None:
        self._replies.get()
        self._ending = outcome.capture(code, self._turn)
        self._pauses.put(None)

    def _turn(self, value: Any) -> Any:
        self._pauses.put(value)
        try:
            return self._replies.get().unwrap()
        except _Abandoned:
            # It may pause again as it unwinds.
            self.abandon()
            raise


@attrs.frozen
class _Pause:
    value: Any

    def __await__(self) -> Generator["_Pause", Any, Any]:
        return (yield self)


class InCoroutine(_Pausable):
    def __init__(self, code: Callable[[Callable[[Any], Awaitable[Any]]], Any]) -> None:
        self._coroutine = code(_Pause)

    @types.coroutine
    def resume(self, reply: outcome.Outcome[Any]) -> Generator[Any, Any, Any]:
        while True:
            try:
                awaited = reply.send(self._coroutine)
            except StopIteration as stop:
                self._ending = outcome.Value(stop.value)
                return None
            except Exception as error:
                self._ending = outcome.Error(error)
                return None
            if type(awaited) is _Pause:
                return awaited.value
            try:
                reply = outcome.Value((yield awaited))
            except BaseException as error:
                reply = outcome.Error(error)

    async def abandon(self) -> None:
        with contextlib.suppress(_Abandoned):
            while self._ending is None:
                await self.resume(outcome.Error(_Abandoned()))
