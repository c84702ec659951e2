"""`explore` against the truth: generated programs, whose every order is also run for real.

REDRIVE_TEST_PROGRAMS=500 tries more of them, and REDRIVE_TEST_FIRST_PROGRAM=N starts at that seed. Seeds from
1000 on give larger programs.
"""

import collections
import os

import pytest

from support import every_order, oracle
from support.small_programs import Program

FIRST = int(os.environ.get("REDRIVE_TEST_FIRST_PROGRAM", "0"))
PROGRAMS = int(os.environ.get("REDRIVE_TEST_PROGRAMS", "20"))
FAIR_SHARE = 0.1


@pytest.mark.timeout(120 + 30 * PROGRAMS)
def test_exhausted_means_that_no_order_fails_and_a_sure_finding_is_real(project, tmp_path):
    tally, wrong = collections.Counter(), []
    cases = [oracle.case_for(seed, tmp_path) for seed in range(FIRST, FIRST + PROGRAMS)]
    for seed, (case, report) in enumerate(zip(cases, oracle.explore(cases, project), strict=True), FIRST):
        tally["exhausted"] += report["verdict"] == "exhausted" and report["bound"] is None
        tally["with a sure finding"] += bool(oracle.sure_findings(report))
        if found := list(oracle.disagreements(case, report)):
            again = f"REDRIVE_TEST_FIRST_PROGRAM={seed} REDRIVE_TEST_PROGRAMS=1"
            wrong.append("\n".join([again, *found, repr(case.program), report["text"]]))
    print(f"Of {PROGRAMS} programs: {dict(tally)}")
    assert not wrong, "\n\n".join(wrong)
    # An explorer that was never sure of anything would have passed so far.
    assert min(tally.values()) >= int(FAIR_SHARE * PROGRAMS), tally


def test_the_oracle_finds_a_lost_update(tmp_path):
    increment = ("x = await get('a')", "await put('a', x + 1)")
    endings = every_order.every_ending(Program((increment, increment), (), {}), tmp_path)
    assert {(*each.result, each.values["a"]) for each in endings} == {
        (0, 0, 0, 1),
        (0, 1, 0, 2),
        (1, 0, 0, 2),
    }


def test_the_oracle_lets_a_call_act_first_and_return_last(tmp_path):
    tasks = tuple(("x = await add('a', 1)", "append('a.txt', x)") for _ in range(2))
    endings = every_order.every_ending(Program(tasks, (), {}), tmp_path)
    assert {each.files["a.txt"] for each in endings} == {"12", "21"}
