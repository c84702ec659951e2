"""The debugger's end inside a re-drive: runs the agent until a goal is met, and then answers the session."""

import contextlib
import io
import linecache
import os
import posix
import sys
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from types import ModuleType
from typing import Any, NoReturn, Protocol

from redrive.engine.debug.evaluation import Evaluator, summary
from redrive.engine.debug.following import FollowedReplay, FollowedRun
from redrive.engine.debug.index import actor_of
from redrive.engine.debug.inspector import Inspector
from redrive.engine.debug.positions import Failed, Frame, Position, TaskState, View
from redrive.engine.debug.replay_process import SharedProgress
from redrive.engine.debug.search import Search, Searching
from redrive.engine.debug.stacks import LiveFrame, TaskStacks
from redrive.engine.debug.ticks import Tick, Ticks
from redrive.engine.program.replay_setup import ReplaySetup
from redrive.engine.replayer import Verdict, replay_startup
from redrive.engine.run.answers import Answer
from redrive.engine.sources.replay.checks import SyntheticReads
from redrive.engine.sources.replay.verdict_builder import VerdictBuilder
from redrive.scheduler.baton import AgentThread
from redrive.scheduler.task import acting_as, here
from redrive.store.events import Event, FunctionEntry, Mark


class Goal(Protocol):
    """What a re-drive is running for: to reach a position, to search, or to be stepped through by pdb."""

    def wants_ticks(self, seq: int) -> bool:
        """Whether to go line by line from this event to the next."""

    def look(self, now: Position, tick: Tick | None, stacks: Callable[[], TaskStacks]) -> bool:
        """Is called at each event and each tick. Says whether the goal is met."""

    def report(self, pipe: Connection) -> None: ...


class Driver:
    """Replays the run, checks its goal at each event and tick, and pauses the agent where that is met.

    While the agent is paused, the session's request NAME is answered by the method `_do_NAME`.
    """

    def __init__(self, setup: ReplaySetup, pipe: Connection, progress: SharedProgress) -> None:
        self._setup, self._pipe, self._progress = setup, pipe, progress
        recording = setup.recording
        self._verdict = VerdictBuilder(recording, setup.changed, setup.options.ref, strict=False)
        self._verdict.folder = setup.folder
        self._source = FollowedReplay(recording, self._verdict, self._on_event)
        self._run = FollowedRun(self._source, setup.secrets)
        self._ticks = Ticks(self._run.scheduler, self._on_tick)
        # Separate from the replay's, since an expression that draws a number must not take it from the agent.
        self._clock = SyntheticReads(recording.start)
        self._evaluator = Evaluator(self._clock, self._source.made_up_and_settings()[1], setup.secrets)
        self._goal: Goal = GoTo(Position())
        self._event: Event = recording.start
        self._tick_count = 0
        self._tick: Tick | None = None
        # The task of the tick before.
        self._before: str | None = None
        self._stacks: TaskStacks | None = None
        self._inspector: Inspector | None = None

    def drive(self) -> NoReturn:
        with self._setup.set_for(self._run, replay_startup) as agent:
            self._check_goal()
            ending = self._run.drive(agent)
            error = self._run.scheduler.stopped_by or ending.error
            report = self._verdict.divergence or f"The agent stopped{f': {summary(error)}' if error else '.'}"
            self._pipe.send(Failed(str(report), self._event.seq))
            posix._exit(0)

    def _on_event(self, event: Event) -> None:
        if event.seq <= self._event.seq:
            return
        if self._ticks.is_on and (task := self._ticks.task):
            # Whatever the last line did is then seen at a tick, and not only at the event.
            self._on_tick(Tick(task))
        self._event, self._tick_count, self._ticks.task, self._before = event, 0, None, None
        self._progress.reach(event.seq)
        self._clock.reach(event)
        self._check_goal()

    def _on_tick(self, tick: Tick) -> None:
        self._tick, self._tick_count = tick, self._tick_count + 1
        self._check_goal()
        self._tick, self._before = None, tick.task.path

    def _check_goal(self) -> None:
        while self._goal.look(Position(self._event.seq, self._tick_count), self._tick, self._task_stacks):
            self._answer_session()
        self._stacks = None
        if self._goal.wants_ticks(self._event.seq) != self._ticks.is_on:
            self._ticks.turn_off() if self._ticks.is_on else self._ticks.turn_on()

    def _task_stacks(self) -> TaskStacks:
        if self._stacks is None:
            event, tick = self._event, self._tick
            actor = tick.task.path if tick else actor_of(event)
            run, failure = self._run, None
            if run.error and tick is None:
                failure = "main" if run.has_returned else event.task, run.error
            elif isinstance(event, Mark) and tick is None and (error := sys.exception()):
                failure = event.task, error
            self._stacks = TaskStacks(run, actor, failure, self._module())
        return self._stacks

    def _module(self) -> ModuleType:
        """The agent's main module, or an empty stand-in before a script has begun."""
        entry = self._setup.recording.start.entry
        if isinstance(entry, FunctionEntry) or self._run.scheduler.passes:
            name = entry.module if isinstance(entry, FunctionEntry) else "__main__"
            return sys.modules.get(name) or ModuleType(name)
        stand_in = ModuleType("__main__")
        sources = self._setup.recording.sources
        kept = [sources.get(name) for name in (f"{entry.module}.__main__", entry.module or "__main__")]
        if source := next(filter(None, kept), None):
            stand_in.__file__ = os.path.join(self._setup.folder, source["path"])
        return stand_in

    def _answer_session(self) -> None:
        """Keeps the agent paused, and answers requests until one sets a new goal."""
        scheduler, goal = self._run.scheduler, self._goal
        current = here.thread if isinstance(here.thread, AgentThread) else scheduler.main
        # With no holder, the loops on other threads would spin on their overdue timers.
        holder, scheduler.holder = scheduler.holder, scheduler.holder or current
        self._source.is_paused = True
        try:
            goal.report(self._pipe)
            while self._goal is goal:
                request, *args = self._pipe.recv()
                handle: Callable[..., Any] = getattr(self, f"_do_{request}")
                if (answer := handle(*args)) is not None:
                    self._pipe.send(answer)
        except BaseException:
            # The session is gone, or this is a fault of ours. The agent must see neither.
            with contextlib.suppress(OSError):
                self._pipe.send(Failed(f"The debugger failed:\n{traceback.format_exc()}", self._event.seq))
            posix._exit(0)
        self._do_forget()
        scheduler.holder, self._source.is_paused = holder, False

    def _do_go(self, position: Position) -> None:
        self._goal = GoTo(position)

    def _do_search(self, search: Search) -> None:
        self._goal = Searching(search, self._setup.recording.log.events(), self._evaluator)

    def _do_pdb(self, task: str, level: int) -> None:
        stack, last = self._task_stacks().stack(task), len(self._setup.recording.log) - 1
        self._goal = Stepping(self._pipe, self._evaluator, self._run, stack, level, last)

    def _do_view(self, task: str, is_after_line: bool) -> View:
        """Describes the position, and selects a frame: the innermost of the user's own.

        That is the line that makes the call, read or output, or that waits for the answer. At a failure it is
        the line that raised, and at the start or the end the module's top level.
        """
        stacks, tick = self._task_stacks(), self._tick
        stacks.shown_at, entered = None, None
        if tick:
            task = (is_after_line and self._before) or tick.task.path
        if tick and tick.frame and is_after_line and task == tick.task.path:
            # What has just run is the frame's last line or, if it is only being entered, its caller's.
            stacks.shown_at = tick.frame, tick.last_line
            entered = tick.frame if tick.kind == "call" else None
        stack = stacks.stack(task)
        own = [level for level, live in enumerate(stack) if live.is_own and live.frame is not entered]
        verdict = Verdict(self._setup.recording, self._verdict, Answer("ok", {}), self._setup.file_notes)
        return View(
            Position(self._event.seq, self._tick_count, is_after_line),
            task,
            [live.described() for live in stack],
            own[-1] if own else len(stack) - 1,
            failure=str(verdict.failure) if verdict.failure else None,
            notes=verdict.notes(),
        )

    def _do_stack(self, task: str) -> list[Frame]:
        return [live.described() for live in self._task_stacks().stack(task)]

    def _do_tasks(self) -> list[TaskState]:
        return self._task_stacks().tasks()

    def _do_lines(self, file: str) -> list[str]:
        return linecache.getlines(file)

    def _do_ask(self, question: str, task: str, level: int, events: Any, *args: Any) -> Any:
        stacks = self._task_stacks()
        if not (self._inspector and self._inspector.is_open):
            self._inspector = Inspector(stacks, self._evaluator, self._pipe, events)
        return self._inspector.ask(question, stacks.stack(task)[level], *args)

    def _do_forget(self) -> None:
        """Throws away whatever expressions have changed."""
        if self._inspector:
            self._inspector.close()
            self._inspector = None


class GoTo:
    """The goal of reaching a position.

    An event that a replay passes over, such as one in a tool's body, has the state of the next that it meets.
    """

    def __init__(self, target: Position) -> None:
        self._target = target

    def wants_ticks(self, seq: int) -> bool:
        return self._target.tick > 0 and seq == self._target.seq

    def look(self, now: Position, tick: Tick | None, stacks: Callable[[], TaskStacks]) -> bool:
        return now >= self._target

    def report(self, pipe: Connection) -> None:
        """Sends nothing, since nobody waits for a spare."""


class Stepping:
    """The goal of letting pdb step line by line, until the user quits or the run ends."""

    def __init__(
        self,
        pipe: Connection,
        evaluator: Evaluator,
        run: FollowedRun,
        stack: list[LiveFrame],
        level: int,
        last: int,
    ) -> None:
        # It imports much that a re-drive has no other use for.
        from redrive.engine.debug.stepper import Stepper

        self._console, self._last = _Console(pipe), last
        self._stepper = Stepper(evaluator.apart, self._console)
        own = [live for live in stack if live.is_own or live is stack[level]]
        self._stepper.begin(
            run.live.get(stack[level].task),
            [(live.frame, live.line) for live in own],
            own.index(stack[level]),
        )
        self._now: Position | None = None

    def wants_ticks(self, seq: int) -> bool:
        return True

    def look(self, now: Position, tick: Tick | None, stacks: Callable[[], TaskStacks]) -> bool:
        if tick and self._now:
            self._stepper.on_tick(tick)
        self._now = now
        return self._stepper.is_done or now.seq >= self._last

    def report(self, pipe: Connection) -> None:
        ended = "" if self._stepper.is_done else "The run has ended.\n"
        pipe.send((self._console.written + ended, self._now))


class _Console(io.TextIOBase):
    """pdb's terminal, relayed to the session. A request for a line carries the output since the last."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe, self.written = pipe, ""

    def write(self, text: str) -> int:
        self.written += text
        return len(text)

    def readline(self, size: Any = -1) -> Any:
        text, self.written = self.written, ""
        with acting_as(None):
            self._pipe.send(text)
            return self._pipe.recv()
