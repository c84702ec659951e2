"""Waiting for something that another thread, loop or run will do."""

import asyncio
import contextlib
import threading
from collections.abc import Awaitable, Callable

import trio

Condition = Callable[[], object]


class Notifier:
    """A condition variable for threads, trio and asyncio alike. Whoever changes something calls `notify`."""

    def __init__(self) -> None:
        self._sleepers: dict[Callable[[], None], None] = {}

    def notify(self) -> None:
        for wake in list(self._sleepers):
            # Its loop may have closed.
            with contextlib.suppress(RuntimeError):
                wake()

    def block_until(self, holds: Condition) -> None:
        while not holds():
            event = threading.Event()
            self._sleepers[event.set] = None
            try:
                if not holds():
                    event.wait()
            finally:
                del self._sleepers[event.set]

    async def until(self, holds: Condition) -> None:
        while not holds():
            wake, wait = _on_trio() if trio.lowlevel.in_trio_task() else _on_asyncio()
            self._sleepers[wake] = None
            try:
                if not holds():
                    await wait()
            finally:
                del self._sleepers[wake]

    async def surely_until(self, holds: Condition) -> None:
        """Like `until`, but a cancellation lands at the caller's next wait instead."""
        if trio.lowlevel.in_trio_task():
            with trio.CancelScope(shield=True):
                return await self.until(holds)
        task, cancelled = asyncio.current_task(), None
        while not holds():
            try:
                await self.until(holds)
            except asyncio.CancelledError as error:
                cancelled = error
        if task and cancelled and task.cancel(*cancelled.args[:1]):
            # Since 3.13, the last `uncancel` also withdraws what is pending.
            is_counted_twice = task.cancelling() > 1
            if is_counted_twice:
                task.uncancel()


def _on_trio() -> tuple[Callable[[], None], Callable[[], Awaitable[object]]]:
    event, token, thread = trio.Event(), trio.lowlevel.current_trio_token(), threading.get_ident()
    return (
        lambda: event.set() if threading.get_ident() == thread else token.run_sync_soon(event.set),
        event.wait,
    )


def _on_asyncio() -> tuple[Callable[[], None], Callable[[], Awaitable[object]]]:
    loop = asyncio.get_running_loop()
    future = loop.create_future()

    def wake() -> None:
        if asyncio._get_running_loop() is not loop:
            loop.call_soon_threadsafe(wake)
        elif not future.done():
            future.set_result(None)

    return wake, lambda: future
