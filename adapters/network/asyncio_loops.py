"""Makes a call of an asyncio loop's wait for a captured socket.

The loop's own transports, servers and TLS then run as the agent, on top of `sockets.py` and `tls.py`. A
host's uvloop has native ones, so a run on it borrows asyncio's.
"""

import _thread
import asyncio
import contextvars
import functools
import selectors
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from redrive.adapters.network.connection import Connection, agents_connection, socket_at
from redrive.adapters.network.polling import descriptor_of, waiting
from redrive.engine.run.calls import Call
from redrive.scheduler.hashing import hash_stably
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.runtimes.asyncio.host import Hosting
from redrive.scheduler.task import acting_as, ambient, here

_Base = Any if TYPE_CHECKING else asyncio.SelectorEventLoop
_NETWORKING = """
    create_connection create_server create_unix_connection create_unix_server create_datagram_endpoint
    connect_accepted_socket start_tls getaddrinfo getnameinfo
    add_reader remove_reader add_writer remove_writer sock_accept sock_connect
    sock_recv sock_recv_into sock_recvfrom sock_recvfrom_into sock_sendall sock_sendto
"""
_SCHEDULING = """
    call_soon call_soon_threadsafe call_later call_at time create_future create_task run_in_executor
    is_closed is_running get_debug call_exception_handler
"""


class _Watch:
    """The agent's callback for one descriptor and direction, with the call that waits on its behalf.

    It is that call's waiter, since no task waits. `add` and `remove` are the loop's own methods.
    """

    def __init__(self, loop: Any, connection: Connection, direction: str, add: Any, remove: Any) -> None:
        self._loop, self._connection, self._direction = loop, connection, direction
        self._add, self._remove = add, remove
        self.handle: Any = None
        self._cancelled: BaseException | None = None
        self._call: Call | None = None
        # Gives the call its answer. Only a live run has it.
        self._answer: Callable[[], None] | None = None

    def wait(self) -> None:
        if self._call or self._cancelled:
            return
        if here.task is None or not self._connection.is_in_a_run():
            # The run has ended, and has left its connection open.
            with acting_as(None):
                self._add(self.handle._run)
            return
        call = self._call = waiting(self._connection, self._direction).begin()
        answer = call.ask_later(self._connection.really(self._outcome), self)
        if answer and self._connection.is_stand_in:
            # A resumed run. The refusal waits for the log's end, which the loop has yet to reach.
            _thread.start_new_thread(answer, ())
        elif answer:
            self._answer = answer
            with acting_as(None):
                self._add(self._stop_waiting)

    def _outcome(self) -> None:
        if self._cancelled:
            raise self._cancelled

    def _stop_waiting(self) -> None:
        answer, self._answer = self._answer, None
        with acting_as(None):
            self._remove()
            if answer:
                answer()

    def cancel(self) -> None:
        self.handle.cancel()
        self._cancelled = asyncio.CancelledError()
        self._stop_waiting()

    def fire(self, error: BaseException | None) -> None:
        call, loop = self._call, self._loop
        assert call
        if self._cancelled or loop.is_closed():
            return
        if call.run.scheduler.over:
            loop.call_soon_threadsafe(self._run_callback)
        else:
            loop.lane_of(call.task).call_admitted(call.task, self._run_callback, contextvars.Context())

    def cancellation(self) -> BaseException | None:
        return self._cancelled

    def _run_callback(self) -> None:
        call, self._call = self._call, None
        assert call
        if not self._cancelled:
            call.answered()
            self.handle._run()
            self.wait()


def _watches(loop: Any) -> dict[tuple[int, str], _Watch]:
    watches: dict[tuple[int, str], _Watch] = vars(loop).setdefault("_redrive_watches", {})
    return watches


def _watching(direction: str, add: Any, remove: Any) -> tuple[Any, Any]:
    """Wraps a loop's two methods that add and remove a descriptor's callback."""

    def adding(loop: Any, fd: Any, callback: Any, *args: Any, **options: Any) -> Any:
        if not (here.task and (sock := socket_at(fd)) and (connection := agents_connection(sock))):
            return add(loop, fd, callback, *args, **options)
        loop._check_closed()
        number = sock.fileno()
        removing(loop, number)
        own = (functools.partial(each, loop, number) for each in (add, remove))
        watch = _watches(loop)[number, direction] = _Watch(loop, connection, direction, *own)
        handle = watch.handle = asyncio.Handle(callback, args, loop, **options)
        connection.is_watched |= direction == "read"
        watch.wait()
        return handle

    def removing(loop: Any, fd: Any) -> Any:
        watches = vars(loop).get("_redrive_watches")
        if not (watches and (watch := watches.pop((descriptor_of(fd), direction), None))):
            return remove(loop, fd)
        watch._connection.is_watched &= direction != "read"
        watch.cancel()
        return True

    return adding, removing


def _in_host(name: str) -> tuple[Any, Any]:
    """The same two methods for `_Borrowed`, by way of its host's public ones."""

    @ambient
    def add(loop: Any, fd: Any, callback: Any, *args: Any, context: Any = None) -> None:
        getattr(loop._host, f"add_{name}")(fd, asyncio.Handle(callback, args, loop, context)._run)

    return add, ambient(lambda loop, fd: getattr(loop._host, f"remove_{name}")(fd))


class _Borrowed(_Base):  # type: ignore[misc, valid-type]
    """asyncio's networking on top of a host's loop of another kind, which does all the scheduling."""

    _debug = _closed = False
    _add_reader, _remove_reader = _watching("read", *_in_host("reader"))
    _add_writer, _remove_writer = _watching("write", *_in_host("writer"))

    def __init__(self, host: Any) -> None:
        self._host = host
        self._transports: Any = weakref.WeakValueDictionary()
        self._unix_server_sockets: dict[Any, Any] = {}
        # Empty. A transport's `repr` looks in it.
        self._selector = selectors.SelectSelector()
        for name in (*_SCHEDULING.split(), "lane_of"):
            setattr(self, name, functools.partial(self._as_host, name))

    def _as_host(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        # Looked up each time, since the host's class changes as guests come and go.
        return getattr(self._host, name)(*args, **kwargs)

    def __del__(self) -> None:
        """It has nothing of its own to close."""


def _borrowing(name: str) -> Any:
    def method(loop: Any, /, *args: Any, **kwargs: Any) -> Any:
        if isinstance(loop, asyncio.SelectorEventLoop) or not (here.task and loop.lane_of(here.task)):
            return getattr(super(Hosting, loop), name)(*args, **kwargs)
        if "_redrive_borrowed" not in vars(loop):
            loop._redrive_borrowed = _Borrowed(loop)
        return getattr(loop._redrive_borrowed, name)(*args, **kwargs)

    return method


def adapt(patch: Patch) -> None:
    patch.need(asyncio.SelectorEventLoop, "_transports")
    hash_stably(patch, asyncio.BaseTransport)
    for direction, name in (("read", "reader"), ("write", "writer")):
        names = f"_add_{name}", f"_remove_{name}"
        own = (patch.get(asyncio.SelectorEventLoop, each) for each in names)
        for each, method in zip(names, _watching(direction, *own), strict=True):
            patch.set(asyncio.SelectorEventLoop, each, method)
    for name in _NETWORKING.split():
        patch.add(Hosting, name, _borrowing(name))
