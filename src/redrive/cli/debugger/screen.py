"""What the debugger prints. Text from the run is never taken for markup or for terminal escapes."""

import itertools
import os
import sys
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.text import Text

from redrive._describe.timeline import Timeline
from redrive.cli.terminal import encodable, inert
from redrive.engine.debug.index import Index
from redrive.engine.debug.positions import Frame, Stop, TaskState
from redrive.engine.events.wording import count
from redrive.scheduler import real
from redrive.scheduler.origins import short_path
from redrive.store.memory import MemoryLog

Piece = str | tuple[str, str]
_TASK, _PLACE, _NUMBER = "cyan", "green", "bold"
_NARROWEST = 60
# Seconds before progress is first shown, and between two lines where they cannot overwrite each other.
_QUIET, _BETWEEN_LINES = 0.3, 2.0
_BAR = 24


def file_name(file: str) -> str:
    _, installed, inside = file.rpartition("-packages/")
    return inside if installed else short_path(file).removeprefix(f"{os.path.dirname(os.__file__)}/")


def place(frame: Frame) -> str:
    name = file_name(frame.file)
    return f"{name}:{frame.line}, in {frame.function}" if frame.line else f"{name}, top level"


def describe(index: Index, seq: int) -> str:
    """Describes an event in the words of `redrive show`."""
    if seq == 0:
        return "start"
    call = index.call_of(seq)
    log = MemoryLog(
        index.log.id, index.whole([0, *([seq] if call is None else [call, *index.answers.get(call, [])])])
    )
    log.active = index.log.active
    timeline = Timeline(log, everything=True)
    return {event.seq: timeline.describe(event) for event in log.kept}[seq] or index.events[seq].kind


class Screen:
    """Prints stops, stacks, listings and tasks to standard output, in colour at a terminal."""

    def __init__(self, make_room: Callable[[], None]) -> None:
        self._make_room = make_room
        self._console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)

    @property
    def width(self) -> int:
        return max(self._console.width, _NARROWEST) if sys.stdout.isatty() else 160

    def line(self, *pieces: Piece, fold: bool = False) -> None:
        self._make_room()
        text = Text()
        for piece in pieces:
            words, style = (piece, "") if isinstance(piece, str) else piece
            text.append(encodable(inert(words[: self.width] if fold else words)), style)
        if fold and text.cell_len >= self.width:
            text.truncate(self.width - 4)
            text.append("...")
        self._console.print(text)

    def text(self, text: str, style: str = "") -> None:
        for line in text.split("\n"):
            self.line((line.expandtabs(), style))

    def notes(self, stop: Stop) -> None:
        for note in stop.notes:
            self.text(f"Note: {note}", "yellow")

    def stop(self, stop: Stop, index: Index) -> None:
        self.notes(stop)
        if stop.failure:
            self.text(stop.failure, "red")
            self.line(("The session stands at the last good event.", "red"))
        for number in stop.breakpoints:
            self.line((f"Breakpoint {number}", "bold"))
        for change in stop.changes:
            self.line(
                (f"Watch {change.number}: {change.expression}", "bold"),
                " was changed by ",
                (stop.task, _TASK),
            )
            old, new = _from_near_the_difference(change.old or "no value", change.new, self.width - 8)
            self.line("  old: ", (old, "red"), fold=True)
            self.line("  new: ", (new, "green"), fold=True)
        if stop.is_between:
            self.line((f"After event {stop.seq}", _NUMBER), " in ", (stop.task, _TASK))
        else:
            task = index.events[stop.seq].task
            self.line(
                (f"Event {stop.seq}", _NUMBER),
                " in ",
                (task, _TASK),
                ": ",
                describe(index, stop.seq),
                fold=True,
            )
        if stop.frame.line:
            self.frame(stop.frame, stop.task if stop.is_between else index.events[stop.seq].task)

    def frame(self, frame: Frame, task: str, label: str = "  ") -> None:
        other = [", of task ", (frame.task, _TASK)] if frame.task != task and frame.line else []
        self.line(label, (place(frame), _PLACE if frame.is_own else "dim"), *other)  # type: ignore[arg-type]
        if frame.code:
            self._code(f"{' ' * len(label)}  ", [frame.code.expandtabs()])

    def stack(self, stack: list[Frame], selected: int | None, task: str, *, unfold: bool) -> None:
        """Prints frames numbered from the innermost, as gdb does, with that one last, as Python does."""
        folded: list[Frame] = []
        for level, frame in enumerate(stack):
            if not (frame.is_own or unfold or level == selected):
                folded.append(frame)
                continue
            self._folded(folded)
            self.frame(frame, task, f"{'>' if level == selected else ' '} #{len(stack) - 1 - level:<2} ")
        self._folded(folded)

    def _folded(self, frames: list[Frame]) -> None:
        if frames:
            packages = dict.fromkeys(
                file_name(each.file).partition("/")[0].removesuffix(".py") for each in frames
            )
            self.line((f"      ... {count(len(frames), 'frame')} in {', '.join(packages)}", "dim"), fold=True)
        frames.clear()

    def listing(self, lines: list[str], first: int, last: int, current: int) -> None:
        for number, text in enumerate(
            self._highlighted([each.rstrip("\n").expandtabs() for each in lines]), 1
        ):
            if first <= number <= last:
                margin = f"{number:>4} {'->' if number == current else '  '} "
                self._console.print(Text.assemble((margin, "bold" if number == current else "dim"), text))

    def _code(self, margin: str, lines: list[str]) -> None:
        for text in self._highlighted(lines):
            self._console.print(Text.assemble(margin, text))

    def _highlighted(self, lines: list[str]) -> list[Text]:
        lines = [encodable(inert(line)) for line in lines]
        if not self._console.color_system:
            return list(map(Text, lines))
        from rich.syntax import Syntax

        whole = Syntax("", "python", theme="ansi_dark").highlight("\n".join(lines))
        return list(whole.split("\n", allow_blank=True))[: len(lines)]

    def tasks(self, tasks: list[TaskState], selected: str) -> None:
        rows = list(_tree(tasks))
        widest = max((len(label) for label, _ in rows), default=0)
        for label, task in rows:
            state = f"waits for {task.waits_for}" if task.waits_for else task.status
            where = [(f"  ({place(task.frame)})", _PLACE)] if task.frame else []
            mark = "* " if task.path == selected else "  "
            self.line(mark, (label.ljust(widest), _TASK), f"  {state}", *where)

    def event(self, index: Index, seq: int, mark: str = "  ") -> None:
        number = f"{mark}{seq:>{len(str(index.last))}}  "
        self.line((number, _NUMBER), (index.events[seq].task, _TASK), "  ", describe(index, seq), fold=True)


def _tree(tasks: list[TaskState]) -> Iterator[tuple[str, TaskState]]:
    """Indents each task under its parent. Paths stay whole, so that one can be pasted into `task`."""
    above: list[str] = []
    for task in tasks:
        above = [*(path for path in above if task.path.startswith(f"{path}/")), task.path]
        yield "  " * (len(above) - 1) + task.path, task


def _from_near_the_difference(old: str, new: str, room: int) -> tuple[str, str]:
    same = sum(1 for _ in itertools.takewhile(bool, map(str.__eq__, old, new)))
    if max(len(old), len(new)) <= room or same < room // 2:
        return old, new
    return f"...{old[same - room // 4 :]}", f"...{new[same - room // 4 :]}"


class Progress:
    """Shows how far a long move has got, on standard error."""

    def __init__(self) -> None:
        self._due: float | None = None
        self._is_shown = False

    def __call__(self, reached: int, goal: int) -> None:
        now, is_terminal = real.monotonic(), sys.stderr.isatty()
        if self._due is None:
            self._due = now + (_QUIET if is_terminal else _BETWEEN_LINES)
        if now < self._due:
            return
        reached = min(reached, goal)
        words = f"Re-driving: event {reached:,} of {goal:,}" if reached else "Starting the agent"
        if is_terminal:
            filled = _BAR * reached // max(goal, 1)
            sys.stderr.write(f"\r\x1b[K[{'#' * filled}{'-' * (_BAR - filled)}] {words}")
            self._is_shown = True
        elif reached:
            sys.stderr.write(f"{words}\n")
            self._due = now + _BETWEEN_LINES
        sys.stderr.flush()

    def clear(self) -> None:
        if self._is_shown:
            sys.stderr.write("\r\x1b[K")
            sys.stderr.flush()
        self._due, self._is_shown = None, False
