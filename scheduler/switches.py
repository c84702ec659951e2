"""Places where a thread could lose the baton though it has no need to wait: locks and bytecodes."""

import dis
import functools
import sys
from types import CodeType, FrameType
from typing import Any

from redrive.scheduler.stacks import Origin, origin_of
from redrive.scheduler.task import acting_as, here

LOCK, BYTECODE = "lock", "bytecode"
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
    if task is None or thread is None:
        return False
    scheduler = task.scheduler
    if at not in scheduler.switches_at or len(scheduler.threads) < 2 or scheduler.over or not thread.held:
        return False
    with acting_as(None):
        is_wanted = (at != LOCK or not _is_incidental()) and scheduler.world.switches(task, at)
    if is_wanted:
        thread.let_others_run()
    return is_wanted


def _is_incidental() -> bool:
    frame: FrameType | None = sys._getframe(1)
    while frame and origin_of(frame.f_code.co_filename) is Origin.PLUMBING:
        if frame.f_code.co_qualname in _WITH_INCIDENTAL_LOCKS:
            return True
        frame = frame.f_back
    return False


def trace_bytecodes() -> None:
    """Offers a switch between the bytecodes that this thread runs of the user's own files."""
    # Python 3.12 reports no bytecode unless some frame has asked before tracing begins.
    sys._getframe().f_trace_opcodes = True
    sys.settrace(_on_call)


def _on_call(frame: FrameType, event: str, arg: object) -> Any:
    if origin_of(frame.f_code.co_filename) is not Origin.PROJECT:
        return None
    frame.f_trace = _on_bytecode
    frame.f_trace_opcodes, frame.f_trace_lines = True, False
    return _on_bytecode


def _on_bytecode(frame: FrameType, event: str, arg: object) -> Any:
    if event == "opcode" and frame.f_lasti in _offsets(frame.f_code) and offer_switch(BYTECODE):
        # Before Python 3.13 a copy of the variables is written back now, over the others' changes.
        _ = frame.f_locals
    return _on_bytecode


@functools.cache
def _offsets(code: CodeType) -> frozenset[int]:
    return frozenset(
        step.offset
        for step in dis.get_instructions(code)
        if step.opname.endswith(_SHARING) or step.opname in _CALLS
    )
