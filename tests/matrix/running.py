"""Runs a lane's tests with the pytest of its environment, and judges the outcome."""

import os
import re
import subprocess
from xml.etree import ElementTree

from libraries import ROOT
from programs import Failed

# The reasons of skipped tests that another lane runs, such as "needs mcp 1" and "needs Python 3.14".
_FOR_ANOTHER_LANE = r"needs [\w-]+ \d|needs several recordings"
# With the newest releases, this one would mean that a feature has moved.
_FOR_NEWER_RELEASES = "this release lacks"


def run_tests(lane, folder, *, workers, whole_suite):
    """Gives the number of tests that passed."""
    tests, without = lane.tests(), ["real_model", *lane.without]
    env = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")}
    env |= {"PATH": f"{folder / 'bin'}{os.pathsep}{env['PATH']}", "REDRIVE_TEST_ENVIRONMENT": str(folder)}
    if lane.recordings:
        env.setdefault("REDRIVE_TEST_RECORDINGS", str(lane.recordings))
    outermost = [test for test in tests if not any(_is_in(test, other) for other in set(tests) - {test})]
    chosen = [""] if whole_suite and lane.can_run_whole_suite else outermost
    report = folder / "report.xml"
    report.unlink(missing_ok=True)
    command = [
        *(
            folder / "bin" / "python",
            "-P",
            "-m",
            "pytest",
            "-q",
            "-n",
            str(workers),
            "-p",
            "no:cacheprovider",
        ),
        *(f"--junitxml={report}", "-o", "junit_family=xunit1", "-k", f"not ({' or '.join(without)})"),
        *(f"tests/{test}" for test in chosen),
    ]
    code = subprocess.run(command, cwd=ROOT, env=env).returncode
    return judge(code, report, tests, is_dated=bool(lane.dated))


def judge(exit_code, report, required, *, is_dated=False):
    """Each of the `required` must have run, with no part of it skipped."""
    excuses = f"{_FOR_ANOTHER_LANE}|{_FOR_NEWER_RELEASES}" if is_dated else _FOR_ANOTHER_LANE
    outcomes = {"passed": [], "skipped": [], "failed": []}
    for case in ElementTree.parse(report).iter("testcase") if report.exists() else ():
        if any(re.match(excuses, each.get("message")) for each in case.iter("skipped")):
            continue
        tags = {child.tag for child in case}
        outcome = "failed" if tags & {"error", "failure"} else "skipped" if "skipped" in tags else "passed"
        # xdist adds the name of a test's group.
        name = re.sub(r"@\w+$", "", case.get("name"))
        outcomes[outcome].append(f"{case.get('file', '').removeprefix('tests/')}::{name}")
    if failed := outcomes["failed"]:
        raise Failed(f"{len(failed)} failed, such as {failed[0]}")
    if exit_code:
        raise Failed(f"pytest ended with code {exit_code}")
    for each in required:
        if skipped := [test for test in outcomes["skipped"] if _is_in(test, each)]:
            raise Failed(f"{skipped[0]} was skipped")
        if not any(_is_in(test, each) for test in outcomes["passed"]):
            raise Failed(f"{each} did not run")
    return len(outcomes["passed"])


def _is_in(test, selection):
    return test == selection or test.startswith((f"{selection}::", f"{selection}["))
