"""The system calls that can change something outside a process, and the seccomp filter that stops them."""

import contextlib
import ctypes
import enum
import errno
import fcntl
import functools
import os
import select
import socket
import struct
import termios
from collections.abc import Iterator
from typing import NamedTuple

from redrive.engine.guard import kernel
from redrive.engine.guard.client import UNWATCHED, Request


class Act(enum.Enum):
    """What a system call does, as far as the guard's answer depends on it."""

    OPEN = enum.auto()
    LOOK = enum.auto()
    CREATE = enum.auto()
    REMOVE = enum.auto()
    MOVE = enum.auto()
    ALTER = enum.auto()
    # Changes what the throwaway copy does not keep: an owner, an extended attribute.
    LABEL = enum.auto()
    LOCK = enum.auto()
    CONTROL = enum.auto()
    # Changes nothing, but shows who has started a process.
    START = enum.auto()
    CONNECT = enum.auto()
    BIND = enum.auto()
    SIGNAL = enum.auto()
    # Acts on a process other than by a signal.
    STEER = enum.auto()
    REFUSE = enum.auto()
    # Its arguments are out of the filter's sight. Callers fall back to older calls.
    HIDE = enum.auto()


class Watched(NamedTuple):
    """One system call that the filter stops, and what its arguments are."""

    name: str
    act: Act
    # One word for each argument:
    #   at     the folder of the path that follows      fd       an open file or socket
    #   path   a path, whose last link is followed      link     a path, whose last link is not
    #   text   a string to pass on                      times    times to pass on, or null
    #   out    a buffer that the kernel fills           flags    the AT_ flags
    #   how    the O_ flags, or the operation           size     the size of `out` or `address`
    #   pid    a process, a thread or a group           signal   a signal's number
    #   which  what kind of thing `pid` is              pidfd    a descriptor for a process
    #   address, message    where a socket is to go     _        any other number
    roles: tuple[str, ...]

    def position_of(self, role: str) -> int | None:
        return self.roles.index(role) if role in self.roles else None


_TABLE = {
    Act.OPEN: "open path how _, creat path _, openat at path how _",
    Act.LOOK: """stat path out, lstat link out, newfstatat at path out flags, statx at path flags _ out,
        access path _, faccessat at path _, faccessat2 at path _ flags,
        readlink link out size, readlinkat at link out size, statfs path out,
        getxattr path text out size, lgetxattr link text out size,
        listxattr path out size, llistxattr link out size""",
    Act.CREATE: """mkdir link _, mkdirat at link _, mknod link _ _, mknodat at link _ _,
        symlink text link, symlinkat text at link""",
    Act.REMOVE: "unlink link, rmdir link, unlinkat at link flags",
    Act.MOVE: """rename link link, renameat at link at link, renameat2 at link at link _,
        link link link, linkat at link at link flags""",
    Act.ALTER: """truncate path _, chmod path _, fchmod fd _, fchmodat at path _, fchmodat2 at path _ flags,
        utime path times, utimes path times, futimesat at path times, utimensat at path times flags""",
    Act.LABEL: """chown path, lchown link, fchown fd, fchownat at path _ _ flags,
        setxattr path, lsetxattr link, fsetxattr fd, setxattrat at path flags,
        removexattr path, lremovexattr link, fremovexattr fd, removexattrat at path flags,
        file_setattr at path _ _ flags""",
    Act.LOCK: "flock fd how",
    Act.CONTROL: "ioctl fd how",
    Act.START: "execve",
    Act.CONNECT: """connect fd address size, sendto fd _ _ _ address size,
        sendmsg fd message how, sendmmsg fd message""",
    Act.BIND: "bind fd address size",
    Act.SIGNAL: """kill pid signal, tkill pid signal, tgkill pid _ signal, rt_sigqueueinfo pid signal,
        rt_tgsigqueueinfo pid _ signal, pidfd_send_signal pidfd signal""",
    Act.STEER: """setpriority which pid, ioprio_set which pid, prlimit64 pid, ptrace _ pid,
        sched_setaffinity pid, sched_setparam pid, sched_setscheduler pid, sched_setattr pid,
        process_vm_writev pid, migrate_pages pid, move_pages pid, pidfd_getfd pidfd, process_madvise pidfd""",
    Act.REFUSE: """shmget, shmat, shmctl, semget, semop, semtimedop, semctl, msgget, msgsnd, msgrcv, msgctl,
        mq_open, mq_unlink, add_key, request_key, keyctl, open_by_handle_at, chroot, pivot_root, setns,
        mount, umount2, move_mount, mount_setattr, fspick, swapon, swapoff, quotactl, acct, reboot, vhangup,
        sethostname, setdomainname, settimeofday, clock_settime, init_module, finit_module, delete_module,
        kexec_load, kexec_file_load, bpf, iopl, ioperm""",
    Act.HIDE: "openat2, io_uring_setup, io_uring_enter, io_uring_register",
}
WATCHED = [
    Watched(name, act, tuple(roles))
    for act, rows in _TABLE.items()
    for name, *roles in map(str.split, rows.split(","))
]


# Those whose calls the table describes, with the kernel's number for each.
PROCESSORS = {"x86_64": 0xC000_003E, "aarch64": 0xC000_00B7}
# With these flags, which change nothing on a unix socket, `sendmsg` passes: it carries the listener out.
HANDING_OVER = socket.MSG_DONTROUTE | socket.MSG_NOSIGNAL | socket.MSG_EOR
AT_EMPTY_PATH = 0x1000
# Setting a file's flags or attributes, and typing into a terminal.
_CHANGING_CONTROLS = (0x4008_6602, 0x401C_5820, termios.TIOCSTI)

_LOAD, _IF_EQUAL, _IF_GREATER, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x25, 0x45, 0x06
_NUMBER, _PROCESSOR, _ARGUMENTS = 0, 4, 16
_ALLOW, _NOTIFY, _FAIL = 0x7FFF_0000, 0x7FC0_0000, 0x0005_0000
_SET_FILTER, _KEEP_SPEED, _NEW_LISTENER, _WAIT_KILLABLE = 1, 1 << 2, 1 << 3, 1 << 5
_RECEIVE, _SEND, _ADD_DESCRIPTOR, _SET_FLAGS = 0xC050_2100, 0xC018_2101, 0x4018_2103, 0x4008_2104
_NOTIFICATION, _RESPONSE = struct.Struct("QIIiIQ6q"), struct.Struct("QqiI")
_GO_ON, _WAKE_IN_PLACE = 1, 1

Instruction = tuple[int, int, int, int]


def _return(action: int) -> Instruction:
    return _RETURN, 0, 0, action


def _argument(index: int, *, high: bool = False) -> Instruction:
    return _LOAD, 0, 0, _ARGUMENTS + 8 * index + 4 * high


def _allow_if(index: int, test: int, value: int, *, holds: bool = True) -> list[Instruction]:
    return [_argument(index), (test, not holds, holds, value), _return(_ALLOW)]


def _exceptions(call: Watched) -> Iterator[Instruction]:
    """Lets through what the registers alone show to be harmless. Each call that stops costs microseconds."""
    if call.act in (Act.OPEN, Act.LOOK) and call.roles[0] == "at":
        yield from _allow_if(0, _IF_EQUAL, UNWATCHED)
    if call.act is Act.LOOK and (flags := call.position_of("flags")):
        yield from _allow_if(flags, _IF_ANY_BIT, AT_EMPTY_PATH)
    elif call.act is Act.LOCK:
        yield from _allow_if(1, _IF_ANY_BIT, fcntl.LOCK_EX, holds=False)
    elif call.act is Act.STEER and call.roles[0] == "pid":
        yield from _allow_if(0, _IF_EQUAL, 0)
    elif call.name == "sendmsg":
        yield from _allow_if(2, _IF_EQUAL, HANDING_OVER)
    elif call.name == "sendto":
        # With no address, it needs a connection.
        yield from _allow_if(5, _IF_EQUAL, 0)
    elif call.act is Act.CONTROL:
        wanted = (*_CHANGING_CONTROLS, *Request)
        yield _argument(1)
        yield from ((_IF_EQUAL, len(wanted) - at, 0, each) for at, each in enumerate(wanted))
        yield _return(_ALLOW)


@functools.cache
def _program(acts: frozenset[Act], action: int) -> bytes:
    numbers, absent = kernel.numbers(), _return(_FAIL | errno.ENOSYS)
    program = [(_LOAD, 0, 0, _PROCESSOR), (_IF_EQUAL, 1, 0, PROCESSORS[os.uname().machine]), absent]
    # Nobody has looked at what a newer call does.
    program += [(_LOAD, 0, 0, _NUMBER), (_IF_GREATER, 0, 1, max(numbers.values())), absent]
    for call in WATCHED:
        if call.act in acts and call.name in numbers:
            block = [*_exceptions(call), absent if call.act is Act.HIDE else _return(action)]
            program += [(_IF_EQUAL, 0, len(block), numbers[call.name]), *block]
    return b"".join(struct.pack("HBBI", *each) for each in (*program, _return(_ALLOW)))


def _install(program: bytes, flags: int) -> int:
    code = ctypes.create_string_buffer(program)
    described = struct.pack("HP", len(program) // 8, ctypes.addressof(code))
    return kernel.call("seccomp", _SET_FILTER, flags | _KEEP_SPEED, described)


def is_supported() -> bool:
    if os.uname().machine not in PROCESSORS:
        return False
    try:
        os.close(kernel.call("pidfd_open", os.getpid(), 0))
    except OSError:
        return False
    # Before a fork, so that a process that forks again and again builds it once.
    _program(frozenset(Act), _NOTIFY)
    return True


def watch() -> int:
    """Installs the filter. Each watched call then waits for whoever holds the returned descriptor."""
    program = _program(frozenset(Act), _NOTIFY)
    try:
        return _install(program, _NEW_LISTENER | _WAIT_KILLABLE)
    except OSError:
        # That flag is from Linux 5.19.
        return _install(program, _NEW_LISTENER)


def forbid(*acts: Act) -> bool:
    """Installs a filter that makes these calls fail, for want of a supervisor. False if the kernel cannot."""
    try:
        _install(_program(frozenset(acts), _FAIL | errno.EPERM), 0)
    except OSError:
        return False
    return True


class Stopped:
    """A system call that the filter has stopped, whose thread waits for the answer."""

    __slots__ = ("_id", "_listener", "args", "number", "thread")

    def __init__(self, listener: int) -> None:
        """Raises `OSError` if the thread was interrupted meanwhile."""
        fcntl.ioctl(listener, _RECEIVE, received := bytearray(_NOTIFICATION.size))
        self._listener = listener
        self.args: list[int]
        self._id, self.thread, _, self.number, _, _, *self.args = _NOTIFICATION.unpack(received)

    def let_through(self) -> None:
        self._answer(0, 0, _GO_ON)

    def give(self, value: int = 0) -> None:
        self._answer(value, 0, 0)

    def fail(self, number: int) -> None:
        self._answer(0, -number, 0)

    def give_descriptor(self, ours: int, flags: int) -> None:
        asked = bytearray(struct.pack("QIIII", self._id, 0, ours, 0, flags & os.O_CLOEXEC))
        self.give(fcntl.ioctl(self._listener, _ADD_DESCRIPTOR, asked))

    def _answer(self, value: int, error: int, flags: int) -> None:
        # The thread may have been killed.
        with contextlib.suppress(OSError):
            fcntl.ioctl(self._listener, _SEND, _RESPONSE.pack(self._id, value, error, flags))


def wake_in_place(listener: int) -> None:
    """Has both sides take turns on one processor, which is several times quicker. From Linux 6.6."""
    with contextlib.suppress(OSError):
        fcntl.ioctl(listener, _SET_FLAGS, _WAKE_IN_PLACE)


def let_all_through() -> None:
    """Allows every call that the listener on standard input reports, until no process has the filter."""
    waiting = select.poll()
    waiting.register(0, select.POLLIN)
    while waiting.poll()[0][1] & select.POLLIN:
        with contextlib.suppress(OSError):
            Stopped(0).let_through()
