"""Ten times the events, and ten times the tasks. Each size has new processes, whose peak memory counts."""

import statistics
from collections.abc import Iterator

from bench import Bench, Done
from figures import judged, number, table

_TARGET = 1.3
# A call and its result. A task adds its spawn and its exit to two of those.
_EVENTS_IN = {"works:calls": 2, "works:tasks": 6}


def _measure(bench: Bench, work: str, runtime: str, size: int, rounds: int, modes: int) -> list[list[Done]]:
    subject, done = bench.subject("redrive"), []
    for count in (3, *[size] * rounds):
        done.append([subject.record(work, runtime, count), *([subject.replay()] if modes > 1 else [])])
    subject.close()
    return [list(each) for each in zip(*done[1:], strict=True)]


def _rows(bench: Bench, work: str, runtime: str, size: int, rounds: int, *modes: str) -> Iterator[list[str]]:
    sizes = size, 10 * size
    both = (_measure(bench, work, runtime, each, rounds, len(modes)) for each in sizes)
    for mode, *runs in zip(modes, *both, strict=True):
        costs = [
            statistics.median(done.seconds for done in each) / (count * _EVENTS_IN[work]) * 1e6
            for each, count in zip(runs, sizes, strict=True)
        ]
        peaks = [each[0].peak_bytes / 1e6 for each in runs]
        # Tasks that live at once must take room.
        growth = judged(peaks[1] / peaks[0], 1.1 if work == "works:calls" else float("inf"))
        time = judged(costs[1] / costs[0], _TARGET)
        yield [
            f"{mode} on {runtime}",
            ", ".join(map(number, costs)),
            time,
            ", ".join(map(number, peaks)),
            growth,
        ]


def _table(what: str, size: int, rows: list[list[str]]) -> list[str]:
    return [table([f"{size:,} and {10 * size:,} {what}", "µs an event", "ratio", "peak MB", "ratio"], rows)]


def events(bench: Bench) -> list[str]:
    """One run of each, and replays only on the last runtime: they are long, and read the log alike."""
    size, rows = bench.size(100_000), []
    for runtime in bench.runtimes:
        modes = ("recorded", "replayed") if runtime == bench.runtimes[-1] else ("recorded",)
        rows += _rows(bench, "works:calls", runtime, size // 2, 1, *modes)
    return _table("events", size, rows)


def tasks(bench: Bench) -> list[str]:
    size, rows = bench.size(1000), []
    for runtime in bench.runtimes:
        rows += _rows(bench, "works:tasks", runtime, size, 1, "recorded", "replayed")
    return _table("tasks", size, rows)
