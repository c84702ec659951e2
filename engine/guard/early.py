"""The fork that splits a command into a supervisor and a guarded child. It imports next to nothing.

So it can come first of all: each shared page is copied when it is touched, and in Python nearly all are.
"""

import _socket
import os
import posix
import signal

PASSED_ON = {
    signal.Signals[f"SIG{name}"] for name in ("INT", "TERM", "HUP", "QUIT", "USR1", "USR2", "ALRM", "ABRT")
}
# For the child, which may restart itself before it enters the guard.
_HANDED_ON = "_REDRIVE_GUARD"


def fork() -> tuple[int, int]:
    """Gives the child's id, or 0 in the child, and the descriptor of this side's end of a channel."""
    ours, theirs = (each.detach() for each in _socket.socketpair())
    # Not `os.fork`, which an IDE's debugger replaces with one that waits for the IDE.
    pid = posix.fork()
    os.close(theirs if pid else ours)
    return pid, ours if pid else theirs


def fork_for_good() -> tuple[int, int]:
    """Forks, and blocks in the parent the signals that it is to pass on to the child."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, PASSED_ON)
    pid, channel = fork()
    if not pid:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
    return pid, channel


def hand_on(channel: int) -> None:
    """Keeps the channel open across a restart of the interpreter, for `take_back`."""
    os.set_inheritable(channel, True)
    os.environ[_HANDED_ON] = str(channel)


def take_back() -> int | None:
    if (channel := os.environ.pop(_HANDED_ON, None)) is None:
        return None
    os.set_inheritable(int(channel), False)
    return int(channel)
