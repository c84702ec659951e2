"""Forced thread switches, at locks and between bytecodes, by which explore and `--chaos` look for races."""

import dis
import functools
import sys
from collections.abc import Callable
from types import CodeType, FrameType

from redrive.scheduler.origins import Origin, is_users_frame, origin_of
from redrive.scheduler.task import Task, acting_as, here
from redrive.scheduler.unwinding import EDGE

LOCK, BYTECODE = "lock", "bytecode"
# A loop repeats itself, so only its first rounds are worth interrupting.
MOST_VISITS = 50
_Tracer = Callable[[FrameType, str, object], None]
# An enum's members are slow to look up.
_PLUMBING, _PROJECT = Origin.PLUMBING, Origin.PROJECT
# Another thread can only tell the difference at these.
_SHARING = ("ATTR", "GLOBAL", "NAME", "DEREF", "SUBSCR", "SLICE", "CONTAINS_OP", "FOR_ITER")
_CALLS = ("CALL", "PRECALL", "CALL_KW", "CALL_FUNCTION_EX")
# Each of these waits, or is followed by an offer. A switch at the locks inside would show nothing more.
_WITH_INCIDENTAL_LOCKS = frozenset(
    {
        *("Condition.wait", "Condition._is_owned", "start_as", "join", "ThreadPoolExecutor.submit"),
        *("shutdown", "Future.result", "Executor.map.<locals>.result_iterator", "as_completed", "wait"),
    }
)


def offer_switch(at: str) -> bool:
    """Lets the other threads run here, if the run's source wants that."""
    task, thread = here.task, here.thread
    if task is None or thread is None or not _offering(at):
        return False
    if at == LOCK and not _is_worth_offering(task):
        return False
    with acting_as(None):
        is_wanted = task.scheduler.world.switches(task, at)
    if is_wanted:
        thread.let_others_run()
    return is_wanted


def _offering(at: str) -> bool:
    task, thread = here.task, here.thread
    if task is None or thread is None:
        return False
    scheduler = task.scheduler
    return (
        at in scheduler.switches_at
        and len(scheduler.threads) > 1
        and not scheduler.over
        and bool(thread.held)
    )


def _is_worth_offering(task: Task) -> bool:
    frame: FrameType | None = sys._getframe(2)
    with acting_as(None):
        while frame and origin_of((code := frame.f_code).co_filename) is Origin.PLUMBING:
            if code.co_qualname in _WITH_INCIDENTAL_LOCKS:
                return False
            frame = frame.f_back
    return (
        not frame or task.ordinal(code.co_filename, f"{code.co_firstlineno} {frame.f_lasti}") <= MOST_VISITS
    )


def trace_bytecodes() -> None:
    """Offers a switch between the bytecodes that this thread runs: the user's, and some libraries'."""
    # Hashing code is slow. Keeping it keeps its address from being used again.
    tracers: dict[tuple[Task | None, int], tuple[_Tracer, CodeType]] = {}
    chosen: dict[int, tuple[bool, CodeType]] = {}

    def is_chosen(frame: FrameType, code: CodeType) -> bool:
        task = here.task
        if task is None or len(task.scheduler.threads) < 2:
            return False
        if id(code) not in chosen:
            with acting_as(None):
                module = str(frame.f_globals.get("__name__"))
                chosen[id(code)] = task.scheduler.switches_in(module, code), code
        return chosen[id(code)][0] and not _is_importing_a_library(frame)

    def on_call(frame: FrameType, event: str, arg: object) -> _Tracer | None:
        code = frame.f_code
        origin = origin_of(code.co_filename)
        if origin is _PLUMBING:
            return None
        if _is_generated_for_plumbing(frame) if origin is _PROJECT else not is_chosen(frame, code):
            return None
        key = here.task, id(code)
        tracer = frame.f_trace = (tracers.get(key) or tracers.setdefault(key, (_tracer(code), code)))[0]
        frame.f_trace_opcodes, frame.f_trace_lines = True, False
        return tracer

    # Python 3.12 reports no bytecode unless some frame has asked before tracing begins.
    # This one has ended: a running one would crash 3.12.1, if another thread is being traced already.
    (lambda: sys._getframe())().f_trace_opcodes = True
    sys.settrace(on_call)


def _is_generated_for_plumbing(frame: FrameType) -> bool:
    """A named tuple's constructor has no file, and a switch in one of ours would split our own work."""
    is_generated = frame.f_code.co_filename == "<string>" and frame.f_globals.get("__name__") != "__main__"
    return is_generated and not is_users_frame(frame.f_back)


def _is_importing_a_library(frame: FrameType | None) -> bool:
    """The import holds a lock that the scheduler cannot see, and a warm process does not repeat it."""
    while frame and frame.f_code.co_name != "<module>" and frame.f_code.co_qualname != EDGE:
        frame = frame.f_back
    return frame is not None and origin_of(frame.f_code.co_filename) is Origin.LIBRARY


def _tracer(code: CodeType) -> _Tracer:
    """For one task. It soon stops offering in a loop, whose other rounds then cost little."""
    left = dict.fromkeys(_offsets(code), MOST_VISITS)

    def on_bytecode(frame: FrameType, event: str, arg: object) -> None:
        if frame.f_lasti not in left or event != "opcode" or not _offering(BYTECODE):
            return
        left[frame.f_lasti] -= 1
        if not left[frame.f_lasti]:
            del left[frame.f_lasti]
        if offer_switch(BYTECODE):
            if here.task:
                here.task.scheduler.on_switched_back()
            # Before Python 3.13 a copy of the variables is written back now, over the others' changes.
            _ = frame.f_locals

    return on_bytecode


@functools.cache
def _offsets(code: CodeType) -> frozenset[int]:
    return frozenset(
        step.offset
        for step in dis.get_instructions(code)
        if step.opname.endswith(_SHARING) or step.opname in _CALLS
    )
