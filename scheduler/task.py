"""Tasks, and `here`, which says who is running on this thread: a task of the agent, or the world.

Nearly everything imports this module, so it imports nothing of redrive's. The protocols at its end are the
parts of the scheduler that any code may reach from a task or from `here`.
"""

from __future__ import annotations

import functools
import re
import threading
from collections.abc import Callable, Iterator, Sized
from types import CodeType
from typing import Any, ParamSpec, Protocol, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


class Task:
    """One line of the agent's work: a thread, a trio or asyncio task, or a pool's job.

    Its path, such as `main/fetch#2`, names it the same way in every process.
    """

    __slots__ = ("__weakref__", "_counts", "has_ended", "path", "scheduler", "started_at", "step")

    def __init__(self, scheduler: TaskScheduler, path: str, step: int | None = None) -> None:
        self.scheduler = scheduler
        self.path = path
        self.step = step
        self.has_ended = False
        # The user's line that started it, as the world names lines.
        self.started_at: Any = None
        self._counts: dict[tuple[str, str], int] = {}

    def ordinal(self, kind: str, name: str) -> int:
        """Counts from 1, by name, so that an extra thing of one name renumbers no other."""
        count = self._counts[kind, name] = self._counts.get((kind, name), 0) + 1
        return count

    def spawn(self, name: str) -> Task:
        child = Task(self.scheduler, f"{self.path}/{name}#{self.ordinal('task', name)}", self.step)
        child.started_at = self.started_at
        with acting_as(None):
            self.scheduler.world.spawned(child)
        return child

    def exit(self, error: BaseException | None) -> None:
        self.has_ended = True
        with acting_as(None):
            self.scheduler.world.exited(self, error)


class _Here(threading.local):
    """Per-thread state. A context variable would not do: contexts are copied into the world's callbacks."""

    task: Task | None = None
    # Stays set while an agent's thread does the world's work.
    thread: TaskThread | None = None


here = _Here()


class acting_as:
    """Runs a block as `task`, or as the world if that is None."""

    __slots__ = ("_other",)

    def __init__(self, task: Task | None) -> None:
        self._other = task

    def __enter__(self) -> None:
        self._other, here.task = here.task, self._other

    def __exit__(self, *exc_info: object) -> None:
        # A thread that passed to the world inside the block stays there.
        here.task = self._other if here.thread else None


def ambient(fn: Callable[P, T]) -> Callable[P, T]:
    """Wraps `fn` to run as the world, whoever calls it, so that nothing it does is logged."""

    @functools.wraps(fn)
    def in_world(*args: P.args, **kwargs: P.kwargs) -> T:
        with acting_as(None):
            return fn(*args, **kwargs)

    return in_world


@functools.lru_cache(1 << 16)
def kind_of(path: str) -> str:
    """A path without its ordinals, which tasks that do the same work have in common."""
    return re.sub(r"#\d+", "", path)


# By the qualified name of a library's wrapper: how to get the user's function or coroutine out of it.
wrappers: dict[str, Callable[[Any], object]] = {}


def name_of(fn: Any, args: tuple[Any, ...] = ()) -> str:
    """The name of the user's function, inside the partials, contexts and libraries' handles that wrap it."""
    if isinstance(fn, functools.partial):
        return name_of(fn.func, fn.args + args)
    if getattr(fn, "__qualname__", None) == "Context.run" and args:
        return name_of(args[0], args[1:])
    if unwrap := wrappers.get(getattr(fn, "__qualname__", "")):
        return name_of(unwrap(fn))
    return str(getattr(fn, "__name__", type(fn).__name__))


class TaskWorld(Protocol):
    """The methods of `core.World` that concern a single task."""

    def woken(self, task: Task, fire: Callable[[], None]) -> None:
        """Something outside the run woke `task`. `fire` delivers that, once admitted."""

    def interrupted(self, task: Task, error: BaseException) -> None:
        """A signal's handler raised `error` in the main thread while it waited."""

    def clock(self, task: Task) -> float:
        """A fresh reading, on the scale of `time.monotonic`, to start a deadline from."""

    def switches(self, task: Task, at: str) -> bool:
        """Whether `task`'s thread is to let the others run, at this lock or bytecode."""

    def chose(self, task: Task, index: int) -> None: ...

    def spawned(self, task: Task) -> None: ...

    def exited(self, task: Task, error: BaseException | None) -> None: ...

    def inexact(self, task: Task, reason: str) -> None:
        """The order of the agent's work is no longer the scheduler's alone."""

    def leaked(self, task: Task, what: str, fix: str) -> None:
        """The agent is about to do something that the scheduler cannot follow. May refuse it."""


class TaskScheduler(Protocol):
    """The state of a task's run. `core.Scheduler` explains each field, and `scheduler_of` gives the rest."""

    over: bool
    stopped_by: BaseException | None
    is_threaded: bool
    shares_process: bool
    salt: str
    passes: int
    switches_at: frozenset[str]
    switches_in: Callable[[str, CodeType], bool]
    pools: dict[Any, Any]
    on_switched_back: Callable[[], None]

    @property
    def world(self) -> TaskWorld: ...

    @property
    def threads(self) -> Sized: ...


class TaskThread(Protocol):
    """The `AgentThread` that a task runs on."""

    task: Task
    held: list[None]
    is_guest: bool
    is_away: bool
    loop: TaskLoop | None

    @property
    def scheduler(self) -> TaskScheduler: ...

    @property
    def sync_points(self) -> TaskSyncPoints: ...

    def let_others_run(self) -> None: ...

    def resume(self, task: Task) -> None: ...


class TaskSyncPoints(Protocol):
    """That thread's `SyncPoints`."""

    def enter(self, kind: str, to_body: bool = False) -> None: ...

    def rejoin(self, kind: str | None) -> None: ...


class TaskLoop(Protocol):
    """The event loop that a thread is running: a `runtimes.loop.Loop`, which `current_loop` gives in full."""

    home: Task

    def post(self, task: Task, fn: Callable[[], object]) -> None: ...

    def nudge(self) -> None: ...

    def interrupt(self, error: BaseException) -> None: ...

    def coroutines(self) -> Iterator[tuple[Task, Any]]: ...

    def callbacks_left(self) -> Iterator[str]: ...
