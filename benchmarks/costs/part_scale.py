"""Ten times the events, and ten times the tasks. Each size has new processes, whose peak memory counts."""

import math
from collections.abc import Iterable, Iterator

from bench import Bench, Done
from figures import judged, number, table

_TARGET = 1.3
# A call and its result. A task adds its spawn and its exit to two of those.
_EVENTS_IN = {"works:calls": 2, "works:tasks": 6}


def _measure(bench: Bench, work: str, runtime: str, size: int) -> tuple[Done, Done]:
    subject = bench.subject("redrive")
    for count in (3, size):
        done = subject.record(work, runtime, count), subject.replay()
    subject.close()
    return done


def _rows(bench: Bench, work: str, runtime: str, size: int, unit: int, growth: float) -> Iterator[list[str]]:
    sizes = size, 10 * size
    both = [_measure(bench, work, runtime, each // unit) for each in sizes]
    for mode, *runs in zip(("recorded", "replayed"), *both, strict=True):
        events = (each // unit * _EVENTS_IN[work] for each in sizes)
        costs = [done.seconds / count * 1e6 for done, count in zip(runs, events, strict=True)]
        peaks = [done.peak_bytes / 1e6 for done in runs]
        yield [
            f"{mode} on {runtime}",
            _pair(sizes),
            *(_pair(costs), judged(costs[1] / costs[0], _TARGET)),
            *(_pair(peaks), judged(peaks[1] / peaks[0], growth)),
        ]


def _pair(values: Iterable[float]) -> str:
    return " and ".join(map(number, values))


def _table(what: str, rows: list[list[str]]) -> list[str]:
    return [table(["run", what, "µs an event", "ratio", "peak MB", "ratio"], rows)]


def events(bench: Bench) -> list[str]:
    rows = []
    for runtime in bench.runtimes:
        rows += _rows(bench, "works:calls", runtime, bench.size(100_000), _EVENTS_IN["works:calls"], 1.1)
    return _table("events", rows)


def tasks(bench: Bench) -> list[str]:
    """Tasks that live at once must take room, so their memory has no target."""
    rows = []
    for runtime in bench.runtimes:
        rows += _rows(bench, "works:tasks", runtime, bench.size(1000), 1, math.inf)
    return _table("tasks", rows)
