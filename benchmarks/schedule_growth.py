"""How the CPU time of one explored schedule grows when a run is ten times as long, or ten times as wide.

./dev python benchmarks/schedule_growth.py [SHAPE...]
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import attrs

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import redrive
from redrive.engine.explore import forks, schedule
from support.commands import Project

AGENT = """\
import asyncio, sys, time, redrive

arguments, tasks, rounds = sys.argv[1], *map(int, sys.argv[2:])
# Long enough that all the tasks are waiting at once.
PAUSE = tasks / 2000 if tasks > 10 else 0.0001

@redrive.tool(effect="read")
async def get(task, key):
    await asyncio.sleep(PAUSE)

@redrive.tool(effect="write")
async def put(task, key):
    await asyncio.sleep(PAUSE)

async def work(task):
    for number in range(rounds):
        key = 0 if arguments == "same" else number
        await get(task, key)
        await put(task, f"at {time.time()}" if arguments == "stamped" else key)

async def main():
    await asyncio.gather(*map(work, range(tasks)))

asyncio.run(main())
"""
# The calls' arguments, and then the tasks and rounds at each size. A round is two calls, or four events.
SHAPES = {
    "long": ("distinct", (3, 150), (3, 1500)),
    "repeating": ("same", (3, 150), (3, 1500)),
    "timestamped": ("stamped", (3, 150), (3, 1500)),
    "wide": ("distinct", (100, 1), (1000, 1)),
}
SCHEDULES = 3


def seconds_of_each(run: str) -> list[float]:
    """Each random schedule times itself in its fork, and sends that back in place of its notes."""
    drive, run_plans, seconds = schedule.Schedule.drive, forks.Forks.one_by_one, []

    def timed(self):
        start = time.process_time()
        outcome = drive(self)
        return attrs.evolve(outcome, notes=(str(time.process_time() - start),))

    def collecting(self, plans):
        self.patience = 600
        for plan, outcome in zip(plans, run_plans(self, plans), strict=True):
            if plan.policy:
                seconds.append(float(outcome.notes[0]))
            yield outcome

    schedule.Schedule.drive, forks.Forks.one_by_one = timed, collecting
    report = redrive.explore(run, runs=SCHEDULES + 1, jobs=1, seed=0, policy="random")
    assert not report.unanswered and not report.failures
    return seconds


def measure(project: Project, arguments: str, size: tuple[int, int]) -> float:
    run = "-".join(map(str, (arguments, *size)))
    project.redrive("record", "--id", run, "agent.py", arguments, *size, timeout=600)
    return float(project.python(__file__, "--time", run, timeout=3000).stdout.split()[-1])


def main() -> None:
    print("| shape | 1x | 10x | growth |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        project = Project(folder)
        (project.folder / "agent.py").write_text(AGENT)
        for shape in sys.argv[1:] or SHAPES:
            arguments, *sizes = SHAPES[shape]
            small, large = (measure(project, arguments, size) for size in sizes)
            print(f"| {shape} | {small:.2f} s | {large:.2f} s | {large / small:.1f}x |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--time"]:
        print(statistics.median(seconds_of_each(sys.argv[2])))
    else:
        main()
