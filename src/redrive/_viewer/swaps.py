"""Finds the two events that changed places at each departure, in a finding and in its recording."""

import bisect
import collections
from collections.abc import Container, Hashable, Mapping, Sequence
from typing import NamedTuple

from redrive.engine.explore.names import Actor, Actors, name_actors
from redrive.store.events import ChoiceEvent, Mark, SpawnEvent
from redrive.store.log import Log
from redrive.store.writing.amending import earlier_heads

# One event's number in each of the two runs. A run may end without it.
Twins = tuple[int | None, int | None]
# Each event of a log, by what it is in any order.
Keyed = Mapping[Hashable, int]


class Move(NamedTuple):
    """One of the two events of a departure."""

    events: Twins
    # Where a run stops short of the event: the last that its task did, such as the call that it answers.
    waiting: Twins = (None, None)


# The move that went ahead in the finding, and the one that it overtook.
Swap = tuple[Move, Move]
_NO_MOVE = Move((None, None))


def swapped_events(a: Log, b: Log, in_a: Keyed, in_b: Keyed) -> list[Swap]:
    """Empty unless one of the runs is a finding that was made from the other."""
    if _was_found_in(b, a):
        return _swaps(a, b, in_a, in_b)
    if _was_found_in(a, b):
        return [(_mirrored(ahead), _mirrored(overtaken)) for ahead, overtaken in _swaps(b, a, in_b, in_a)]
    return []


def _mirrored(move: Move) -> Move:
    return Move(move.events[::-1], move.waiting[::-1])


def actor_names(a: Log, b: Log, shown: Sequence[Container[int | None]]) -> list[dict[int, str]]:
    """For each run, what the finding's report calls the task of each event that is `shown`."""
    found = []
    everyone: list[Actor] = []
    for log, seqs in zip((a, b), shown, strict=True):
        actors = Actors(events := list(log.events()))
        found.append({each.seq: actors.behind(each) for each in events if each.seq in seqs})
        # The recording goes first, since a report numbers tasks in its order.
        everyone = [*everyone, *actors] if log.start.finding else [*actors, *everyone]
    names = name_actors({actor for side in found for actor in side.values()}, everyone)
    return [{seq: names[actor] for seq, actor in side.items()} for side in found]


def _was_found_in(finding: Log, recording: Log) -> bool:
    parent = finding.start.parent
    if not (finding.start.finding and parent):
        return False
    return parent.head == recording.head or parent.head in earlier_heads(recording)


def _swaps(recording: Log, finding: Log, in_recording: Keyed, in_finding: Keyed) -> list[Swap]:
    saved = finding.start.finding
    assert saved
    twin_of = {seq: in_recording[key] for key, seq in in_finding.items() if key in in_recording}
    recorded, found = _acts(recording), _acts(finding)

    def next_act(task: str, at: int) -> Move:
        done = bisect.bisect_left(found[task], at)
        own = _nth(found[task], done)
        if own in twin_of:
            return Move((twin_of[own], own))
        # It ended otherwise, or the finding stops short of it. Its place is after the task's last act.
        last = found[task][done - 1] if done else None
        after = 0 if last is None else twin_of.get(last)
        twin = None if after is None else _nth(recorded[task], bisect.bisect(recorded[task], after))
        return Move((twin, own), (None, last if own is None else None))

    swaps = []
    for (taken, passed), at in zip(saved.departures, saved.departed_at, strict=False):
        # Neither a fault in the task's own call nor an interruption of a busy agent overtakes one event.
        is_single = taken[0] == passed[0] or passed[1].startswith("after ")
        swaps.append((next_act(taken[0], at), _NO_MOVE if is_single else next_act(passed[0], at)))
    return swaps


def _acts(log: Log) -> dict[str, list[int]]:
    """By task, the events that show it going on, rather than being started, switched or printed for."""
    acts = collections.defaultdict(list)
    for event in log.events():
        is_of_a_body = event.inner or (isinstance(event, Mark) and event.call is not None)
        if not (is_of_a_body or isinstance(event, SpawnEvent | ChoiceEvent)):
            acts[event.task].append(event.seq)
    return acts


def _nth(seqs: list[int], index: int) -> int | None:
    return seqs[index] if index < len(seqs) else None
