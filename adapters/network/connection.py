"""One socket of the agent's, or one TLS session, whose plaintext is logged as calls.

In a replay the agent holds a real socket object that was never connected or bound.
"""

import re
import socket
import ssl
import weakref
from collections.abc import Callable
from typing import Any, NoReturn

from redrive.adapters import seams
from redrive.adapters.network.ciphertext import Ciphertext
from redrive.adapters.network.logins import Logins
from redrive.adapters.network.websocket_frames import Upgrade
from redrive.adapters.seams import Request
from redrive.engine.run import isolation
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.calls import Effect, TextPiece, current_body
from redrive.engine.run.reads import Kind, read
from redrive.engine.run.streams import LoggedStream
from redrive.engine.secrets.streams.cutting import SWALLOWED
from redrive.store.events import EVERY_CALL, MarkType

Body = Callable[[], Any]

_WOULD_WAIT = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
# Signs of a protocol that gives lengths: binary, or Redis's.
_COUNTED = re.compile(rb"\0|\r\n\$\d")

# A server's runs may share a socket that is never connected, such as one for metrics.
_of_socket: weakref.WeakKeyDictionary[socket.socket, list["Connection"]] = weakref.WeakKeyDictionary()
_listening: weakref.WeakKeyDictionary[ActiveRun, set[Any]] = weakref.WeakKeyDictionary()
_at_descriptor: weakref.WeakValueDictionary[int, socket.socket] = weakref.WeakValueDictionary()

# Every send and receive in the process asks this, so it is a built-in.
any_captured = vars(_of_socket)["data"].__len__


def attach(sock: socket.socket, connection: "Connection") -> None:
    _of_socket[sock], _at_descriptor[sock.fileno()] = [*connections_of(sock), connection], sock


def socket_at(file: Any) -> socket.socket | None:
    """The captured socket that has this descriptor, or the same one as this object."""
    number = file if isinstance(file, int) else file.fileno() if hasattr(file, "fileno") else None
    sock = _at_descriptor.get(number) if isinstance(number, int) else None
    return sock if sock is not None and sock.fileno() == number else None


def connections_of(sock: socket.socket | None) -> list["Connection"]:
    """An open socket's connection in each run that has one, and is still going."""
    known = () if sock is None or sock.fileno() < 0 else _of_socket.get(sock, ())
    return [each for each in known if each.is_in_a_run()]


def agents_connection(sock: socket.socket | None) -> "Connection | None":
    """An open socket's connection in the run that the caller is a task of."""
    run = seams.agents_run()
    return next((each for each in connections_of(sock) if each.run is run), None) if run else None


def note_listener(run: ActiveRun, address: Any) -> None:
    _listening.setdefault(run, set()).add(_port_or_path(address))


def channel_to(run: ActiveRun, address: Any) -> str | None:
    """What a server in the agent itself answers may depend on anything that the agent has done."""
    return EVERY_CALL if _port_or_path(address) in _listening.get(run, ()) else None


def _port_or_path(address: Any) -> Any:
    return address[1] if isinstance(address, tuple) and address[1:] else str(address)


def place_of(address: Any) -> str:
    if isinstance(address, tuple):
        return ":".join(map(str, address[:2]))
    return str(address).replace("\0", "@")


class Connection:
    """The calls of one socket or TLS session. Its `label` names it the same way in every schedule."""

    def __init__(self, run: ActiveRun, kind: str, place: str, *, is_stream: bool = True) -> None:
        self._run = weakref.ref(run)
        self.place = place
        self.label = self.channel = f"{kind} {place} ({seams.connection_name(kind)})"
        # Whether it was opened from the log, so that there is nothing behind it.
        self.is_stand_in = False
        # Whether an event loop calls the agent back whenever it can be read.
        self.is_watched = False
        # How often it has been asked for data or for a new connection.
        self.receives = 0
        self._is_stream = is_stream
        self._outgoing = LoggedStream(run.streams, f"what was sent on {self.label}", is_outgoing=True)
        self._incoming = LoggedStream(run.streams, f"what came on {self.label}")
        self._ciphertext, self._logins = Ciphertext(run, self.label), Logins()
        self._upgrade = Upgrade(run, self.label)
        # What has been logged as sent, but that the socket has yet to take.
        self._unsent = b""
        # What did not fit the agent's buffer, since a placeholder is longer than its secret.
        self._surplus = b""

    @property
    def run(self) -> ActiveRun:
        run = self._run()
        assert run
        return run

    def is_in_a_run(self) -> bool:
        run = self._run()
        return run is not None and (not run.scheduler.over or run.scheduler.stopped_by is not None)

    def request(self, verb: str, effect: Effect, args: Any) -> Request:
        return Request("socket", f"{self.label} {verb}", effect, args, channel=self.channel)

    def really(self, body: Body) -> Body:
        """Wraps a body so that it is refused if there is nothing behind the socket, as in a resumed run."""
        return self._refuse if self.is_stand_in else body

    def _refuse(self) -> NoReturn:
        isolation.refuse(self.label)

    def ask(
        self,
        request: Request,
        body: Body,
        pack: seams.Convert = lambda result: result,
        unpack: seams.Convert = lambda logged: logged,
        *,
        at_once: bool,
    ) -> Any:
        """`seams.ask`, but that a socket would have to wait is logged as a result, since it is no failure."""

        def attempt() -> Any:
            try:
                return body()
            except _WOULD_WAIT as error:
                return error

        def to_log(result: Any) -> Any:
            if isinstance(result, _WOULD_WAIT):
                return {"would wait": [type(result).__name__, *result.args]}
            return pack(result)

        def from_log(logged: Any) -> Any:
            if type(logged) is not dict:
                return unpack(logged)
            name, *args = logged["would wait"]
            return next(each for each in _WOULD_WAIT if each.__name__ == name)(*args)

        result = seams.ask(request, attempt, to_log, from_log, at_once=at_once)
        if not isinstance(result, _WOULD_WAIT):
            return result
        try:
            raise result
        finally:
            # Or this frame and the error would keep each other, and the socket, alive.
            del result

    def open(self, verb: str, args: Any, body: Body, *, at_once: bool) -> Any:
        """Connects, binds or listens."""
        body, self.is_stand_in = self.really(body), True

        def opening() -> Any:
            self.is_stand_in = False
            return body()

        return self.ask(self.request(verb, "read", args), opening, at_once=at_once)

    def fact(self, name: str, fetch: Body) -> Any:
        """Something that the kernel or OpenSSL knows, such as an address."""
        return read(f"{self.label} {name}", self.really(fetch), kind=Kind.EXACT)

    def used_by_the_world(self) -> None:
        """A tool may share a socket with the agent, unless the agent's loop would get the replies."""
        if not (call := current_body()) or call.run is not self._run():
            return
        if self.is_stand_in:
            self._refuse()
        if self.is_watched:
            text = f"{call} used {self.label}, which the agent's event loop reads"
            fix = "open a connection for the tools alone, with redrive.resource"
            self.run.warn_of(call.task, MarkType.LEAK, f"{text}; {fix}")

    def send(self, data: bytes, body: Callable[[], int], *, at_once: bool, to: Any = None) -> int:
        """Sends. `body` and the result say how many bytes were taken.

        The log has how many were not, which is still right for a placeholder of another length.
        """
        unsent, self._unsent = self._unsent, b""
        again = min(len(data), len(unsent))
        if data[:again] != unsent[:again]:
            again, unsent = 0, b""
        datagram = {"data": data} | ({"to": to} if to else {})
        request = self.request("send", "write", self._as_sent(data[again:]) if self._is_stream else datagram)

        def pack(count: int) -> int | None:
            self._ciphertext.check_sent(data[:count])
            if type(piece := request.args) is TextPiece and _COUNTED.search(logged := piece.data):
                self._note_if_secret(self._outgoing, logged)
            return len(data) - count or None

        def unpack(left: int | None) -> int:
            return max(len(data) - (left or 0), 0)

        count = 0
        try:
            count = int(self.ask(request, self.really(body), pack, unpack, at_once=at_once))
        finally:
            self._unsent = max(unsent, data, key=len)[count:] if self._is_stream else b""
        return count

    def _as_sent(self, data: bytes) -> Any:
        if self._ciphertext.takes_sent(data):
            return {"encrypted": len(data)}
        return TextPiece(self._outgoing, {"data": self._logins.sent(self._upgrade.sent(data))})

    def receive(
        self, size: int, body: Body, *, at_once: bool, is_blocking: bool = True
    ) -> tuple[bytes, list[Any]]:
        """Receives at most `size` bytes. `body` and the result give them, and what came with them."""
        while True:
            self.receives += 1
            request = self.request("receive", "read", {"nth": self.receives})
            data, rest = self.ask(request, self.really(body), self._to_log, self._from_log, at_once=at_once)
            if data is not SWALLOWED:
                break
            if not is_blocking:
                raise BlockingIOError
        if not self._ciphertext.is_on:
            self._logins.heard(data, self.run)
        if self._surplus or len(data) > size:
            data = self._surplus + data
            data, self._surplus = data[:size], data[size:] if self._is_stream else b""
        return data, rest

    def _to_log(self, received: tuple[bytes, list[Any]]) -> Any:
        data, rest = received
        call = current_body()
        assert call

        def fields(texts: list[Any]) -> dict[str, Any]:
            text = texts[0] or (SWALLOWED if data else b"")
            return {"value": [text, *rest] if rest else text}

        if self._ciphertext.takes_received(data):
            return fields([len(data)])["value"]
        if not self._is_stream:
            return fields([data])["value"]
        if not data:
            self._incoming.end(is_whole=True)
            return fields([data])["value"]
        plain = self._logins.received(self._upgrade.received(data))
        logged = fields(self._incoming.feed(call.seq, [plain], fields))["value"]
        self._note_if_secret(self._incoming, plain)
        return logged

    def _note_if_secret(self, stream: LoggedStream, data: bytes) -> None:
        if not stream.is_clean and self.run.secrets.scrub_text(data) != data:
            text = "a secret passed through a socket, and a replay diverges if the protocol gave its length"
            self.run.note(self.run.scheduler.main.task, MarkType.NOTE, f"{text}; handle it in a tool")

    def _from_log(self, logged: Any) -> tuple[Any, list[Any]]:
        data, *rest = logged if type(logged) is list else [logged]
        return self._ciphertext.stand_in(data) if type(data) is int else data, rest
