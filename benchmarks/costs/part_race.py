"""Whether a replay gives three racing tasks their answers in the recorded order."""

import sys

from bench import Bench, Failed, Subject
from figures import table

_PEERS = "reeltime", "DBOS", "LangGraph", "vcrpy", "cassetter", "Retrace"


def _cell(subject: Subject, runtime: str, rounds: int) -> str:
    recorded = same = 0
    for _ in range(rounds):
        try:
            # A thread that fails leaves the others to finish.
            if len(subject.record("works:race", runtime, 3).result) == 12:
                recorded += 1
                subject.replay()
                same += 1
        except Failed as error:
            print(error, file=sys.stderr)
    return f"{same} of {recorded}" if recorded else "cannot record it"


def race(bench: Bench) -> list[str]:
    rows = []
    for name in ("redrive", *bench.peers(*_PEERS)):
        subject = bench.subject(name)
        cells = {each: _cell(subject, each, bench.rounds) for each in bench.runtimes_of(name)}
        subject.close()
        rows.append([name, *(cells.get(each, "") for each in bench.runtimes)])
    return [table(["replayed the same", *bench.runtimes], rows)]
