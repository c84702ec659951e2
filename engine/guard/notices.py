"""Collects what the guard or the hooks kept a re-drive from doing, and words it for the verdict."""

import collections
import contextlib
import enum
import os
from collections.abc import Callable, Iterable, Iterator, Sequence

import attrs

from redrive.engine.guard import client
from redrive.engine.guard.client import Kind
from redrive.scheduler.origins import short_path

TOOL_FIX = "move it into a function marked @redrive.tool"
# The pytest plugin looks for these words.
_REFUSED, _DIVERTED = (
    "Refused, since a replay never touches the world: ",
    "Written only to a throwaway copy: ",
)
NATIVE_READ = "Read by native code, "
HEADINGS = _REFUSED, _DIVERTED, NATIVE_READ
_FIX = f"To have that recorded, {TOOL_FIX}."
_LOADING_FIX = (
    "The agent's module does that as it is loaded: "
    'move it into a tool, a redrive.resource or the block `if __name__ == "__main__":`.'
)
_MOST = 80


class Phase(enum.Enum):
    """What the process was doing at a notice. Phases nest, and the first listed counts."""

    LIBRARY = "an installed package is being imported, or is setting itself up"
    LOADING = "the agent's module is being loaded"
    RUN = "the agent runs"
    AROUND = "before or after the run"


@attrs.frozen
class Notice:
    """One thing that was refused, diverted to the throwaway copy, or read unseen."""

    kind: Kind
    # A file's path, or else words such as "a connection to 127.0.0.1:5432".
    what: str
    phase: Phase
    # False if the Python hooks saw it.
    is_native: bool = True


# The notices of the present re-drive, in order.
kept: dict[Notice, None] = {}
# Refusals that the run has yet to be stopped for.
_unheeded: collections.deque[Notice] = collections.deque()
# Files that Python's own `open` read outside the agent, such as sources. The supervisor cannot tell.
read_by_python: set[str] = set()
# Those that it opened there to write.
written_by_python: set[str] = set()
# Reports what exit handlers and finalizers try after the verdict, each on a line of its own.
late: Callable[[str], object] | None = None
# What the guard of this process does not cover.
unguarded: str | None = f"{client.UNGUARDED}: this system has no guard for them"
# Each adds a notice if a stand-in has been used, which no supervisor sees.
stand_in_checks: list[Callable[[], None]] = []
_phases: collections.Counter[Phase] = collections.Counter()


def begin_drive(*, as_it_is: bool = False) -> None:
    """Starts a re-drive's notices. With `as_it_is`, a fork's throwaway copy starts from its parent's."""
    for each in (kept, _unheeded, read_by_python, written_by_python):
        each.clear()
    client.begin_drive(as_it_is)


def add(kind: Kind, what: str, *, is_native: bool = False) -> None:
    phase = next((each for each in Phase if _phases[each]), Phase.AROUND)
    if (notice := Notice(kind, what, phase, is_native)) not in kept:
        kept[notice] = None
        if is_native and kind is Kind.REFUSED and phase is Phase.RUN:
            _unheeded.append(notice)
        if late:
            for line in in_words([notice]):
                late(line)


def hear_supervisor(*, even_unflagged: bool = False) -> None:
    for kind, what in client.take_notices(even_unflagged=even_unflagged):
        add(Kind(kind), what, is_native=True)


def collect() -> list[Notice]:
    # The supervisor does not hear of each write to a copy that is open.
    hear_supervisor(even_unflagged=True)
    for look in stand_in_checks:
        look()
    return list(kept)


@contextlib.contextmanager
def during(phase: Phase) -> Iterator[None]:
    hear_supervisor()
    _phases[phase] += 1
    try:
        yield
    finally:
        hear_supervisor()
        _phases[phase] -= 1


def next_refusal() -> Notice | None:
    """The next refusal that the run has yet to be stopped for."""
    # A replay asks at every call, so the usual case costs only this test.
    if client.mailbox[client.HAS_NOTICES]:
        hear_supervisor()
    return _unheeded.popleft() if _unheeded else None


def lost_writes() -> list[str]:
    """The files that a live write could not really change, since they are in the throwaway copy."""
    hear_supervisor()
    return [short_path(each.what) for each in kept if each.kind is Kind.LOST]


def native_reads() -> list[str]:
    """The files that the agent read where no hook saw it."""
    reads = (each for each in collect() if each.kind is Kind.READ and each.phase is Phase.RUN)
    return [each.what for each in reads if each.what not in read_by_python]


def for_verdict() -> list[str]:
    return [*in_words(collect()), *of_what_is_unguarded()]


def of_what_is_unguarded() -> list[str]:
    return [f"Unguarded. {unguarded}."] if unguarded else []


def describe(notice: Notice) -> str:
    return f"a change to {short_path(notice.what)}" if notice.kind is Kind.DIVERTED else notice.what


def in_words(notices: Sequence[Notice]) -> list[str]:
    lines = []
    for heading, kinds in ((_REFUSED, (Kind.REFUSED, Kind.DROPPED)), (_DIVERTED, (Kind.DIVERTED,))):
        if found := [each for each in notices if each.kind in kinds]:
            # What lies in a folder that is named goes without saying.
            named = {each.what for each in found}
            things = listed(
                short_path(each.what) for each in found if os.path.dirname(each.what) not in named
            )
            is_loading = all(each.phase is Phase.LOADING for each in found)
            lines.append(f"{heading}{things}. {_LOADING_FIX if is_loading else _FIX}")
    if guessed := [short_path(each.what) for each in notices if each.kind is Kind.LET_THROUGH]:
        lines.append(f"Really changed by a library's thread, while a live write ran: {listed(guessed)}.")
    return lines


def listed(things: Iterable[str]) -> str:
    things = list(dict.fromkeys(things))
    more = len(things) - _MOST
    return ", ".join(things[:_MOST]) + (f", and {more:,} more" if more > 0 else "")
