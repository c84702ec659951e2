"""Putting a process under the guard. The guard is for life, so it is always a new process that enters it."""

import contextlib
import functools
import socket
import sys
import warnings
from collections.abc import Callable, Collection
from pathlib import Path

import attrs

from redrive.engine.guard import client, folder, notices


@attrs.frozen
class Terms:
    # Only a re-drive that makes live calls has one, to log its new run in.
    store: Path | None = None
    has_live_tools: bool = False
    # The folder for the throwaway copies, made when it is needed.
    copies: str = attrs.Factory(folder.unused_name)


@functools.cache
def _is_supported() -> bool:
    if sys.platform != "linux":
        return False
    from redrive.engine.guard import seccomp

    return seccomp.is_supported()


def can_be_guarded() -> bool:
    """False too where the guard holds already."""
    return _is_supported() and not (client.is_supervised and not client.has_live_calls)


def flush_output() -> None:
    # The agent may have replaced, detached or closed the streams.
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError, OSError, ValueError):
            stream.flush()


def fork(*, for_good: bool = False) -> tuple[int, socket.socket]:
    from redrive.engine.guard import early

    flush_output()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        pid, channel = early.fork_for_good() if for_good else early.fork()
    return pid, socket.socket(fileno=channel)


def confine(channel: socket.socket, terms: Terms, keep: Collection[int] | None) -> None:
    """In the child. With `keep`, all other descriptors are the host's, and are replaced."""
    from redrive.engine.guard import confining

    client.is_supervised = client.lets_files_change = client.has_live_calls = False
    if keep is not None:
        from redrive.engine.guard import inherited_files

        inherited_files.replace_all({*keep, channel.fileno()})
    with channel:
        notices.unguarded = confining.confine(channel, terms.store, has_live_tools=terms.has_live_tools)
    _seal()


def _seal() -> None:
    # The supervisor needs none of what this imports.
    from redrive.engine.run import isolation

    isolation.seal_process()


def enter(
    terms: Terms | None = None,
    *,
    keep: Collection[int] | None = None,
    say: Callable[[str], object] = lambda line: None,
    owns_group: bool = False,
) -> None:
    """For a process that exists only to re-drive. Returns in a guarded fork, for which this one stands.

    `say` is told what is refused after the fork last asked. With `owns_group`, the group ends with the fork.
    """
    from redrive.engine.guard import early

    terms, made_early = terms or Terms(), early.take_back()
    if not can_be_guarded():
        return _seal()
    pid, channel = (0, socket.socket(fileno=made_early)) if made_early else fork(for_good=True)
    if pid:
        from redrive.engine.guard.supervisor import main_loop

        main_loop.stand_for(pid, channel, terms.copies, terms.store, say, owns_group=owns_group)
    return confine(channel, terms, keep)
