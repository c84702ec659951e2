"""Known bugs are found from a passing recording, and their corrected twins are left alone."""

import os
import re

import pytest

from support import bugs
from support.example_runs import QUIET

SEEDS = int(os.environ.get("REDRIVE_TEST_SEEDS", "1"))
REPLAYS = int(os.environ.get("REDRIVE_TEST_REPLAYS", "1"))
SCHEDULES = int(os.environ.get("REDRIVE_TEST_SCHEDULES", "12"))
ERRORS = {
    "b1": "AssertionError: {'total': 10}",
    "b2": "refund(...) was made twice",
    "b3": "The check nothing_was_wired",
    "b4": "pay(...) was made twice",
    "b5": "AssertionError",
    "b6": "AssertionError: [",
    "b7": "Deadlock",
    "b8": "Deadlock",
    "b9": "AssertionError",
    "b10": "AssertionError (b10_threads.py:25, in request)",
    "b11": "AssertionError",
}
# Whom the departures must name, in place of the framework's tasks.
NAMES = {
    "b1_pydantic_ai": {"add_tea", "add_milk"},
    "b2_flag_langgraph": {"billing", "shipping"},
    "b3_openai_agents": {"Teller", "screen"},
}
# The first replay pays for the imports.
REPLAY_IN_FORKS = """\
import os, sys, redrive
for number in range(int(sys.argv[2])):
    if number and os.fork():
        assert os.wait()[1] == 0
        continue
    redrive.replay(sys.argv[1])
    sys.stdout.flush()
    if number:
        os._exit(0)
"""
pytestmark = pytest.mark.timeout(300 + 60 * SEEDS + 10 * REPLAYS + SCHEDULES)


@pytest.mark.parametrize("bug", bugs.BUGS)
def test_a_bug_is_found_shrunk_and_replayed(bug, project):
    run, number = bugs.record_passing(project, bug), int(re.match(r"b(\d+)", bug)[1])
    reports = [bugs.explore(project, bug, run, "--first", "--seed", seed) for seed in range(SEEDS)]
    found = [report["failures"][0] for report in reports if report["failures"]]
    assert len(found) >= SEEDS * 19 / 20
    for finding in found:
        assert finding["error"].startswith(ERRORS[f"b{number}"])
        assert finding["unconfirmed"] is None
        assert finding["departures"] and (number > 9 or len(finding["departures"]) <= 3)
        assert NAMES.get(bug, set()) <= set(re.findall(r"\w+", " ".join(finding["departures"])))
        assert "main/" not in str([finding["departures"], finding["orders"]])
    printed = project.redrive("replay", found[-1]["run"], env=QUIET).stdout
    if REPLAYS > 1:
        seed = project.events(found[-1]["run"])[0]["hash_seed"]
        env, times = QUIET | {"PYTHONHASHSEED": seed}, REPLAYS - 1
        again = project.python("-c", REPLAY_IN_FORKS, found[-1]["run"], times, env=env, timeout=10 * REPLAYS)
        assert again.stdout == printed * times
    after, departures = (
        max(each) for each in zip(*((f["found_after"], len(f["departures"])) for f in found), strict=True)
    )
    print(f"{bug}: {len(found)} of {SEEDS} seeds, within {after} schedules and {departures} departures")


@pytest.mark.parametrize("bug", bugs.BUGS)
def test_nothing_is_found_in_a_corrected_twin(bug, project):
    run = bugs.record_passing(project, bug, "fixed")
    report = bugs.explore(project, bug, run, "--runs", SCHEDULES, "--seed", 0, timeout=280 + SCHEDULES)
    assert report["failures"] == []
    assert report["unanswered"] == 0
    assert report["explored"] == SCHEDULES or report["bound"] is None
    print(bug, {key: report[key] for key in ("verdict", "explored", "distinct", "bound")})
