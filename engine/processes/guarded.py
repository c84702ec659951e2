"""Puts a process under the guard. The guard cannot be lifted, so only a new process ever enters it."""

import functools
import socket
import sys
import warnings
from collections.abc import Callable, Collection
from pathlib import Path

import attrs

from redrive.engine.guard import client, folder, notices
from redrive.engine.processes.interpreters import flush_output


@attrs.frozen
class GuardOptions:
    """What a guarded process may do, and where its changes to files go."""

    # The store to log a new run in. Only a re-drive that makes live calls has one.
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
    """Whether this system has the guard, and this process is not fully under it already."""
    return _is_supported() and not (client.is_supervised and not client.has_live_calls)


def fork(*, for_good: bool = False) -> tuple[int, socket.socket]:
    """Returns the child's id, or 0 in the child, and this side's end of the channel to the other."""
    from redrive.engine.guard import early

    flush_output()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        pid, channel = early.fork_for_good() if for_good else early.fork()
    return pid, socket.socket(fileno=channel)


def confine(channel: socket.socket, terms: GuardOptions, keep: Collection[int] | None) -> None:
    """Enters the guard, in the child. With `keep`, all other open descriptors get stand-ins."""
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
    terms: GuardOptions | None = None,
    *,
    keep: Collection[int] | None = None,
    say: Callable[[str], object] = lambda line: None,
    owns_group: bool = False,
) -> None:
    """Forks, and returns only in the guarded child. This process supervises it, and exits as it does.

    `say` is told what is refused after the child last asked. With `owns_group`, the whole process group ends
    with the child.
    """
    from redrive.engine.guard import early

    terms, made_early = terms or GuardOptions(), early.take_back()
    if not can_be_guarded():
        return _seal()
    pid, channel = (0, socket.socket(fileno=made_early)) if made_early else fork(for_good=True)
    if pid:
        from redrive.engine.guard.supervisor import main_loop

        main_loop.supervise_and_exit(pid, channel, terms.copies, terms.store, say, owns_group=owns_group)
    return confine(channel, terms, keep)
