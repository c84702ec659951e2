"""What no order of a recording's answers can show."""

from collections.abc import Iterator

from redrive.engine.explore.job import Job, Survey
from redrive.engine.logs.history import over_http
from redrive.store.events import CallEvent

_MOST_CALLS = 3


def unseen(job: Job, survey: Survey) -> Iterator[str]:
    """Why no search of this recording can be exhaustive."""
    recording = job.setup.recording
    yield from recording.unchecked
    yield from recording.memory
    # A function that is explored with no recording has a log of one event.
    if recording.end is None and len(recording.log) > 1:
        yield "whatever came after the end of the log, which was cut short"
    for call in survey.cut_short[:_MOST_CALLS]:
        yield f"an answer to {call}, which was cancelled when recorded. --fakes can give one."
    if any(survey.counts.values()) and (tools := sorted(_hiding_tools(job))):
        yield f"the inside of {', '.join(tools)}. To open tools, explore the script, or record with --open."


def _hiding_tools(job: Job) -> set[str]:
    """The tools that change their context, and those that may write and make calls of their own."""
    events = job.setup.recording.events()
    callers = {each.parent for each in events if isinstance(each, CallEvent) and each.inner}
    return {
        entry.call.name
        for entry in job.calls.by_seq.values()
        if entry.call.type == "tool"
        and (any(each.changes for each in entry.answers) or (entry.bit and entry.call.seq in callers))
    }


def inside_clients(job: Job) -> Iterator[str]:
    """A request is answered above its client's pool, so what overlapping ones do to that is not seen."""
    busy_until = -1
    for entry in job.calls.by_seq.values():
        if over_http(entry.call.type, entry.call.name):
            if entry.call.seq < busy_until:
                yield "the inside of the HTTP client, such as its pool of connections"
                return
            last = entry.stop or (entry.answers[-1] if entry.answers else None)
            busy_until = last.seq if last else len(job.setup.recording.log)
