"""The stack of every task in a paused re-drive, and the variables of its frames."""

import _thread
import functools
import inspect
import itertools
import linecache
import sys
import traceback
from collections.abc import Iterator
from types import CodeType, FrameType, ModuleType
from typing import Any, NamedTuple

import attrs

from redrive.engine.debug.following import FollowedRun, frames_of_error, without_plumbing
from redrive.engine.debug.positions import Frame, TaskState
from redrive.scheduler.baton import AgentThread
from redrive.scheduler.deadlock import blocked_tasks
from redrive.scheduler.origins import is_users_frame
from redrive.scheduler.runtimes.loop import Frames, awaited_frames
from redrive.scheduler.unwinding import EDGE

# The functions in which an event loop runs a callback.
_LOOP_STEPS = ("AsyncioDriver._step", "Loop.read_mail")


@attrs.frozen(eq=False)
class Scope:
    """A copy of a frame's variables. It is safe in a fork, where other threads' frames are freed memory."""

    task: str
    code: CodeType
    globals: dict[str, Any]
    variables: dict[str, Any]
    is_own: bool


class LiveFrame(NamedTuple):
    """A real frame of a paused task, with the line to show for it."""

    task: str
    frame: FrameType
    line: int

    @property
    def is_own(self) -> bool:
        return is_users_frame(self.frame)

    def described(self) -> Frame:
        code, line = self.frame.f_code, self.line or 0
        text = linecache.getline(code.co_filename, line).strip()
        return Frame(self.task, code.co_name, code.co_filename, line, text, self.is_own, code.co_firstlineno)

    def scope(self) -> Scope:
        return Scope(self.task, self.frame.f_code, self.frame.f_globals, variables(self.frame), self.is_own)


def variables(frame: FrameType) -> dict[str, Any]:
    """Copies a frame's variables. Before Python 3.13 the frame's own copy would keep their values alive."""
    own = frame.f_locals
    found, code = dict(own), frame.f_code
    # A traced frame has that copy written back.
    if sys.version_info < (3, 13) and code.co_flags & inspect.CO_OPTIMIZED and frame.f_trace is None:
        for name in local_names(code):
            own.pop(name, None)
    return found


def local_names(code: CodeType) -> tuple[str, ...]:
    return *code.co_varnames, *code.co_cellvars, *code.co_freevars


def stand_in_frame(module: ModuleType) -> FrameType:
    """A frame with the module's variables, for when none of its code is running."""
    code = compile("__import__('sys')._getframe()", getattr(module, "__file__", None) or "<agent>", "eval")
    frame: FrameType = eval(code, vars(module))
    return frame


class TaskStacks:
    """The stacks of all live tasks at one moment, gathered from threads and suspended coroutines."""

    def __init__(
        self,
        run: FollowedRun,
        actor: str | None,
        failure: tuple[str, BaseException] | None,
        module: ModuleType,
    ) -> None:
        """`failure` is a task and its error, whose traceback has the frames if the task has none left."""
        self._run, self._actor, self._failure, self._module = run, actor, failure, module
        self._on_threads: dict[str, Frames] = {}
        self._coroutines: dict[str, Any] = {}
        self._lent: dict[str, str] = {}
        # A line to show in place of the one that a frame has gone on to.
        self.shown_at: tuple[FrameType, int] | None = None

    @functools.cached_property
    def paths(self) -> list[str]:
        """The paths of the live tasks, each before those that it started."""
        tops = sys._current_frames()
        for thread in list(self._run.scheduler.threads):
            walk = traceback.walk_stack(tops[thread.ident]) if thread.ident in tops else ()
            self._assign_frames(thread, list(itertools.takewhile(_is_the_agents, walk))[::-1])
        order = {path: number for number, path in enumerate(self._run.live)}
        return sorted(order, key=lambda path: [(order.get(each, -1), each) for each in _lineage(path)])

    def _assign_frames(self, thread: AgentThread, stack: Frames) -> None:
        """Splits a thread's frames between its own task and the task that is running on it."""
        running = thread.waiter.task.path if thread.waiter else None
        if running is None and thread.ident == _thread.get_ident():
            running = self._actor
        if loop := thread.loop:
            depths = {frame: depth for depth, (frame, _) in enumerate(stack)}
            cut = None
            for task, coroutine in loop.coroutines():
                if (depth := depths.get(getattr(coroutine, "cr_frame", None))) is None:  # type: ignore[arg-type]
                    self._coroutines[task.path] = coroutine
                else:
                    running, cut = task.path, depth
            if cut is None:
                # It may be in a callback, which has no coroutine.
                steps = (at for at, (frame, _) in enumerate(stack) if frame.f_code.co_qualname in _LOOP_STEPS)
                cut = max(steps, default=len(stack))
            self._on_threads[loop.home.path] = stack[:cut]
            if running and without_plumbing(stack[cut:]):
                self._coroutines.pop(running, None)
                self._on_threads[running] = self._on_threads.get(running, []) + stack[cut:]
        elif running and running != thread.task.path and _is_in_job(stack):
            self._on_threads[running], self._lent[thread.task.path] = stack, running
        else:
            self._on_threads[thread.task.path] = stack

    def own_stack(self, path: str) -> list[LiveFrame]:
        """A task's frames, outermost first."""
        frames = self._on_threads.get(path, []) if path in self.paths else []
        frames = without_plumbing(frames + awaited_frames(self._coroutines.get(path)))
        if not frames and self._failure and self._failure[0] == path:
            return list(self._post_mortem(*self._failure))
        return [LiveFrame(path, frame, self._line(frame, line)) for frame, line in frames]

    def _line(self, frame: FrameType, line: int) -> int:
        return self.shown_at[1] if self.shown_at and self.shown_at[0] is frame else line

    def _post_mortem(self, path: str, error: BaseException) -> Iterator[LiveFrame]:
        for frame, line in frames_of_error(error):
            path = self._run.failed_in.get(id(frame), path)
            yield LiveFrame(path, frame, line)

    def stack(self, path: str) -> list[LiveFrame]:
        """A task's frames, after its parent's if a library started it and it has none of the user's."""
        stack: list[LiveFrame] = []
        for each in reversed(_lineage(path)):
            stack = self.own_stack(each) + stack
            if any(live.is_own for live in stack):
                return stack
        return [LiveFrame("main", self._stand_in, 0), *stack]

    @functools.cached_property
    def _stand_in(self) -> FrameType:
        return stand_in_frame(self._module)

    def all_frames(self) -> Iterator[LiveFrame]:
        """The frames of all tasks, those that last longest first."""
        yield LiveFrame("main", self._stand_in, 0)
        for path in dict.fromkeys([*self.paths, *(self._failure or ())[:1]]):
            yield from self.own_stack(path)

    def tasks(self) -> list[TaskState]:
        scheduler, paths = self._run.scheduler, self.paths
        waits = {each.path: each.waits_for for each in blocked_tasks(scheduler)}
        for thread in list(scheduler.threads):
            if thread.waiter and thread.waiter.fired:
                waits.pop(thread.waiter.task.path, None)
            if thread.loop and (home := thread.loop.home.path) not in self._coroutines:
                waits.setdefault(home, "its event loop to end")
        waits |= {worker: f"its job, {job}" for worker, job in self._lent.items()}

        def state(path: str) -> TaskState:
            own = [live for live in self.own_stack(path) if live.is_own]
            frame = own[-1].described() if own else None
            if path == self._actor:
                return TaskState(path, "running", None, frame)
            return TaskState(path, "waiting" if path in waits else "ready", waits.get(path), frame)

        return [state(path) for path in paths if not (path == "main" and self._run.has_returned)]


def _is_the_agents(entry: tuple[FrameType, int]) -> bool:
    return entry[0].f_code.co_qualname != EDGE


def _is_in_job(stack: Frames) -> bool:
    return any(frame.f_code.co_qualname == "as_job.<locals>.job" for frame, _ in stack)


def _lineage(path: str) -> list[str]:
    return list(itertools.accumulate(path.split("/"), "{}/{}".format))
