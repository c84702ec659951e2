"""Tests the built package outside the lock: on each Python, and with old and new libraries.

Once every lane has passed, in one go or in several, the table in docs/limits.md is written.
"""

import argparse
import datetime
import fnmatch
import json
import os
import sys
import time
from pathlib import Path

import environments
import versions_page
from lanes import LANES
from libraries import INSTALLED_AS, ROOT
from programs import Failed
from running import run_tests

HOME = Path(os.environ.get("REDRIVE_TEST_MATRIX") or ROOT / ".matrix").resolve()


def parse_arguments():
    parser = argparse.ArgumentParser("tests/matrix", description=__doc__, epilog=f"Lanes: {', '.join(LANES)}")
    add = parser.add_argument
    add("lanes", nargs="*", default=["*"], help="names, or patterns such as '*-12m' (default: all)")
    add("--remaining", action="store_true", help="leave out the lanes that passed when they last ran")
    add("--whole-suite", action="store_true", help="run every test in the lanes of the five Pythons")
    add("--no-table", action="store_true", help="leave docs/limits.md as it is")
    add("-n", "--workers", type=int, default=os.cpu_count() + 1, help="of pytest (default: cores + 1)")
    options = parser.parse_args()
    if unknown := [pattern for pattern in options.lanes if not fnmatch.filter(LANES, pattern)]:
        parser.error(f"there is no lane {unknown[0]}; there are {', '.join(LANES)}")
    return options


def result_file(name):
    """It exists if that lane passed when it last ran."""
    return HOME / "results" / f"{name}.json"


def run_lane(lane, options):
    """Gives the number of tests that passed."""
    result_file(lane.name).unlink(missing_ok=True)
    folder, installed = environments.make(lane, HOME)
    versions = {name: installed.get(INSTALLED_AS.get(name, name)) for name in lane.libraries}
    if missing := [name for name, version in versions.items() if version is None]:
        raise Failed(f"{missing[0]} is not installed")
    print(f"Python {installed['python']}, {', '.join(map(' '.join, versions.items()))}", flush=True)
    passed = run_tests(lane, folder, workers=options.workers, whole_suite=options.whole_suite)
    result = {"date": str(datetime.date.today()), "python": installed["python"], "versions": versions}
    result_file(lane.name).write_text(json.dumps(result, indent=2))
    return passed


def main():
    options = parse_arguments()
    (HOME / "results").mkdir(parents=True, exist_ok=True)
    names = list(dict.fromkeys(name for each in options.lanes for name in fnmatch.filter(LANES, each)))
    names = [name for name in names if not (options.remaining and result_file(name).exists())]
    lines = []
    for name in names:
        print(f"\n== {name}", flush=True)
        start = time.monotonic()
        try:
            outcome = f"passed  {run_lane(LANES[name], options)} tests"
        except Failed as error:
            print(error, flush=True)
            outcome = f"FAILED  {str(error).splitlines()[0]}"
        lines.append(f"{name:20}{time.monotonic() - start:5.0f} s  {outcome}")
    print()
    if not options.no_table:
        if remaining := [name for name in LANES if not result_file(name).exists()]:
            print(f"The table of versions waits for {', '.join(remaining)}.\n")
        else:
            versions_page.write([json.loads(result_file(name).read_text()) for name in LANES])
            print(f"Wrote {versions_page.PAGE.relative_to(ROOT)}.\n")
    print(*lines, sep="\n")
    return 0 if all(result_file(name).exists() for name in names) else 1


sys.exit(main())
