"""Schedules and seconds to each known bug's first failure: by policy, by plain repetition, and by two peers.

./dev python benchmarks/races.py [--peers] [BUG...]

Seconds run from the start of a new process, so they include its imports. `--peers` gives only the last table.
"""

import compileall
import contextlib
import ctypes
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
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
PR_SET_CHILD_SUBREAPER = 36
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


def with_cpu(measure: Callable[..., tuple[float, float]], *args) -> tuple[float, ...]:
    """Adds the CPU seconds of every process that it started. Only on Linux does that include orphans."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    result = measure(*args)
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return *result, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def medians(results: Sequence[tuple[float, ...]]) -> tuple[float, ...]:
    return tuple(map(statistics.median, zip(*results, strict=True)))


def explored(project: Project, bug: str, run: str, policy: str, seed: int) -> tuple[float, float]:
    env = {**os.environ, **bugs.QUIET, "PYTHONHASHSEED": project.events(run)[0]["hash_seed"]}
    command = [sys.executable, "-P", "-c", EXPLORE, "explore", run, *bugs.options(bug, "explore")]
    command += ["--first", "--jobs=1", f"--policy={policy}", f"--seed={seed}"]
    return timed(command, cwd=project.folder, env=env)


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
    install = [uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", folder]
    subprocess.run([*install, *PEERS.values()], check=True)
    return f"{folder}/bin/python"


def by_policy(folder: str, names: list[str]) -> None:
    print("| bug |", " | ".join(POLICIES), "| repetition | sooner |\n|", "--- | " * (len(POLICIES) + 3))
    for bug in names:
        project = Project(f"{folder}/{bug}")
        run = bugs.record_passing(project, bug)
        results = [
            medians([explored(project, bug, run, policy, seed) for seed in range(SEEDS)])
            for policy in POLICIES
        ]
        runs, failures, seconds = repeated(project, bug)
        each = seconds / max(failures, 1)
        plain = cell(runs / failures, each) if failures else f"none in {runs}, {seconds:.0f} s"
        sooner = f"{'' if failures else 'over '}{each / results[0][1]:.0f}x"
        print(
            f"| {bug} |", " | ".join(cell(*each) for each in results), f"| {plain} | {sooner} |", flush=True
        )


def beside_peers(folder: str, names: list[str]) -> None:
    if sys.platform == "linux":
        # The fork server outlives the command that is cut off, and must be waited for here to be counted.
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    python, harness = install_peers(f"{folder}/peers"), str(ROOT / "benchmarks" / "race_peers.py")
    print("\n| bug | redrive |", " | ".join(PEERS), "|\n|", "--- | " * (len(PEERS) + 2))
    for bug in filter(names.__contains__, PEERS_BUGS):
        project = Project(f"{folder}/peers-{bug}")
        run = bugs.record_passing(project, bug)
        # They take turns, so that a change in the machine's load falls on all alike.
        rounds = [
            [
                with_cpu(explored, project, bug, run, "mixed", seed),
                *(with_cpu(timed, [python, harness, peer, bug, str(seed)]) for peer in PEERS),
            ]
            for seed in range(SEEDS)
        ]
        own, *peers = map(medians, zip(*rounds, strict=True))
        cells = (
            f"{count:.0f}, {cpu:.2f} s (CPU {cpu / own[2]:.2f}x, wall {seconds / own[1]:.2f}x)"
            for count, seconds, cpu in peers
        )
        print(f"| {bug} | {own[0]:.0f}, {own[2]:.2f} s |", " | ".join(cells), "|", flush=True)


def main(folder: str) -> None:
    # An installed package has its bytecode, but a checkout under PYTHONDONTWRITEBYTECODE never gets any.
    for part in ("src", "adapters", "engine", "scheduler", "store"):
        compileall.compile_dir(ROOT / part, quiet=1)
    names = [each for each in sys.argv[1:] if each != "--peers"] or bugs.BUGS
    if "--peers" not in sys.argv:
        by_policy(folder, names)
    beside_peers(folder, names)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(temporary)
