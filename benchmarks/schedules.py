"""What one explored schedule costs, beside a fork and a replay in a process that is just as warm.

./dev python benchmarks/schedules.py
"""

import gc
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import redrive
from support import bugs
from support.commands import Project

AGENTS = ["b1_trio", "b5_asyncio", "b2_status_threads", "b2_flag_langgraph", "b1_pydantic_ai", "b9_trio"]
SCHEDULES, ROUNDS = 80, 5


def fork_and_replay(run: str) -> float:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    redrive.replay(run, in_process=True)
    gc.freeze()
    start = time.perf_counter()
    for _ in range(SCHEDULES):
        if not (pid := os.fork()):
            redrive.replay(run, in_process=True)
            os._exit(0)
        assert os.waitpid(pid, 0)[1] == 0
    return (time.perf_counter() - start) / SCHEDULES


def schedule(run: str) -> float:
    """From the first schedule's end to the last one's, so without the start that both sides have."""
    marks = []

    def mark(tally) -> bool:
        marks.append((time.perf_counter(), tally.explored))
        return True

    redrive.explore(run, runs=SCHEDULES + 1, jobs=1, seed=0, policy="random", _progress=mark)
    (start, first), (end, last) = marks[0], marks[-1]
    return (end - start) / (last - first)


def milliseconds(project: Project, side: str, run: str) -> float:
    command = [sys.executable, __file__, side, run]
    env = {**os.environ, **bugs.QUIET, "PYTHONHASHSEED": project.events(run)[0]["hash_seed"]}
    return 1000 * float(subprocess.check_output(command, cwd=project.folder, env=env).split()[-1])


def main() -> None:
    print("| agent | fork and warm replay | schedule |\n| --- | --- | --- |")
    for agent in sys.argv[1:] or AGENTS:
        with tempfile.TemporaryDirectory() as folder:
            project = Project(folder)
            run = bugs.record_passing(project, agent, "fixed")
            pairs = [[milliseconds(project, side, run) for side in SIDES] for _ in range(ROUNDS)]
        base, own = map(statistics.median, zip(*pairs, strict=True))
        print(f"| {agent} | {base:.1f} ms | {own:.1f} ms ({own / base:.2f}x) |", flush=True)


SIDES = {"--replay": fork_and_replay, "--explore": schedule}

if __name__ == "__main__":
    if sys.argv[1:] and sys.argv[1] in SIDES:
        print(SIDES[sys.argv[1]](sys.argv[2]))
    else:
        main()
