"""A read, a write and a replayed call."""

import json
import os
import subprocess

from bench import Bench, Subject
from environment import HERE, README, peers_python
from figures import Samples, table, times

_DURABLE, _CASSETTES = ("DBOS", "LangGraph"), ("vcrpy", "cassetter")
# Enough to dwarf the cost of beginning a run. A cassette or a checkpoint gets slower with its length.
_READS = {"bare": 3000, "redrive": 3000, "reeltime": 500}
_FEW = 100


def _sample(samples: Samples, subject: Subject, kind: str, runtime: str, size: int) -> None:
    """Of what a cassette takes to record, the request itself is not counted."""
    with samples.taking((kind, subject.name, runtime)) as taken:
        cost = subject.record("works:calls", runtime, size).seconds / size * 1e6
        request = samples.taken[kind, "bare HTTP", runtime][-1] if subject.name in _CASSETTES else 0
        taken.append(cost - request)
    if kind == "read" and not subject.name.startswith("bare"):
        with samples.taking(("replay", subject.name, runtime)) as taken:
            taken.append(subject.replay().seconds / size * 1e6)


def _plot(bench: Bench, samples: Samples, names: list[str]) -> str:
    def of(kind: str, name: str) -> dict[str, list[float]]:
        keys = {each: (kind, name, each) for each in bench.runtimes}
        return {each: samples.taken[key] for each, key in keys.items() if samples.median(key) is not None}

    drawn = json.dumps({kind: {name: of(kind, name) for name in names} for kind in ("read", "replay")})
    subprocess.run([peers_python(), HERE / "plot.py", bench.plot], input=drawn, text=True, check=True)
    link = os.path.relpath(bench.plot, README.parent)
    return f"![The cost of a read and of its replay, by recorder]({link})"


def calls(bench: Bench) -> list[str]:
    readers = ["bare", "redrive", *bench.peers("reeltime", *_DURABLE, "bare HTTP", *_CASSETTES)]
    writers = ["LMDB", "redrive", *bench.peers(*_DURABLE)]
    cases = [("read", bench.subject(name), _READS.get(name, _FEW)) for name in readers]
    cases += [
        ("write", bench.subject(name, synced=True), _FEW * (1 if name in _DURABLE else 3)) for name in writers
    ]
    samples, warming = Samples(), Samples()
    for round in range(1 + bench.rounds):
        for kind, subject, size in cases:
            for runtime in bench.runtimes_of(subject.name):
                _sample(
                    samples if round else warming, subject, kind, runtime, bench.size(size) if round else 3
                )

    def cells(kind: str, name: str) -> list[str]:
        return [samples.cell((kind, name, each)) for each in bench.runtimes]

    def ratios(kind: str, what: str, *others: str) -> list[str]:
        found = (
            samples.ratio((kind, "redrive", each), *((kind, other, each) for other in others))
            for each in bench.runtimes
        )
        return [what, *map(times, found)]

    replayers = [name for name in readers if not name.startswith("bare")]
    shown = {"read": readers, "write": writers, "replay": replayers}
    own = [[kind, *cells(kind, "redrive")] for kind in shown]
    others = [
        [kind, name, *cells(kind, name)]
        for kind, names in shown.items()
        for name in names
        if name != "redrive"
    ]
    compared = [
        ratios("read", "a read, to reeltime's", "reeltime"),
        ratios("read", "a read, to the cheaper of DBOS's and LangGraph's steps", *_DURABLE),
        ratios("read", "a read, to what the cheaper cassette adds to a request", *_CASSETTES),
        ratios("write", "a write, to two synced LMDB commits", "LMDB"),
        ratios("replay", "a replayed call, to the fastest peer's", *replayers[1:]),
    ]
    plots = [] if bench.alone else [_plot(bench, samples, replayers)]
    unit = f"µs a call, median of {bench.rounds}"
    return [
        table([unit, *bench.runtimes], own),
        table([unit, "by", *bench.runtimes], others),
        table(["redrive's ratio", *bench.runtimes], (row for row in compared if any(row[1:]))),
        *plots,
    ]
