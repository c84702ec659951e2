"""Lets a run replay although it hit a cache that an earlier run of its process had filled.

A *fill* is what a function asked of the world while it computed one entry. The cache's first user logs that
as usual, and a copy is kept beside the entry. A later run that hits the entry logs the copy, marked `cached`.
Its replay has a cold cache, so it calls the function, and finds each answer in its own log.
"""

import collections
import weakref
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import attrs

from redrive.engine.events import revisions
from redrive.engine.run.active_run import ActiveRun, run_of
from redrive.engine.run.calls import BODY
from redrive.engine.secrets.scrubber import Lent
from redrive.scheduler.preemption.overstays import CALL, pass_sync_point
from redrive.scheduler.task import Task, acting_as, here
from redrive.store.events import Encoded, Event, MarkType

# These tie an event to its place in the run that logged it.
_OF_ITS_RUN = ("parent", "spins", "spun", "step", "late")
# A cache with a time limit reads one of these on a hit too.
_CLOCKS = ("time.monotonic", "time.time", "time.perf_counter")
# After so many entries with no fill and none with one, a function is taken to ask the world nothing.
_PROBES = 3

# Set in a server that leaves some requests unrecorded: runs a function in a run that is never stored.
in_a_throwaway_run: Callable[[Callable[[], Any]], Any] | None = None


class _Logged(NamedTuple):
    """An event, as the run that filled the cache logged it."""

    seq: int
    kind: str
    data: dict[str, Any]


@attrs.define(eq=False)
class _Fill:
    """What computing one entry logged, in order, with the fills of the cached functions that it used."""

    name: str
    parts: list["_Logged | _Fill"] = attrs.Factory(list)
    # The address of the value, which tells this entry from a later one under the same key.
    value: int = 0
    secrets: Lent = attrs.Factory(dict)
    # Whether a start-up made it, which every replay re-drives.
    is_of_a_startup: bool = False
    # Whether it slept or started a task, neither of which can be repeated at a hit.
    has_waited: bool = False

    @property
    def reads_only_clocks(self) -> bool:
        return all(type(each) is _Logged and each.data.get("source") in _CLOCKS for each in self.parts)


class Cache:
    """The fills of one cache's entries. It holds as many as the cache may, and no values."""

    def __init__(self, name: str, size: int | None) -> None:
        self._name, self._size = name, size
        self._fills: collections.OrderedDict[Hashable, _Fill] = collections.OrderedDict()
        self._probes = _PROBES

    @property
    def wants_the_worlds(self) -> bool:
        """Whether a look-up outside any run is of interest."""
        return bool(in_a_throwaway_run and (self._probes or self._fills))

    def clear(self) -> None:
        self._fills.clear()

    def look_up(self, key: Hashable, get: Callable[[], Any]) -> Any:
        """Gives what `get` does, which looks `key` up in the real cache and fills that on a miss."""
        if (task := here.task) is None:
            is_new = in_a_throwaway_run and self.wants_the_worlds and key not in self._fills
            if in_a_throwaway_run and is_new and here.thread is None and BODY.get() is None:
                self._probes -= bool(self._probes)
                return in_a_throwaway_run(lambda: self.look_up(key, get))
            return get()
        if not ((run := run_of(task)) and run.is_served and run.source.is_live):
            return get()
        fills = _runs.get(run) or _runs.setdefault(run, _RunsFills(run))
        fill = fills.begin(task, self._name)
        try:
            value = get()
        except BaseException:
            fills.end(task, is_own_entry=False)
            raise
        with acting_as(None):
            known = self._fills.get(key)
            is_hit = known is not None and known.value == id(value) and fill.reads_only_clocks
            is_new = not is_hit and bool(fill.parts or fill.has_waited or self._fills)
            fills.end(task, is_own_entry=is_new)
            if is_new:
                fill.value = id(value)
                self._keep(key, fill)
            elif known and is_hit:
                self._keep(key, known)
                fills.borrow(task, known)
        return value

    def _keep(self, key: Hashable, fill: _Fill) -> None:
        # Another thread may be doing the same.
        self._fills.pop(key, None)
        self._fills[key] = fill
        if self._size is not None and len(self._fills) > self._size:
            self._fills.popitem(last=False)


class _RunsFills:
    """The fills that one run is making, and those that its replay will have made."""

    def __init__(self, run: ActiveRun) -> None:
        self._run: ActiveRun = weakref.proxy(run)
        # By task: the innermost is last.
        self._open: dict[str, list[_Fill]] = {}
        self._had: set[_Fill] = set()
        self._made: list[_Fill] = []
        run.before_end.append(lambda run: self._clear_of_secrets(self._made))

    def begin(self, task: Task, name: str) -> _Fill:
        self._open.setdefault(task.path, []).append(fill := _Fill(name))
        self._run.journal.on_logged = self._note
        return fill

    def end(self, task: Task, *, is_own_entry: bool) -> None:
        """What is no entry of its own belongs to the fill around it."""
        fill = (stack := self._open[task.path]).pop()
        if stack:
            stack[-1].parts += [fill] if is_own_entry else fill.parts
        else:
            del self._open[task.path]
        if not self._open:
            self._run.journal.on_logged = None
        if is_own_entry:
            fill.parts, fill.is_of_a_startup = _repeatable(fill.parts), self._run.is_startup
            self._had.add(fill)
            if fill.parts:
                self._made.append(fill)
                self._clear_of_secrets([fill])

    def _note(self, seq: int, kind: str, task: str, data: dict[str, Any]) -> None:
        if data.get("cached"):
            return
        if kind in ("spawn", "timer"):
            for fill in self._open.get(task.rpartition("/")[0] if kind == "spawn" else task, ()):
                fill.has_waited = True
        elif data.get("type") == MarkType.REVISION:
            for fill in [fill for stack in list(self._open.values()) for fill in stack]:
                fill.parts = [_revised(each, data) for each in fill.parts]
        elif (stack := self._open.get(task)) and not (data.get("inner") and kind != "result"):
            stack[-1].parts.append(_Logged(seq, kind, data))

    def _clear_of_secrets(self, fills: list[_Fill]) -> None:
        """Again as the run ends, since a token is often recognised only when it is used."""
        secrets = self._run.secrets
        for fill in fills:
            for event in (each for each in fill.parts if type(each) is _Logged):
                for name in [name for name, each in event.data.items() if type(each) is Encoded]:
                    event.data[name] = secrets.scrub(event.data[name])
                    fill.secrets = fill.secrets | secrets.lend(event.data[name])

    def borrow(self, task: Task, fill: _Fill) -> None:
        if stack := self._open.get(task.path):
            stack[-1].parts.append(fill)
        self._log(task, fill)

    def _log(self, task: Task, fill: _Fill) -> None:
        if fill in self._had or fill.is_of_a_startup:
            return
        self._had.add(fill)
        run, seqs = self._run, dict[int, int]()
        if fill.has_waited or any(type(each) is _Logged and each.data.get("short") for each in fill.parts):
            text = f"{fill.name} was cached by an earlier run, whose work a replay cannot repeat"
            return run.warn_of(task, MarkType.MEMORY, f"{text}; fill it at start-up, or mark it as a tool")
        for part in fill.parts:
            if isinstance(part, _Fill):
                self._log(task, part)
                continue
            data: dict[str, Any] = {
                name: run.secrets.borrow(each, fill.secrets) if type(each) is Encoded else each
                for name, each in part.data.items()
            }
            if part.kind == "call":
                with acting_as(task):
                    pass_sync_point(CALL)
                data |= {"ordinal": task.ordinal("call", data["name"]), "label": "recorded"}
            elif "call" in data:
                data["call"] = seqs[data["call"]]
            run.output.flush()
            seqs[part.seq] = run.journal.log(part.kind, task.path, data | {"cached": True})


_runs: weakref.WeakKeyDictionary[ActiveRun, _RunsFills] = weakref.WeakKeyDictionary()


def _revised(part: _Logged | _Fill, revision: dict[str, Any]) -> _Logged | _Fill:
    if isinstance(part, _Fill) or part.seq != revision["of"]:
        return part
    event = revisions.revised(Event(part.seq, part.kind, "", 0, part.data), revision)
    return part._replace(data=dict(event.data))


def _repeatable(parts: list[_Logged | _Fill]) -> list[_Logged | _Fill]:
    """Copies of those that a replay needs, with each answer given at once."""
    kept: list[_Logged | _Fill] = []
    calls: set[int] = set()
    for part in parts:
        if isinstance(part, _Fill):
            kept.append(part)
            continue
        data = {name: each for name, each in part.data.items() if name not in _OF_ITS_RUN}
        if part.kind == "call" and data["type"] != "wait":
            calls.add(part.seq)
        elif part.kind in ("chunk", "result") and data["call"] in calls:
            data["at_once"] = True
        elif part.kind == "mark":
            if "call" in data or data["type"] not in (MarkType.OUTPUT, *MarkType.TROUBLE):
                continue
        elif part.kind != "read":
            continue
        kept.append(part._replace(data=data))
    return kept
