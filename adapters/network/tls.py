"""Patches `ssl`, so that the log has plaintext and a replay makes no handshake.

An `SSLSocket` goes on with its socket's connection. An `SSLObject` encrypts in memory, and is a connection of
its own, whose records the program then carries over a socket: see `ciphertext.py`.
"""

import ssl
import weakref
from collections.abc import Callable
from typing import Any

from redrive.adapters import seams
from redrive.adapters.network import ciphertext, sockets
from redrive.adapters.network.connection import Connection
from redrive.adapters.network.sockets import as_bytes, never_waits, on_captured
from redrive.engine.run.active_run import ActiveRun
from redrive.scheduler.patching.patch import Patch

_FACTS = (
    *("cipher", "compression", "get_channel_binding", "getpeercert", "pending"),
    *("selected_alpn_protocol", "shared_ciphers", "version"),
)
# From Python 3.13.
_NEWER_FACTS = ("get_verified_chain", "get_unverified_chain")


def _never_waits(owner: Any) -> bool:
    return isinstance(owner, ssl.SSLObject) or never_waits(owner)


def _read(connection: Connection, method: Any, owner: Any, len: int = 1024, buffer: Any = None) -> Any:
    size, at_once = len, _never_waits(owner)
    try:
        if buffer is None:
            return connection.receive(size, lambda: (method(owner, size), []), at_once=at_once)[0]
        with memoryview(buffer) as whole, whole.cast("B") as view:
            fits = size if 0 < size < view.nbytes else view.nbytes
            data = connection.receive(
                fits, lambda: (view[: method(owner, size, buffer)].tobytes(), []), at_once=at_once
            )[0]
            view[: data.__len__()] = data
        return data.__len__()
    except BlockingIOError:
        raise ssl.SSLWantReadError(ssl.SSL_ERROR_WANT_READ, "The operation did not complete (read)") from None


def _write(connection: Connection, method: Any, owner: Any, data: Any) -> int:
    return connection.send(as_bytes(data), lambda: method(owner, data), at_once=_never_waits(owner))


def _handshake(connection: Connection, method: Any, owner: Any, block: bool = False) -> None:
    body = connection.really(lambda: method(owner, block) if block else method(owner))
    request = connection.request("handshake", "read", {"server": owner.server_hostname})
    connection.ask(request, body, at_once=_never_waits(owner) and not block)


def _unwrap(connection: Connection, method: Any, owner: Any) -> Any:
    def unwrapped(_: None) -> Any:
        if isinstance(owner, ssl.SSLSocket):
            owner._sslobj = None  # type: ignore[attr-defined]
            return owner
        return None

    request, body = connection.request("end TLS", "read", {}), connection.really(lambda: method(owner))
    return connection.ask(request, body, lambda _: None, unwrapped, at_once=_never_waits(owner))


class _InMemory(Connection):
    """The connection of an `SSLObject`, with its two buffers of ciphertext, which a replay keeps in step."""

    def __init__(self, run: ActiveRun, place: str, incoming: ssl.MemoryBIO, outgoing: ssl.MemoryBIO) -> None:
        super().__init__(run, "TLS", place)
        self._buffers = incoming, outgoing

    def keep_buffers_in_step(self) -> None:
        incoming, outgoing = self._buffers
        sizes = [incoming.pending, outgoing.pending]
        unread, unsent = self.fact("buffers", lambda: sizes)
        if [unread, unsent] != sizes:
            self.is_stand_in = True
            incoming.read(max(incoming.pending - unread, 0))
            outgoing.write(ciphertext.zeros(max(unsent - outgoing.pending, 0)))


_in_memory: weakref.WeakKeyDictionary[ssl.SSLObject, _InMemory] = weakref.WeakKeyDictionary()


def _noting(wrap_bio: Any) -> Any:
    def noting(context: Any, incoming: Any, outgoing: Any, *args: Any, **kwargs: Any) -> Any:
        made = wrap_bio(context, incoming, outgoing, *args, **kwargs)
        if run := seams.agents_run():
            _in_memory[made] = _InMemory(run, made.server_hostname or "peer", incoming, outgoing)
            ciphertext.encrypting.add(run)
        return made

    return noting


def _on_captured_object(handler: sockets.Handler) -> Callable[[Any], Any]:
    def wrap(method: Any) -> Any:
        def captured(owner: Any, /, *args: Any, **kwargs: Any) -> Any:
            connection = _in_memory.get(owner) if (run := seams.agents_run()) else None
            if not (connection and connection.is_in_a_run() and connection.run is run):
                return method(owner, *args, **kwargs)
            try:
                return handler(connection, method, owner, *args, **kwargs)
            finally:
                if handler is not sockets.fact and not connection.run.scheduler.over:
                    connection.keep_buffers_in_step()

        return captured

    return wrap


def adapt(patch: Patch) -> None:
    patch.need(ssl.SSLSocket, "_sslobj")
    facts = (*_FACTS, *(name for name in _NEWER_FACTS if hasattr(ssl.SSLSocket, name)))
    handlers: dict[str, Any] = {"read": _read, "write": _write, "do_handshake": _handshake, "unwrap": _unwrap}
    for name, handler in (handlers | dict.fromkeys(facts, sockets.fact)).items():
        patch.wrap(ssl.SSLSocket, name, on_captured(handler, is_io=name in handlers))
        patch.wrap(ssl.SSLObject, name, _on_captured_object(handler))
    patch.wrap(ssl.SSLSocket, "send", on_captured(sockets.send))
    patch.wrap(ssl.SSLContext, "wrap_bio", _noting)
