"""Messages from outside a run, such as a person's approval."""

import asyncio
import collections
import contextvars
from collections.abc import Callable
from typing import Any

import trio

from redrive.engine.run.calls import begin
from redrive.engine.serving.notifier import Notifier
from redrive.store.errors import Disconnected, RedriveError

MAILBOX: contextvars.ContextVar["Mailbox"] = contextvars.ContextVar("redrive.mailbox")


class Mailbox:
    """The messages for one run. Each is received once, in the order sent, however early it came."""

    def __init__(self) -> None:
        self._messages: dict[str, collections.deque[Any]] = collections.defaultdict(collections.deque)
        self._notifier = Notifier()
        self._is_closed = False
        # Told when the agent asks for a message that has not come.
        self.on_wait: Callable[[], None] = lambda: None

    def put(self, name: str, value: Any) -> None:
        self._messages[name].append(value)
        self._notifier.notify()

    def holds(self, name: str) -> bool:
        return bool(self._messages.get(name))

    def close(self) -> None:
        self._is_closed = True
        self._notifier.notify()

    def take(self, name: str) -> Any:
        self._ask(name)
        self._notifier.block_until(lambda: self._messages[name] or self._is_closed)
        return self._pop(name)

    async def atake(self, name: str) -> Any:
        self._ask(name)
        await self._notifier.until(lambda: self._messages[name] or self._is_closed)
        return self._pop(name)

    def _ask(self, name: str) -> None:
        if not self.holds(name):
            self.on_wait()

    def _pop(self, name: str) -> Any:
        if not self._messages[name]:
            raise Disconnected(f"The client left, so no {name!r} will come.")
        return self._messages[name].popleft()


def receive(name: str, /) -> Any:
    """Waits for `run.send(name, value)`, and gives the value. In async code, await it."""
    if trio.lowlevel.in_trio_task() or asyncio._get_running_loop():
        return _areceive(name)
    call = begin("input", "receive", "read", lambda: {"name": name})
    return call.ask(lambda: _mailbox().take(name)) if call else _mailbox().take(name)


async def _areceive(name: str) -> Any:
    call = begin("input", "receive", "read", lambda: {"name": name})
    return await (call.aask(lambda: _mailbox().atake(name)) if call else _mailbox().atake(name))


def _mailbox() -> Mailbox:
    if (mailbox := MAILBOX.get(None)) is None:
        raise RedriveError(
            "Nobody can send to this code: redrive.receive is for an agent begun by redrive.start, "
            "in its tasks or in a thread that has its context."
        )
    return mailbox
