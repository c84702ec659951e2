"""Schedules and seconds to each known bug's first failure: by policy, by plain repetition, and by two peers.

./dev python benchmarks/races.py [BUG...]

Seconds run from the start of a new process, so they include its imports.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from race_peers import BUGS as PEERS_BUGS  # noqa: E402

from support import bugs  # noqa: E402
from support.commands import Project  # noqa: E402
from support.provider import MockProvider  # noqa: E402

POLICIES = ["mixed", "random", "pct", "exhaustive"]
PEERS = {"frontrun": "frontrun==0.7.0", "detangle": "detangle==0.1.0"}
SEEDS, REPEAT_SECONDS, DEADLOCK_SECONDS = 5, 80, 5
# The real command, cut off at the first failure so that shrinking is not counted.
EXPLORE = """
import os, sys
from redrive.cli.commands import redrive
from redrive.engine.explore import search

def stop(self, progress, go_on=search.Search.go_on):
    go_on(self, progress)
    print(min((each.after for each in self.tally.found.values()), default=0), flush=True)
    os._exit(0)

search.Search.go_on = stop
redrive(sys.argv[1:])
"""


def timed(command: list[str], **options) -> tuple[float, float]:
    start = time.perf_counter()
    schedules = int(subprocess.check_output(command, stderr=subprocess.DEVNULL, **options))
    return schedules or float("inf"), time.perf_counter() - start


def medians(results: list[tuple[float, float]]) -> tuple[float, float]:
    schedules, seconds = map(statistics.median, zip(*results, strict=True))
    return schedules, seconds


def explored(project: Project, bug: str, run: str, policy: str) -> tuple[float, float]:
    env = {**os.environ, **bugs.QUIET, "PYTHONHASHSEED": project.events(run)[0]["hash_seed"]}
    command = [sys.executable, "-P", "-c", EXPLORE, "explore", run, *bugs.options(bug, "explore")]
    command += ["--first", "--jobs=1", f"--policy={policy}"]
    return medians(
        [timed([*command, f"--seed={seed}"], cwd=project.folder, env=env) for seed in range(SEEDS)]
    )


def repeated(project: Project, bug: str) -> tuple[int, int, float]:
    """Runs, failures and seconds. A hang counts as long as a run that passes."""
    runs = failures = 0
    seconds = 0.0
    with MockProvider(latency=(0.05, 0.1)) as server:
        while seconds < REPEAT_SECONDS and failures < SEEDS:
            start, runs = time.perf_counter(), runs + 1
            try:
                done = project.python(
                    f"{bug}.py",
                    expect=None,
                    env=server.env | bugs.QUIET,
                    timeout=DEADLOCK_SECONDS + 5 * seconds / runs,
                )
            except subprocess.TimeoutExpired:
                failures, seconds = failures + 1, seconds * runs / max(runs - 1, 1)
            else:
                failures += "Traceback" in done.stderr
                seconds += time.perf_counter() - start
    return runs, failures, seconds


def cell(schedules: float, seconds: float) -> str:
    return f"none, {seconds:.1f} s" if schedules == float("inf") else f"{schedules:.0f}, {seconds:.1f} s"


def install_peers(folder: str) -> str:
    uv = shutil.which("uv") or str(ROOT / ".tools" / "bin" / "uv")
    subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, folder], check=True)
    subprocess.run([uv, "pip", "install", "--quiet", "--python", folder, *PEERS.values()], check=True)
    return f"{folder}/bin/python"


def main(folder: str) -> None:
    own = {}
    print("| bug |", " | ".join(POLICIES), "| repetition | sooner |\n|", "--- | " * (len(POLICIES) + 3))
    for bug in sys.argv[1:] or bugs.BUGS:
        project = Project(f"{folder}/{bug}")
        run = bugs.record_passing(project, bug)
        results = [explored(project, bug, run, policy) for policy in POLICIES]
        own[bug] = results[0]
        runs, failures, seconds = repeated(project, bug)
        each = seconds / max(failures, 1)
        plain = cell(runs / failures, each) if failures else f"none in {runs}, {seconds:.0f} s"
        sooner = f"{'' if failures else 'over '}{each / results[0][1]:.0f}x"
        print(
            f"| {bug} |", " | ".join(cell(*each) for each in results), f"| {plain} | {sooner} |", flush=True
        )
    python, harness = install_peers(f"{folder}/peers"), str(ROOT / "benchmarks" / "race_peers.py")
    print("\n| bug | redrive |", " | ".join(PEERS), "|\n|", "--- | " * (len(PEERS) + 2))
    for bug in filter(own.__contains__, PEERS_BUGS):
        peers = [
            medians([timed([python, harness, peer, bug, str(n)]) for n in range(SEEDS)]) for peer in PEERS
        ]
        cells = (f"{cell(*each)} ({each[1] / own[bug][1]:.1f}x)" for each in peers)
        print(f"| {bug} | {cell(*own[bug])} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(temporary)
