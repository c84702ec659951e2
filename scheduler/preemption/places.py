"""Reads a thread's stack: whether it can lose the baton there, and how a replay finds the place again."""

import dis
import functools
import gc
import itertools
import linecache
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from types import CodeType, FrameType
from typing import Any, NamedTuple

from redrive.scheduler.origins import is_users_frame
from redrive.scheduler.task import acting_as, here
from redrive.scheduler.unwinding import EDGE, GUESTS_EDGES

# These tables go by name; tests/scheduler/test_own_names.py checks that each name still exists.
# The modules that count on the baton, from one of their lines to the next.
_NEED_THE_BATON = (
    *("redrive.scheduler.", "redrive.store.", "redrive.adapters.stdlib.printing", "redrive.engine.debug."),
    *(f"redrive.engine.run.{name}" for name in ("calls", "reads", "active_run", "caveats", "encoder")),
)
# Their functions that do not, and through which the agent's or the standard library's code is called.
_WRAPPERS = frozenset(
    {
        *("job", "in_world", "__call__", "<lambda>", "_start", "acquire", "submit", "shutdown", "join"),
        *("retire_twins", "only_live", "prepare_to_go_live", "skip_or_leak"),
    }
)
_WRAPPER_CLASS = "UnloggedCall."
# Waits for the disk, a reader of the output, a debugger's user or a new thread. They end by themselves.
_OWN_WAITS = ("redrive.store.", "redrive.adapters.stdlib.printing", "redrive.engine.debug.")
# Where the world's part of a call or a read begins, which never needs the baton, and the agent's own work.
# Frames beyond these are waiting for that to end.
_BODIES = ("Call.capture", "Call.acapture", "Read.capture")
_BEGINNINGS = (*_BODIES, EDGE, "start_as.<locals>.run", "Handle._run", "unrolled_run")


class Place(NamedTuple):
    """An instruction, named so that it survives edits to other lines."""

    function: str
    checksum: int
    column: int


def stack_of(thread: int) -> FrameType | None:
    """The innermost frame of another thread, which may be running.

    Python 3.11 may collect garbage while it makes an object for a frame. A callback then lets that thread
    return from the frame, and the object points at freed memory. So all of them are made now, with that off.
    """
    if is_at_risk := sys.version_info < (3, 12) and gc.isenabled():
        gc.disable()
    try:
        frame = outer = sys._current_frames().get(thread)
        while outer:
            outer = outer.f_back
        return frame
    finally:
        if is_at_risk:
            gc.enable()


def _outwards(frame: FrameType | None) -> Iterator[FrameType]:
    while frame and frame.f_code.co_qualname not in _BEGINNINGS:
        yield frame
        frame = frame.f_back


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def needs_baton(frame: FrameType) -> bool:
    """Whether the thread is inside a function of ours that must not run beside another thread."""
    frames = list(_outwards(frame))
    beginning = frames[-1].f_back if frames else frame
    name = beginning and beginning.f_code.co_qualname
    if name in _BODIES:
        return False
    if beginning and name == EDGE:
        frames = _without_launchers(frames, _module(beginning))
    return any(_module(each).startswith(_NEED_THE_BATON) and not _is_wrapper(each.f_code) for each in frames)


def _is_wrapper(code: CodeType) -> bool:
    return code.co_name in _WRAPPERS or code.co_qualname.startswith(_WRAPPER_CLASS)


def _without_launchers(frames: list[FrameType], module: str) -> list[FrameType]:
    """Leaves out helpers of `EDGE` that called the agent. They are only waiting for it, as `EDGE` is."""
    inner = frames[:]
    while inner and _module(inner[-1]) == module:
        inner.pop()
    return inner if len(inner) < len(frames) and any(map(is_users_frame, inner)) else frames


def is_in_our_own_wait(frame: FrameType) -> bool:
    return any(
        _module(each).startswith(_OWN_WAITS) or each.f_code.co_name == "start_as" for each in _outwards(frame)
    )


def is_importing(frame: FrameType) -> bool:
    return any(_module(each).startswith(("importlib.", "_frozen_importlib")) for each in _outwards(frame))


def users_place(frame: FrameType) -> Place | None:
    """The place of the user's innermost frame. A host's frames do not count, since a replay has no host."""
    own = itertools.takewhile(lambda each: each.f_code.co_qualname not in GUESTS_EDGES, _outwards(frame))
    return next(map(_place_of, filter(is_users_frame, own)), None)


def places_of(frame: FrameType, *, is_agent: bool) -> list[Place]:
    """The innermost place, and the user's place that led to it. The world's work has only the latter."""
    theirs = (each for each in _outwards(frame) if is_agent and not _module(each).startswith("redrive."))
    found = (next(map(_place_of, theirs), None), users_place(frame))
    return list(dict.fromkeys(filter(None, found)))


def _place_of(frame: FrameType) -> Place | None:
    spots = _spots(frame.f_code)
    spot = spots.get(frame.f_lasti) or next((spots[at] for at in spots if at > frame.f_lasti), None)
    return spot and Place(_function(frame), *spot)


def _function(frame: FrameType) -> str:
    return f"{_module(frame)}:{frame.f_code.co_qualname}"


@functools.lru_cache(1024)
def _spots(code: CodeType) -> dict[int, tuple[int, int]]:
    """The checksum and column of each instruction that a tracer is told of, and of the cache after it."""
    spots, spot = {}, None
    steps = {step.offset: step for step in dis.get_instructions(code)}
    for offset in range(0, len(code.co_code), 2):
        if step := steps.get(offset):
            at, spot = step.positions, None
            if at and at.lineno and step.opname != "RESUME":
                line = linecache.getline(code.co_filename, at.lineno)
                indent = len(line) - len(line.lstrip())
                # Nested expressions may share a start or an end, but not both.
                text = (
                    f"{line.strip()} {(at.end_lineno or 0) - at.lineno} {(at.end_col_offset or 0) - indent}"
                )
                spot = zlib.crc32(text.encode(errors="replace")), (at.col_offset or 0) - indent
        if spot:
            spots[offset] = spot
    return spots


class Breakpoint:
    """A one-shot tracer, which calls `on_hit` when this thread's agent is about to run `places[0]`.

    It stands in front of any other tracer, such as a debugger's, until it is removed.
    """

    def __init__(self, places: Sequence[Place], on_hit: Callable[[], None]) -> None:
        self._place, self._within, self._on_hit = places[0], places[1:], on_hit
        self._name = self._place.function.partition(":")[2]
        self._other: Any = sys.gettrace()
        self._is_set = True
        self._undo: dict[int, Callable[[], None]] = {}
        # Python 3.12 reports no bytecode unless some frame has asked before tracing begins.
        (lambda: sys._getframe())().f_trace_opcodes = True
        sys.settrace(self)
        for frame in _outwards(sys._getframe()):
            self._watch(frame, frame.f_trace)

    def remove(self) -> None:
        self._is_set, other = False, self._other
        # Python 3.12 crashes on a frame that asks for bytecodes with no tracer, if another thread has one.
        while self._undo:
            self._undo.popitem()[1]()
        if sys.gettrace() is self:
            sys.settrace(other)

    def __call__(self, frame: FrameType, event: str, arg: object) -> Any:
        is_in_front = sys.gettrace() is self
        theirs = self._other and self._other(frame, event, arg)
        if is_in_front and sys.gettrace() is not self:
            # The other has left, or has put itself in front again.
            self._other = sys.gettrace()
            sys.settrace(self)
        return self._watch(frame, theirs or frame.f_trace) or theirs

    def _watch(self, frame: FrameType, other: Any) -> Any:
        if not self._is_set or frame.f_code.co_qualname != self._name:
            return None
        with acting_as(None):
            offsets = {at for at, spot in _spots(frame.f_code).items() if spot == self._place[1:]}
        if not offsets or _function(frame) != self._place.function:
            return None
        had_bytecodes = frame.f_trace_opcodes

        def undo() -> None:
            frame.f_trace_opcodes = had_bytecodes
            if frame.f_trace is trace:
                frame.f_trace = other

        def trace(frame: FrameType, event: str, arg: object) -> None:
            if other and (had_bytecodes or event != "opcode"):
                other(frame, event, arg)
            if event == "return" and id(frame) in self._undo:
                self._undo.pop(id(frame))()
            elif self._is_set and event == "opcode" and frame.f_lasti in offsets and self._is_hit(frame):
                self.remove()
                self._on_hit()
                # Before Python 3.13 a copy of the variables is written back now, over the others' changes.
                _ = frame.f_locals

        self._undo[id(frame)], frame.f_trace = undo, trace
        frame.f_trace_opcodes = True
        return trace

    def _is_hit(self, frame: FrameType) -> bool:
        if here.task is None:
            return False
        with acting_as(None):
            return not needs_baton(frame) and all(each == users_place(frame) for each in self._within)
