"""What the guard adds to a replay and to an explored schedule, beside the same work with it switched off.

./dev python benchmarks/guard.py
"""

import gc
import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

AGENTS = ["b1_trio", "b1_pydantic_ai"]
CALLS, ROUNDS = 10, 7
COMMAND = """
import sys, redrive.cli
if sys.argv.pop(1) == "off":
    from redrive.engine.processes import guarded
    guarded.can_be_guarded, redrive.cli._fork_for_the_guard = lambda: False, lambda: None
redrive.cli.main()
"""


def from_python(run: str) -> float:
    """With the agent's libraries loaded, as after a recording. With the guard off it is still in a fork."""
    import redrive
    from redrive.engine.processes import guarded

    def in_a_bare_fork() -> None:
        if not (pid := os.fork()):
            gc.freeze()
            redrive.replay(run)
            os._exit(0)
        assert os.waitpid(pid, 0)[1] == 0

    redrive.replay(run, in_process=True)
    return median_of((lambda: redrive.replay(run)) if guarded.can_be_guarded() else in_a_bare_fork)


def against_no_fork(run: str) -> float:
    import redrive

    redrive.replay(run, in_process=True)
    return median_of(lambda: redrive.replay(run))


def median_of(work) -> float:
    return statistics.median(timeit.repeat(work, "gc.enable()", number=1, repeat=CALLS))


def schedule(run: str) -> float:
    import schedules

    return schedules.schedule(run)


def milliseconds(work: str, guard: str, run: str, **options) -> float:
    if work in WORKS:
        command = [sys.executable, __file__, work, guard, run]
        return 1000 * float(subprocess.check_output(command, **options).split()[-1])
    start = time.perf_counter()
    subprocess.check_output([sys.executable, "-P", "-c", COMMAND, guard, "replay", run], **options)
    return 1000 * (time.perf_counter() - start)


def main() -> None:
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
    from support import bugs
    from support.commands import Project

    print("| ms, median | agent | guard off | on | added |\n| --- | --- | --- | --- | --- |")
    for agent in sys.argv[1:] or AGENTS:
        with tempfile.TemporaryDirectory() as folder:
            project = Project(folder)
            run = bugs.record_passing(project, agent, "fixed")
            env = {**os.environ, **bugs.QUIET, "PYTHONHASHSEED": project.events(run)[0]["hash_seed"]}
            options = {"cwd": folder, "env": env, "stderr": subprocess.DEVNULL}
            for work in ("redrive replay", *WORKS):
                rounds = range(ROUNDS if work in WORKS else 5 * ROUNDS)
                pairs = [
                    [milliseconds(work, guard, run, **options) for guard in ("off", "on")] for _ in rounds
                ]
                off, on = map(statistics.median, zip(*pairs, strict=True))
                added = statistics.median(on - off for off, on in pairs)
                print(
                    f"| {work} | {agent} | {off:.1f} | {on:.1f} ({on / off:.2f}x) | {added:.1f} |", flush=True
                )


WORKS = {
    "redrive.replay(), beside a bare fork": from_python,
    "redrive.replay(), beside no fork": against_no_fork,
    "a schedule": schedule,
}

if __name__ == "__main__":
    if sys.argv[1:] and sys.argv[1] in WORKS:
        from redrive.engine.processes import guarded

        if sys.argv[2] == "off":
            guarded.can_be_guarded = lambda: False
        print(WORKS[sys.argv[1]](sys.argv[3]))
    else:
        main()
