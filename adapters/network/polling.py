"""Makes a call of waiting for a captured socket: in `select`, `poll`, `selectors` and trio.

Descriptors have other numbers in a replay, so the log has places in the list of what was waited for.
"""

import functools
import select
import selectors
import socket
import sys
from collections.abc import Callable, Iterable
from typing import Any

import trio

from redrive.adapters import seams
from redrive.adapters.network.connection import Connection, agents_connection, socket_at
from redrive.adapters.proxies import leak
from redrive.adapters.seams import Request
from redrive.scheduler.origins import Origin, origin_of
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.patching.rebinding import for_agent
from redrive.scheduler.task import here
from redrive.store.events import EVERY_CALL

# A descriptor, and a mask of events.
Interest = tuple[int, int]
_SELECTORS = ("SelectSelector", "PollSelector", "EpollSelector", "KqueueSelector")


def descriptor_of(file: Any) -> int:
    return file if isinstance(file, int) else int(file.fileno())


def _connection_at(file: Any) -> Connection | None:
    return agents_connection(socket_at(file)) if here.task else None


def waiting(connection: Connection, direction: str) -> Request:
    """The request to wait until a connection can be read or written."""
    return connection.request(f"wait to {direction}", "read", {"after": connection.receives})


def _ready(
    interests: list[Interest],
    timeout: float | None,
    body: Callable[[], Any],
    found_in: Callable[[Any], Iterable[Interest]],
    result_of: Callable[[list[Interest]], Any],
) -> Any:
    """Runs `body`, as a call if it waits for a captured socket. The last two convert its result and back."""
    connections = {number: _connection_at(number) for number, _ in interests}
    if not (ours := [each for each in connections.values() if each]):
        return body()

    def name(number: int) -> str:
        return f"{each.label} after {each.receives}" if (each := connections[number]) else "other"

    numbers = sorted(connections, key=name)
    places = {number: place for place, number in enumerate(numbers)}
    args = {"for": sorted([name(number), events] for number, events in interests)}
    channel = ours[0].channel if len({each.channel for each in ours}) == 1 else EVERY_CALL
    for each in ours:
        body = each.really(body)
    return seams.ask(
        Request("socket", "socket wait", "read", args, channel=channel),
        body,
        lambda result: [[places[number], events] for number, events in found_in(result) if number in places],
        lambda logged: result_of([(numbers[place], events) for place, events in logged]),
        at_once=timeout == 0,
    )


def _select(original: Any, readers: Any, writers: Any, failing: Any, timeout: float | None = None) -> Any:
    groups = [list(readers), list(writers), list(failing)]
    if not any(_connection_at(each) for group in groups for each in group):
        return original(*groups, timeout)

    def found_in(groups: Any) -> list[Interest]:
        return [(descriptor_of(each), 1 << at) for at, group in enumerate(groups) for each in group]

    def result_of(found: list[Interest]) -> Any:
        files = [{descriptor_of(each): each for each in group} for group in groups]
        return tuple([files[at][number] for number, bit in found if bit == 1 << at] for at in range(3))

    return _ready(found_in(groups), timeout, lambda: original(*groups, timeout), found_in, result_of)


class _Poll:
    """Replaces the object that `select.poll` gives, which does not tell what it watches."""

    def __init__(self, original: Any) -> None:
        self._real = original()
        self._interests: dict[int, int] = {}

    def register(self, fd: Any, eventmask: int = select.POLLIN | select.POLLPRI | select.POLLOUT, /) -> None:
        self._real.register(fd, eventmask)
        self._interests[descriptor_of(fd)] = int(eventmask)

    def modify(self, fd: Any, eventmask: int, /) -> None:
        self._real.modify(fd, eventmask)
        self._interests[descriptor_of(fd)] = int(eventmask)

    def unregister(self, fd: Any, /) -> None:
        self._real.unregister(fd)
        del self._interests[descriptor_of(fd)]

    def poll(self, timeout: float | None = None, /) -> Any:
        return _ready(list(self._interests.items()), timeout, lambda: self._real.poll(timeout), list, list)


def _selecting(method: Any) -> Any:
    def select(selector: Any, timeout: float | None = None) -> Any:
        if here.task is None:
            return method(selector, timeout)
        keys = {key.fd: key for key in (selector.get_map() or {}).values()}
        return _ready(
            [(key.fd, key.events) for key in keys.values()],
            None if timeout is None else max(timeout, 0),
            lambda: method(selector, timeout),
            lambda found: [(key.fd, events) for key, events in found],
            lambda found: [(keys[number], events) for number, events in found],
        )

    return select


def _only_for_selectors(register: Any) -> Any:
    def checked(epoll: Any, fd: Any, *args: Any, **kwargs: Any) -> Any:
        if _connection_at(fd) and origin_of(sys._getframe(1).f_code.co_filename) is not Origin.PLUMBING:
            leak("waiting for a socket with select.epoll", "use the selectors module")
        return register(epoll, fd, *args, **kwargs)

    return checked


def adapt(patch: Patch) -> None:
    for name in _SELECTORS:
        if cls := getattr(selectors, name, None):
            patch.wrap(cls, "select", _selecting)
    if hasattr(select, "epoll"):
        patch.wrap(select.epoll, "register", _only_for_selectors)
    patch.rebind(*for_agent({select.select: _select, select.poll: _Poll}))


def _trio_wait(original: Any, direction: str) -> tuple[Any, Any]:
    @functools.wraps(original)
    async def wait(fd: Any) -> Any:
        # Not from the closure, where `rebind` would replace it too.
        body = functools.partial(vars(wait)["__wrapped__"], fd)
        if not (connection := _connection_at(fd)):
            return await body()
        return await seams.aask(waiting(connection, direction), connection.really(body))

    return original, wait


def _by_name(method: str) -> Any:
    return lambda sock, /, *args, **kwargs: getattr(sock, method)(*args, **kwargs)


def adapt_trio(patch: Patch) -> None:
    """trio's sockets have bound its waits already, and also the methods of `socket.socket`."""
    for cls in trio.socket.SocketType.__subclasses__():
        for cell in (
            cell for each in vars(cls).values() for cell in getattr(each, "__closure__", None) or ()
        ):
            if getattr(cell.cell_contents, "__objclass__", None) is socket.SocketType:
                patch.set(cell, "cell_contents", _by_name(cell.cell_contents.__name__))
    reading, writing = (patch.get(trio.lowlevel, name) for name in ("wait_readable", "wait_writable"))
    patch.rebind(_trio_wait(reading, "read"), _trio_wait(writing, "write"))
