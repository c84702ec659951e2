"""The requests that a guarded process sends to its supervisor. In any other process they do nothing.

A request is an `ioctl` that the filter hands over, so it works from any thread or fork, and names its sender.
"""

import contextlib
import contextvars
import enum
import json
import os
import threading
from collections.abc import Iterator
from typing import Any

from redrive.store.system import after_fork

# No descriptor. As the folder of an absolute path, where it is ignored, it gets a call past the filter.
UNWATCHED = 0x7FFF_0000
MAILBOX_SIZE = 1 << 15
LOOK_UP = "a look-up of a host's name"
UNGUARDED = "Native code and child processes were not kept from the world"


class Request(enum.IntEnum):
    """The `ioctl` number of each request. The function that sends it says what it means."""

    BEGIN_DRIVE = 0x7264_0001
    COPY_DRIVE = enum.auto()
    TAKE_NOTICES = enum.auto()
    MAKE_FOLDER = enum.auto()
    AGENTS_TURN = enum.auto()
    LOOK_UP = enum.auto()
    PERMIT_ONCE = enum.auto()
    PERMIT = enum.auto()
    END_PERMIT = enum.auto()
    BEGIN_BODY = enum.auto()
    END_BODY = enum.auto()


class Kind(enum.StrEnum):
    """What happened to a system call that the supervisor leaves a notice about."""

    # The caller got an error that it did not get when recorded.
    REFUSED = "refused"
    # Refused too, but its sender expects no answer, as with a datagram.
    DROPPED = "dropped"
    # A file was changed in the throwaway copy.
    DIVERTED = "diverted"
    # A live write came to a file that is in the throwaway copy.
    LOST = "lost"
    # A file was really changed by a library's thread, which was taken to work for a live write.
    LET_THROUGH = "let through"
    # A file was opened to be read.
    READ = "read"


is_supervised = False
# Whether some calls may go to the world, as in a rerun.
has_live_calls = False
# Whether the hooks let code outside the agent change files: the supervisor, or the user, answers for that.
lets_files_change = False
# The supervisor writes these flags: whether it has notices, whether the throwaway copy is empty, and
# whether that is without any file of an installed package.
mailbox = bytearray(MAILBOX_SIZE)
HAS_NOTICES, IS_UNCHANGED, LIBRARIES_ARE_UNCHANGED = 0, 1, 2
# So that the tasks and threads which a live function starts get a permit too.
HAS_PERMIT = contextvars.ContextVar("redrive.permit", default=False)


class _ThisThread(threading.local):
    """Whether the supervisor knows this thread as the agent's, so that it need not be told again."""

    is_the_agents = False


_this_thread = _ThisThread()


def set_supervised(*, is_live: bool) -> None:
    global is_supervised, lets_files_change, has_live_calls
    is_supervised, lets_files_change, has_live_calls, mailbox[IS_UNCHANGED] = True, True, is_live, True
    mailbox[LIBRARIES_ARE_UNCHANGED] = True


def _send(request: Request, buffer: bytearray | int = 0) -> None:
    if is_supervised:
        import fcntl

        while True:
            with contextlib.suppress(InterruptedError):
                fcntl.ioctl(UNWATCHED, request, buffer)
                return


def begin_drive(as_it_is: bool) -> None:
    """Gives this process and its children a throwaway copy of their own, and their own notices."""
    _send(Request.COPY_DRIVE if as_it_is else Request.BEGIN_DRIVE, mailbox)


def take_notices(*, even_unflagged: bool) -> list[list[Any]]:
    found = []
    while mailbox[HAS_NOTICES] or (even_unflagged and is_supervised and not mailbox[IS_UNCHANGED]):
        even_unflagged = False
        _send(Request.TAKE_NOTICES, reply := bytearray(MAILBOX_SIZE))
        found += json.loads(reply.rstrip(b"\0"))
    return found


def make_folder(path: str) -> None:
    """Makes a folder in the throwaway copy, with no notice. Native code may go on to write there."""
    if is_supervised:
        _send(Request.MAKE_FOLDER, bytearray(os.fsencode(path).ljust(MAILBOX_SIZE, b"\0")))


def _ask_permission(request: Request) -> None:
    _this_thread.is_the_agents = False
    _send(request)


def permit_once() -> None:
    """Lets this thread's next change through."""
    _ask_permission(Request.PERMIT_ONCE)


def looking_up() -> None:
    """Says that this thread will connect to each address of a host, only in order to sort them."""
    _ask_permission(Request.LOOK_UP)


def begin_permit() -> None:
    _ask_permission(Request.PERMIT)


def end_permit() -> None:
    _send(Request.END_PERMIT)


@contextlib.contextmanager
def permitted(is_wanted: bool = True) -> Iterator[None]:
    """Lets all that this thread does through."""
    if not (is_wanted and has_live_calls):
        yield
        return
    token = HAS_PERMIT.set(True)
    begin_permit()
    try:
        yield
    finally:
        end_permit()
        HAS_PERMIT.reset(token)


def agents_turn() -> None:
    """Ends any permit that this thread has, and keeps it from being taken for a library's."""
    if not _this_thread.is_the_agents:
        _this_thread.is_the_agents = True
        _send(Request.AGENTS_TURN)


@contextlib.contextmanager
def live_body(is_write: bool) -> Iterator[None]:
    """Marks a function that the user made live, which may start processes and use a library's threads."""
    _send(Request.BEGIN_BODY, int(is_write))
    try:
        yield
    finally:
        _send(Request.END_BODY, int(is_write))


# The supervisor keeps the flags true only in a process that has begun a re-drive.
after_fork(lambda: mailbox.__setitem__(slice(IS_UNCHANGED, LIBRARIES_ARE_UNCHANGED + 1), bytes(2)))
