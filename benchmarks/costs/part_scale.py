"""Ten times the events, and ten times the tasks. Each size has new processes, whose peak memory counts."""

import itertools
from collections.abc import Iterable, Iterator

from bench import Bench, Done
from figures import Samples, number, table, times

_MODES = "recorded", "replayed"
# A call and its result. A task adds its spawn and its exit to two of those.
_EVENTS_IN = {"works:calls": 2, "works:unbroken": 2, "works:tasks": 6}


def _measure(bench: Bench, work: str, runtime: str, size: int) -> tuple[Done, Done]:
    subject = bench.subject("redrive")
    for count in (3, size):
        done = subject.record(work, runtime, count), subject.replay()
    subject.close()
    return done


def _rows(bench: Bench, work: str, size: int, *, unit: int, rounds: int) -> Iterator[list[str]]:
    sizes, costs, peaks = (size, 10 * size), Samples(), Samples()
    for _, runtime, each in itertools.product(range(rounds), bench.runtimes, sizes):
        for mode, done in zip(_MODES, _measure(bench, work, runtime, each // unit), strict=True):
            costs.taken[runtime, mode, each].append(done.seconds / (each // unit * _EVENTS_IN[work]) * 1e6)
            peaks.taken[runtime, mode, each].append(done.peak_bytes / 1e6)
    for runtime, mode in itertools.product(bench.runtimes, _MODES):
        small, large = keys = [(runtime, mode, each) for each in sizes]
        yield [
            f"{mode} on {runtime}{', never waiting' * (work == 'works:unbroken')}",
            " and ".join(map(number, sizes)),
            " and ".join(map(costs.cell, keys)),
            times(costs.ratio(large, small)),
            " and ".join(number(peaks.median(key)) for key in keys),
            times(peaks.ratio(large, small)),
        ]


def _table(what: str, rows: Iterable[list[str]]) -> list[str]:
    return [table(["run", what, "µs an event", "ratio", "peak MB", "ratio"], list(rows))]


def events(bench: Bench) -> list[str]:
    """A run this long evens out its own noise."""
    rows = [
        row
        for work in ("works:calls", "works:unbroken")
        for row in _rows(bench, work, bench.size(100_000), unit=_EVENTS_IN[work], rounds=1)
    ]
    return _table("events", rows)


def tasks(bench: Bench) -> list[str]:
    rows = _rows(bench, "works:tasks", bench.size(1000), unit=1, rounds=bench.rounds)
    return _table("tasks", rows)
