"""Patches `socket.socket`. A socket is captured from when the agent connects, binds or sends from it."""

import socket
from collections.abc import Callable
from typing import Any

from redrive.adapters import seams
from redrive.adapters.isolation.outside_tasks import leads_out
from redrive.adapters.network.connection import (
    Connection,
    agents_connection,
    any_captured,
    attach,
    channel_to,
    connections_of,
    note_listener,
    place_of,
    socket_at,
)
from redrive.adapters.proxies import caller_module, leak
from redrive.scheduler.hashing import hash_stably
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.task import here
from redrive.store.events import EVERY_CALL

# Is passed the connection, the real method, the socket, and the method's own arguments.
Handler = Callable[..., Any]
_OPENED_ELSEWHERE = "using a connection that the agent did not open in this run"
_OPEN_IT_HERE = "open it inside the run, or use it only in functions marked @redrive.tool"


def never_waits(sock: socket.socket, flags: int = 0) -> bool:
    return sock.gettimeout() == 0 or bool(flags & socket.MSG_DONTWAIT)


def _is_bound(sock: socket.socket) -> bool:
    name = sock.getsockname() if sock.fileno() >= 0 else None
    return bool(name[1] if type(name) is tuple else name)


def on_captured(handler: Handler, *, is_io: bool = True) -> Callable[[Any], Any]:
    """Makes a wrapper of a socket's method, which goes to `handler` if the socket is the agent's."""

    def wrap(method: Any) -> Any:
        def captured(sock: Any, /, *args: Any, **kwargs: Any) -> Any:
            if here.task is None:
                for shared in connections_of(sock) if is_io and any_captured() else ():
                    shared.used_by_the_world()
            elif connection := agents_connection(sock):
                return handler(connection, method, sock, *args, **kwargs)
            elif is_io and seams.agents_run() and (leads_out(sock) or _is_bound(sock)):
                leak(_OPENED_ELSEWHERE, _OPEN_IT_HERE)
            return method(sock, *args, **kwargs)

        return captured

    return wrap


def _opening(handler: Handler, place: Callable[..., Any]) -> Callable[[Any], Any]:
    """`on_captured`, for a method that makes a new socket the agent's. `place` picks out its address."""

    def wrap(method: Any) -> Any:
        captured = on_captured(handler)(method)

        def opening(sock: Any, /, *args: Any, **kwargs: Any) -> Any:
            run = seams.agents_run()
            is_new = run and sock.fileno() >= 0 and not agents_connection(sock) and not leads_out(sock)
            # Its sockets lead to processes, which are a leak, and it uses their bare descriptors.
            is_new = is_new and not caller_module().startswith("multiprocessing.")
            if run and is_new and (address := place(*args, **kwargs)) is not None:
                is_stream = sock.type == socket.SOCK_STREAM
                attach(sock, Connection(run, "socket", place_of(address), is_stream=is_stream))
            return captured(sock, *args, **kwargs)

        return opening

    return wrap


def _connect(connection: Connection, method: Any, sock: Any, address: Any) -> Any:
    connection.channel = channel_to(connection.run, address) or connection.channel
    return connection.open(
        "connect", {"to": address}, lambda: method(sock, address), at_once=never_waits(sock)
    )


def _bind(connection: Connection, method: Any, sock: Any, address: Any) -> Any:
    return connection.open("bind", {"to": address}, lambda: method(sock, address), at_once=True)


def _listen(connection: Connection, method: Any, sock: Any, *backlog: int) -> None:
    connection.open("listen", {}, lambda: method(sock, *backlog), at_once=True)
    note_listener(connection.run, sock.getsockname())
    # A client may have waited for anything before it came, and may even be the agent.
    connection.channel = EVERY_CALL


def _accept(listener: Connection, method: Any, sock: Any) -> Any:
    is_stand_in = False

    def stand_in(address: Any) -> Any:
        nonlocal is_stand_in
        is_stand_in = True
        return socket.socket(sock.family, sock.type, sock.proto), address

    listener.receives += 1
    request = listener.request("accept", "read", {"nth": listener.receives})
    body = listener.really(lambda: method(sock))
    accepted, address = listener.ask(request, body, lambda pair: pair[1], stand_in, at_once=never_waits(sock))
    is_stream = sock.type == socket.SOCK_STREAM
    connection = Connection(
        listener.run, "socket", f"from {place_of(address or 'a peer')}", is_stream=is_stream
    )
    connection.is_stand_in, connection.channel = is_stand_in, listener.channel
    attach(accepted, connection)
    return accepted, address


def _shutdown(connection: Connection, method: Any, sock: Any, how: int) -> Any:
    request = connection.request("shutdown", "write", {"how": int(how)})
    return seams.ask(request, connection.really(lambda: method(sock, how)), at_once=True)


def fact(connection: Connection, method: Any, sock: Any, *args: Any, **kwargs: Any) -> Any:
    name = " ".join([method.__name__, *(str(int(each)) for each in args if isinstance(each, int))])
    return connection.fact(name, lambda: method(sock, *args, **kwargs))


def as_bytes(data: Any) -> bytes:
    """Raises what a socket does for text."""
    return data if type(data) is bytes else memoryview(data).tobytes()


def send(connection: Connection, method: Any, sock: Any, data: Any, *args: Any, **kwargs: Any) -> int:
    at_once = never_waits(sock, *args, **kwargs)
    return connection.send(as_bytes(data), lambda: method(sock, data, *args, **kwargs), at_once=at_once)


def _send_all(connection: Connection, method: Any, sock: Any, data: Any, flags: int = 0) -> None:
    whole = as_bytes(data)
    connection.send(whole, lambda: method(sock, data, flags) or len(whole), at_once=never_waits(sock, flags))


def _send_to(connection: Connection, method: Any, sock: Any, data: Any, *args: Any) -> int:
    at_once = never_waits(sock, *args[:-1])
    return connection.send(as_bytes(data), lambda: method(sock, data, *args), at_once=at_once, to=args[-1])


def _send_message(connection: Connection, method: Any, sock: Any, buffers: Any, *args: Any) -> int:
    pieces = list(buffers)
    if extras := list(args[0] if args else ()):
        leak("sending ancillary data on a socket")
    return connection.send(
        b"".join(pieces),
        lambda: method(sock, pieces, extras, *args[1:]),
        at_once=never_waits(sock, *args[1:2]),
        to=args[2] if args[2:] else None,
    )


def _send_file(connection: Connection, method: Any, sock: Any, *args: Any, **kwargs: Any) -> Any:
    return sock._sendfile_use_send(*args, **kwargs)


def _received(connection: Connection, sock: Any, size: int, flags: int, body: Any) -> tuple[bytes, list[Any]]:
    at_once = never_waits(sock, flags)
    return connection.receive(size, body, at_once=at_once, is_blocking=not at_once)


def _receive(connection: Connection, method: Any, sock: Any, size: int, flags: int = 0) -> bytes:
    return _received(connection, sock, size, flags, lambda: (method(sock, size, flags), []))[0]


def _receive_with_more(connection: Connection, method: Any, sock: Any, size: int, *args: int) -> Any:
    """`recvfrom` and `recvmsg`."""

    def body() -> tuple[bytes, list[Any]]:
        data, *rest = method(sock, size, *args)
        return data, rest

    flags = args[-1] if len(args) == (2 if method.__name__ == "recvmsg" else 1) else 0
    data, rest = _received(connection, sock, size, flags, body)
    if len(rest) > 1 and rest[0]:
        leak("receiving ancillary data on a socket")
    return data, *rest


def _receive_into(
    connection: Connection, method: Any, sock: Any, buffer: Any, nbytes: int = 0, flags: int = 0
) -> Any:
    """`recv_into` and `recvfrom_into`."""
    with memoryview(buffer) as whole, whole.cast("B") as view:

        def body() -> tuple[bytes, list[Any]]:
            result = method(sock, buffer, nbytes, flags)
            count, *rest = result if type(result) is tuple else (result,)
            return view[:count].tobytes(), rest

        data, rest = _received(connection, sock, nbytes or len(view), flags, body)
        view[: len(data)] = data
    return (len(data), *rest) if rest else len(data)


def _not_captured(connection: Connection, method: Any, sock: Any, *args: Any) -> Any:
    leak(f"{method.__name__} on {connection.label}")
    return method(sock, *args)


def _detach(connection: Connection, method: Any, sock: Any) -> Any:
    if socket_at(sock) is sock:
        leak(f"using the bare descriptor of {connection.label}")
    return method(sock)


def _duplicate(connection: Connection, method: Any, sock: Any) -> Any:
    attach(twin := method(sock), connection)
    return twin


def _taking_over(init: Any) -> Any:
    def __init__(sock: Any, /, *args: Any, **kwargs: Any) -> None:
        """`ssl` wraps a socket by making another object for its descriptor."""
        init(sock, *args, **kwargs)
        if here.task and (connection := agents_connection(socket_at(sock))):
            attach(sock, connection)

    return __init__


def _first(address: Any = None, *_: Any) -> Any:
    return address


def adapt(patch: Patch) -> None:
    patch.need(socket.socket, "_sendfile_use_send")
    # A server keeps its clients in a set.
    hash_stably(patch, socket.socket)
    wrappers = {
        "__init__": _taking_over,
        "connect": _opening(_connect, _first),
        "connect_ex": _opening(_connect, _first),
        "bind": _opening(_bind, _first),
        "sendto": _opening(_send_to, lambda *args: args[-1] if args[1:] else None),
        "sendmsg": _opening(_send_message, lambda *args: args[3] if args[3:] else None),
        "listen": on_captured(_listen, is_io=False),
        "accept": on_captured(_accept),
        "shutdown": on_captured(_shutdown, is_io=False),
        "send": on_captured(send),
        "sendall": on_captured(_send_all),
        "sendfile": on_captured(_send_file),
        "recv": on_captured(_receive),
        "recvmsg_into": on_captured(_not_captured),
        "detach": on_captured(_detach, is_io=False),
        "dup": on_captured(_duplicate, is_io=False),
        **dict.fromkeys(("recvfrom", "recvmsg"), on_captured(_receive_with_more)),
        **dict.fromkeys(("recv_into", "recvfrom_into"), on_captured(_receive_into)),
        **dict.fromkeys(("getsockname", "getpeername", "getsockopt"), on_captured(fact, is_io=False)),
    }
    for name, wrapper in wrappers.items():
        patch.wrap(socket.socket, name, wrapper)
