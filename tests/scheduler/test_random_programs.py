import json
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).with_name("programs.py")
RUNTIMES = {"trio": "Cancelled", "asyncio": "TimeoutError", "threads": "Empty"}


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_random_program_replays_identically(project, runtime):
    """The last line of standard error names the seed that failed."""
    recorded = project.python(PROGRAMS, "record", 0, 60, runtime)
    replayed = project.python(PROGRAMS, "replay", 0, 60, runtime)
    traces = [json.loads(line) for line in recorded.stdout.splitlines()]
    assert len(traces) == 60
    assert "redrive" not in recorded.stderr
    assert [json.loads(line) for line in replayed.stdout.splitlines()] == traces
    assert {RUNTIMES[runtime], "True"} <= {str(value) for trace in traces for *_, value in trace}
    assert project.python(PROGRAMS, "cut", 0, 60, runtime).stdout.split() == ['"incomplete"'] * 60
    assert runtime == "asyncio" or "choice" in {event["kind"] for event in project.events("seed3")}


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_program_goes_another_way_each_time_it_is_recorded(project, runtime):
    def orders():
        traces = project.python(PROGRAMS, "record", 0, 20, runtime).stdout.splitlines()
        project.redrive("rm", *(f"seed{seed}" for seed in range(20)))
        return [[step[:2] for step in json.loads(trace)] for trace in traces]

    assert sum(one != other for one, other in zip(orders(), orders(), strict=True)) > 10
