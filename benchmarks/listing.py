"""How soon `redrive ls` answers among 100,000 runs, beside the same command among 1,000.

Usage: listing.py [FOLDER]. The stores take some 4 GB and minutes to make, and are kept if FOLDER is given.
The large one is the small one a hundred times over, under other ids.
"""

import contextlib
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import redrive

FEW, MANY, SAMPLES = 1000, int(os.environ.get("RUNS", 100_000)), 15
QUESTIONS = [
    ["--tag", "customer=17"],
    ["--call", "refund"],
    ["--failed"],
    ["--tag", "plan=free", "--failed"],
    ["--tag", "plan=free", "--since", "30d", "--limit", "20"],
]


@redrive.tool(effect="read")
def look_up(customer: int) -> dict[str, int]:
    return {"orders": customer % 7}


@redrive.tool
def refund(customer: int) -> str:
    return "refunded"


def agent(customer: int) -> None:
    look_up(customer)
    if customer == 18:
        refund(customer)
    if customer == 19:
        raise LookupError(customer)


def record(store: Path, customer: int, id: str | None = None) -> None:
    redrive.record(agent, customer, id=id, store=store, tags={"customer": customer, "plan": "free"})


def processor_time() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def ls(store: Path, *options: str) -> tuple[float, float]:
    """Seconds for the whole command: by the clock, and of the processor."""
    command = [Path(sys.executable).with_name("redrive"), "ls", "--store", store, *options]
    began, spent = time.perf_counter(), processor_time()
    assert subprocess.run(command, capture_output=True, check=True).stdout, "it listed nothing"
    return time.perf_counter() - began, processor_time() - spent


def fill(few: Path, many: Path) -> None:
    for customer in range(FEW):
        record(few, customer, str(customer))
    runs = list((few / "runs").iterdir())
    for number in range(MANY):
        shutil.copytree(runs[number % FEW], many / "runs" / f"{number * 2654435761 % 2**32:08x}")
    os.sync()
    print(f"The first listing indexes {MANY:,} runs in {ls(many, '--failed')[1]:.0f} s of processor time.")
    ls(few, "--failed")


def fastest(store: Path, options: list[str], *, is_busy: bool = False) -> str:
    samples = []
    for _ in range(SAMPLES):
        if is_busy:
            record(store, 0)
        samples.append(ls(store, *options))
    clock, processor = map(min, zip(*samples, strict=True))
    return f"{clock:.2f} s ({processor:.2f})"


def main(folder: Path) -> None:
    few, many = folder / "few", folder / "many"
    if not many.exists():
        fill(few, many)
    print(f"| filter | among {FEW:,} | among {MANY:,} | just after a new run |")
    print("| --- | --- | --- | --- |")
    latest = redrive.load(str(FEW - 1), store=few).events()[0].time
    for options in [["--since", f"{latest:.6f}"], *QUESTIONS]:
        # Until then the index cannot tell that the folder of runs has stopped changing.
        time.sleep(2.5)
        times = fastest(few, options), fastest(many, options), fastest(many, options, is_busy=True)
        print(f"| `{' '.join(options)}` | {' | '.join(times)} |", flush=True)


if __name__ == "__main__":
    with contextlib.nullcontext(sys.argv[1]) if sys.argv[1:] else tempfile.TemporaryDirectory() as path:
        main(Path(path))
