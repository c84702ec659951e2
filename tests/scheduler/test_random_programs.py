import json
import os
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).with_name("programs.py")
COUNT = int(os.environ.get("REDRIVE_TEST_PROGRAMS", "20"))
RUNTIMES = {"trio": "Cancelled", "asyncio": "TimeoutError", "threads": "Empty"}


def order(trace):
    return [step[:2] for step in trace]


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_random_program_replays_identically_though_its_recordings_differ(project, runtime):
    """The last line of standard error names the seed that failed."""
    recorded = project.python(PROGRAMS, "record", 0, COUNT, runtime)
    replayed = project.python(PROGRAMS, "replay", 0, COUNT, runtime)
    traces = [json.loads(line) for line in recorded.stdout.splitlines()]
    assert len(traces) == COUNT
    assert "redrive" not in recorded.stderr
    assert [json.loads(line) for line in replayed.stdout.splitlines()] == traces
    assert {RUNTIMES[runtime], "True"} <= {str(value) for trace in traces for *_, value in trace}
    assert project.python(PROGRAMS, "cut", 0, COUNT, runtime).stdout.split() == ['"incomplete"'] * COUNT
    assert runtime == "asyncio" or "choice" in {event["kind"] for event in project.events("seed3")}

    # Or the replays would prove little.
    project.redrive("rm", *(f"seed{seed}" for seed in range(COUNT)))
    again = map(json.loads, project.python(PROGRAMS, "record", 0, COUNT, runtime).stdout.splitlines())
    assert sum(order(one) != order(other) for one, other in zip(traces, again, strict=True)) > COUNT / 2
