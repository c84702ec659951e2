"""Small helpers for starting and ending Python processes. The command line imports this first of all."""

import contextlib
import os
import re
import sys


def is_seed(text: object) -> bool:
    """Whether Python would start with this as PYTHONHASHSEED. A log may name any value."""
    return isinstance(text, str) and bool(re.fullmatch("[0-9]{1,10}", text)) and int(text) < 1 << 32


def is_honoured(flag: str) -> bool:
    """Whether a recording, and so its replays, can run under this flag of Python's."""
    return bool(re.fullmatch("-([bBOPqsuv]|[WX].+)", flag))


def usable_processors() -> int:
    """How many processors this process may run on. Only Linux can keep it to some of them."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def flush_output() -> None:
    # The agent may have replaced, detached or closed the streams.
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError, OSError, ValueError):
            stream.flush()


def how_it_ended(code: int) -> str:
    import signal

    return f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with code {code}"
