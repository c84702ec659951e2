"""Decides each system call that the filter has stopped. It runs in the guarded process's parent."""

import contextlib
import errno
import itertools
import os
import socket
import struct
from pathlib import Path

from redrive.engine.guard import kernel, places
from redrive.engine.guard.client import LOOK_UP, UNWATCHED, Kind, Request
from redrive.engine.guard.folder import Folder
from redrive.engine.guard.seccomp import WATCHED, Act, Stopped, Watched
from redrive.engine.guard.supervisor import files, threads
from redrive.engine.guard.supervisor.files import FileCall
from redrive.engine.guard.supervisor.shadow import NoCopy, Shadow
from redrive.engine.guard.supervisor.state import Drive, Permission, Permits

# The C library asks these for users and hosts, and reads the files in /etc if none is there.
_NAME_SERVICES = (
    "/var/run/nscd/",
    "/run/nscd/",
    "/run/systemd/userdb/",
    "/run/systemd/resolve/",
    "/var/lib/sss/",
)
_DNS = 53
_LONGEST_ADDRESS = 128
_ON_FILES = (Act.OPEN, Act.LOOK, Act.CREATE, Act.REMOVE, Act.MOVE, Act.ALTER, Act.LABEL)
# What `setpriority` and `ioprio_set` call a single process.
_ONE_PROCESS = {"setpriority": 0, "ioprio_set": 1}


class Supervisor:
    """Lets each stopped call through, refuses it or diverts it, and serves the process's own requests."""

    def __init__(self, process: int, mailbox: int, copies: str, store: Path | None) -> None:
        """`copies` is a folder for the throwaway copies. With a `store` to write, calls may be live."""
        self._process, self._home, self._store = process, Folder(copies), store and store.resolve()
        self._permits = Permits(process) if store else None
        numbers = kernel.numbers()
        self._watched = {numbers[each.name]: each for each in WATCHED if each.name in numbers}
        self._count = itertools.count(1)
        # What is done before any re-drive, such as importing libraries, is there for each of them.
        self._first = Drive(process, mailbox, Shadow(self._home, "0"), os.getcwd())
        self._drives: dict[int, Drive] = {}
        self._has_changes = self._has_changed_a_library = False
        # The copies' times as a live write began.
        self._before_writing: dict[str, int] = {}

    @property
    def has_live_children(self) -> bool:
        return bool(self._permits and self._permits.started)

    def answer(self, stopped: Stopped) -> None:
        call = self._watched[stopped.number]
        try:
            if call.act is Act.LOOK and not self._has_changes:
                stopped.let_through()
            elif call.act is Act.CONTROL and stopped.args[0] == UNWATCHED:
                self._serve(Request(stopped.args[1]), stopped)
            else:
                self._decide(call, stopped)
        except OSError as error:
            stopped.fail(error.errno or errno.EACCES)
        except (ValueError, OverflowError, struct.error):
            stopped.fail(errno.EINVAL)

    def _decide(self, call: Watched, stopped: Stopped) -> None:
        act, permits, thread = call.act, self._permits, stopped.thread
        is_read = files.is_read(call, stopped)
        if is_read and self._is_installed(call, stopped):
            return stopped.let_through()
        permission = (
            permits.permission_for(thread, act, is_change=not is_read) if permits else Permission.NONE
        )
        if act is Act.START or (permission is not Permission.NONE and act not in _ON_FILES):
            return stopped.let_through()
        drive = self._drive_of(thread)
        if act in (Act.CONNECT, Act.BIND):
            is_looking_up = bool(permits and thread in permits.looking_up)
            return _answer_on_a_socket(
                call, stopped, drive, is_live=bool(permits), is_looking_up=is_looking_up
            )
        if act in (Act.SIGNAL, Act.STEER):
            return self._on_a_process(call, stopped, drive)
        if act is Act.REFUSE:
            drive.tell(Kind.REFUSED, f"the system call {call.name}")
            return stopped.fail(errno.EPERM)
        taken, file_call = len(drive.shadow.taken), FileCall(call, stopped, drive, self._store)
        try:
            if permits and permission is not Permission.NONE:
                return file_call.answer_a_live_call(
                    is_write=permits.is_writing, is_guess=permission is Permission.GUESSED
                )
            return file_call.answer()
        finally:
            if len(drive.shadow.taken) > taken:
                self._has_changes = True
                self._has_changed_a_library |= drive.shadow.has_a_library

    def _is_installed(self, call: Watched, stopped: Stopped) -> bool:
        """A short cut, since most of what is read is a library."""
        path = threads.read_text(stopped.thread, stopped.args[call.roles[0] == "at"])
        return path.startswith(places.INSTALLED) and not self._has_changed_a_library

    def _drive_of(self, thread: int) -> Drive:
        if thread in self._drives:
            return self._drives[thread]
        return next(
            (self._drives[each] for each in threads.ancestry(thread) if each in self._drives), self._first
        )

    def _serve(self, request: Request, stopped: Stopped) -> None:
        if request in (Request.BEGIN_DRIVE, Request.COPY_DRIVE):
            origin = self._first if request is Request.BEGIN_DRIVE else self._drive_of(stopped.thread)
            self._begin_drive(origin, stopped)
        elif request is Request.TAKE_NOTICES:
            drive = self._drive_of(stopped.thread)
            # A child of the agent's has a copy of the flag, but no verdict to put them in.
            is_own = drive is not self._first and drive.process == next(
                threads.ancestry(stopped.thread), None
            )
            threads.write(stopped.thread, stopped.args[2], drive.take() if is_own else b"[]")
            if not is_own:
                threads.write(stopped.thread, drive.mailbox, b"\0")
        elif request is Request.MAKE_FOLDER:
            self._make_folder(stopped)
        elif self._permits:
            is_write = request in (Request.BEGIN_BODY, Request.END_BODY) and bool(
                threads.as_int(stopped.args[2])
            )
            self._permits.hear(request, stopped.thread, is_write)
            if is_write:
                self._look_for_lost_writes(
                    self._drive_of(stopped.thread), has_ended=request is Request.END_BODY
                )
        stopped.give()

    def _make_folder(self, stopped: Stopped) -> None:
        drive = self._drive_of(stopped.thread)
        with contextlib.suppress(OSError, NoCopy):
            path = drive.shadow.resolve(threads.read_text(stopped.thread, stopped.args[2]), follow=False)
            if not os.path.lexists(drive.shadow.place_of(path)):
                os.mkdir(path if drive.is_private(path) else drive.shadow.take(path))
                self._has_changes = True
                self._has_changed_a_library |= drive.shadow.has_a_library
                if places.is_temporary(path):
                    drive.own.add(path)

    def _look_for_lost_writes(self, drive: Drive, *, has_ended: bool) -> None:
        """A live write may use a file that was opened before, and so is a copy."""
        before, self._before_writing = self._before_writing, drive.times_of_copies()
        for path, changed_at in self._before_writing.items() if has_ended else ():
            if before.get(path, changed_at) != changed_at:
                drive.tell(Kind.LOST, path)

    def _begin_drive(self, origin: Drive, stopped: Stopped) -> None:
        process, shadow = next(threads.ancestry(stopped.thread), stopped.thread), origin.shadow
        shadow = shadow.copy(str(next(self._count)))
        for each in [each for each in self._drives if each == process or not os.path.exists(f"/proc/{each}")]:
            self._drives.pop(each).shadow.discard()
        drive = Drive(process, stopped.args[2], shadow, threads.path_of(stopped.thread))
        drive.own, drive.private, self._drives[process] = origin.own.copy(), origin.private.copy(), drive
        self._has_changes = any(each.shadow.taken for each in (self._first, *self._drives.values()))
        if origin is self._first:
            drive.untaken = {each: None for each in origin.untaken if each[0] is not Kind.READ}
        drive.set_flags()

    def _on_a_process(self, call: Watched, stopped: Stopped, drive: Drive) -> None:
        args = dict(zip(call.roles, map(threads.as_int, stopped.args), strict=False))
        target = threads.process_behind(stopped.thread, args["pidfd"]) if "pidfd" in args else args["pid"]
        if call.act is Act.SIGNAL and target <= 0:
            target = os.getpgid(stopped.thread) if target == 0 else -target
            is_ours, whom = self._is_guarded(target), "the process group"
        else:
            is_one = args.get("which") == _ONE_PROCESS.get(call.name)
            is_ours, whom = is_one and (target == 0 or self._is_guarded(target)), "process"
        if is_ours:
            return stopped.let_through()
        if args.get("signal") == 0 and whom == "process":
            # It only asks whether the process is there, which Landlock would refuse.
            os.kill(target, 0)
            return stopped.give()
        drive.tell(
            Kind.REFUSED, f"{'a signal to' if call.act is Act.SIGNAL else 'a change to'} {whom} {target}"
        )
        return stopped.fail(errno.EPERM)

    def _is_guarded(self, thread: int) -> bool:
        return thread in self._drives or self._process in threads.ancestry(thread)

    def untaken(self) -> list[tuple[Kind, str]]:
        """The notices that came after the guarded process last asked for them."""
        drive = self._drives.get(self._process, self._first)
        drive.look_at_opened()
        return list(drive.untaken)

    def close(self) -> None:
        self._home.close()


def _answer_on_a_socket(
    call: Watched, stopped: Stopped, drive: Drive, *, is_live: bool, is_looking_up: bool
) -> None:
    """Answers a call that gives a socket an address: to connect, send or listen."""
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
    return (
        threads.read(stopped.thread, address, min(threads.as_int(size), _LONGEST_ADDRESS)) if address else b""
    )


def _in_words(family: int, raw: bytes) -> tuple[str, int | None]:
    port = int.from_bytes(raw[2:4])
    if family == socket.AF_INET:
        return f"{socket.inet_ntop(family, raw[4:8])}:{port}", port
    if family == socket.AF_INET6:
        return f"[{socket.inet_ntop(family, raw[8:24])}]:{port}", port
    if family == socket.AF_UNIX:
        return os.fsdecode(raw[2:].partition(b"\0")[0] or b"@" + raw[3:].rstrip(b"\0")), None
    return f"an address of family {family}", None
