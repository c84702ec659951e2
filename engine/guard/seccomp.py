"""The filter that stops each watched system call, and the kernel's way of handing one to a supervisor."""

import contextlib
import ctypes
import errno
import fcntl
import functools
import os
import select
import socket
import struct
import termios
from collections.abc import Iterator

from redrive.engine.guard import kernel
from redrive.engine.guard.client import UNWATCHED, Request
from redrive.engine.guard.watched import WATCHED, Act, Watched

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
    """From now on each watched call waits for whoever has the descriptor that this gives."""
    program = _program(frozenset(Act), _NOTIFY)
    try:
        return _install(program, _NEW_LISTENER | _WAIT_KILLABLE)
    except OSError:
        # That flag is from Linux 5.19.
        return _install(program, _NEW_LISTENER)


def forbid(*acts: Act) -> bool:
    """With no supervisor: makes these fail. False if the kernel cannot."""
    try:
        _install(_program(frozenset(acts), _FAIL | errno.EPERM), 0)
    except OSError:
        return False
    return True


class Stopped:
    """One system call, whose thread waits for the answer."""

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
    """The two sides then take turns on one processor, which is several times quicker. From Linux 6.6."""
    with contextlib.suppress(OSError):
        fcntl.ioctl(listener, _SET_FLAGS, _WAKE_IN_PLACE)


def let_all_through() -> None:
    """For a process whose standard input is a listener. It ends with the last that has the filter."""
    waiting = select.poll()
    waiting.register(0, select.POLLIN)
    while waiting.poll()[0][1] & select.POLLIN:
        with contextlib.suppress(OSError):
            Stopped(0).let_through()
