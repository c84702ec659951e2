"""Answers a guarded call that gives a socket an address."""

import errno
import os
import socket
import struct

from redrive.engine.guard import threads
from redrive.engine.guard.client import LOOK_UP, Kind
from redrive.engine.guard.drives import Drive
from redrive.engine.guard.seccomp import Stopped
from redrive.engine.guard.watched import Act, Watched

# The C library asks these for users and hosts, and reads the files in /etc if none is there.
_NAME_SERVICES = (
    "/var/run/nscd/",
    "/run/nscd/",
    "/run/systemd/userdb/",
    "/run/systemd/resolve/",
    "/var/lib/sss/",
)
_DNS = 53
_LONGEST = 128


def answer(call: Watched, stopped: Stopped, drive: Drive, *, is_live: bool, is_looking_up: bool) -> None:
    raw = _address_in(call, stopped)
    family = int.from_bytes(raw[:2], "little")
    # No address, as on a connection; or a question to the kernel, such as for the machine's addresses.
    if family in (socket.AF_UNSPEC, socket.AF_NETLINK) or len(raw) <= 2:
        return stopped.let_through()
    where, port = _in_words(family, raw)
    if call.act is Act.BIND:
        if port == 0:
            return stopped.let_through()
        drive.tell(Kind.REFUSED, f"listening at {where}")
        return stopped.fail(errno.EACCES)
    if is_live and (port == _DNS or where.startswith(_NAME_SERVICES)):
        return stopped.let_through()
    if where.startswith(_NAME_SERVICES):
        return stopped.fail(errno.ENOENT)
    if port == _DNS:
        drive.tell(Kind.DROPPED, LOOK_UP)
    elif threads.protocol_of(stopped.thread, stopped.args[0]) in ("UDP", "UDPv6", "UNIX"):
        if is_looking_up and call.name == "connect":
            return stopped.let_through()
        drive.tell(Kind.DROPPED, f"a datagram to {where}")
    else:
        drive.tell(Kind.REFUSED, f"a connection to {where}")
    return stopped.fail(errno.EACCES)


def _address_in(call: Watched, stopped: Stopped) -> bytes:
    if (at := call.position_of("address")) is not None:
        address, size = stopped.args[at : at + 2]
    else:
        address, size = struct.unpack("Qi", threads.read(stopped.thread, stopped.args[1], 12))
    return threads.read(stopped.thread, address, min(threads.as_int(size), _LONGEST)) if address else b""


def _in_words(family: int, raw: bytes) -> tuple[str, int | None]:
    port = int.from_bytes(raw[2:4])
    if family == socket.AF_INET:
        return f"{socket.inet_ntop(family, raw[4:8])}:{port}", port
    if family == socket.AF_INET6:
        return f"[{socket.inet_ntop(family, raw[8:24])}]:{port}", port
    if family == socket.AF_UNIX:
        return os.fsdecode(raw[2:].partition(b"\0")[0] or b"@" + raw[3:].rstrip(b"\0")), None
    return f"an address of family {family}", None
