"""What a guarded process says to its supervisor. In any other process all of this does nothing.

A request is an `ioctl` that the filter hands over, so it works from any thread or fork, and names its sender.
"""

import contextlib
import enum
import json
import struct
from collections.abc import Iterator, Sequence
from typing import Any

# No descriptor. As the folder of an absolute path, where it is ignored, it gets a call past the filter.
UNWATCHED = 0x7FFF_0000
MAILBOX_SIZE = 1 << 15
UNGUARDED = "Native code and child processes were not kept from the world"


class Request(enum.IntEnum):
    BEGIN_DRIVE = 0x7264_0001
    COPY_DRIVE = enum.auto()
    TAKE_NOTICES = enum.auto()
    PERMIT_ONCE = enum.auto()
    PERMIT = enum.auto()
    END_PERMIT = enum.auto()
    BEGIN_BODY = enum.auto()
    END_BODY = enum.auto()


is_supervised = False
# Whether some calls may go to the world, as in a rerun.
has_live_calls = False
# Whether the hooks leave changes to files to the supervisor.
takes_over = False
# The supervisor writes here: a first byte that says that it has notices, and when asked, the notices.
mailbox = bytearray(MAILBOX_SIZE)


def _send(request: Request, buffer: bytearray | int = 0) -> None:
    if is_supervised:
        import fcntl

        while True:
            with contextlib.suppress(InterruptedError):
                fcntl.ioctl(UNWATCHED, request, buffer)
                return


def begin_drive(as_it_is: bool) -> None:
    """This process and its children get a throwaway copy of their own, and their own notices."""
    mailbox[0] = 0
    _send(Request.COPY_DRIVE if as_it_is else Request.BEGIN_DRIVE, mailbox)


def take_notices(*, even_unflagged: bool) -> list[list[Any]]:
    found = []
    while mailbox[0] or (even_unflagged and is_supervised):
        even_unflagged = False
        _send(Request.TAKE_NOTICES, reply := bytearray(MAILBOX_SIZE))
        found += json.loads(reply.rstrip(b"\0"))
    return found


def permit_once() -> None:
    """Lets this thread's next change through."""
    _send(Request.PERMIT_ONCE)


@contextlib.contextmanager
def permitted() -> Iterator[None]:
    """Lets all that this thread does through."""
    if not has_live_calls:
        yield
        return
    _send(Request.PERMIT)
    try:
        yield
    finally:
        _send(Request.END_PERMIT)


@contextlib.contextmanager
def live_body(agents_threads: Sequence[int], *, may_change_files: bool) -> Iterator[None]:
    """A function that the user made live may start processes, and hand its work to a library's threads."""
    message = bytearray(MAILBOX_SIZE)
    struct.pack_into(f"{len(agents_threads) + 1}i", message, 0, may_change_files, *agents_threads)
    _send(Request.BEGIN_BODY, message)
    try:
        yield
    finally:
        _send(Request.END_BODY, int(may_change_files))
