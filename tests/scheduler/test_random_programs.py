import json
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).with_name("programs.py")


@pytest.mark.parametrize("first", [0, 50, 100])
def test_a_random_program_replays_identically(project, first):
    """The last line of standard error names the seed that failed."""
    recorded = project.python(PROGRAMS, "record", first, first + 50)
    replayed = project.python(PROGRAMS, "replay", first, first + 50)
    traces = [json.loads(line) for line in recorded.stdout.splitlines()]
    assert len(traces) == 50
    assert "redrive" not in recorded.stderr
    assert [json.loads(line) for line in replayed.stdout.splitlines()] == traces
    assert {"Cancelled", "LookupError", "True"} <= {str(value) for trace in traces for *_, value in trace}
    assert "choice" in {event["kind"] for event in project.events(f"seed{first - first % 3 + 3}")}


def test_a_program_goes_another_way_each_time_it_is_recorded(project):
    def orders():
        traces = project.python(PROGRAMS, "record", 0, 20).stdout.splitlines()
        project.redrive("rm", *(f"seed{seed}" for seed in range(20)))
        return [[step[:2] for step in json.loads(trace)] for trace in traces]

    assert sum(one != other for one, other in zip(orders(), orders(), strict=True)) > 10
