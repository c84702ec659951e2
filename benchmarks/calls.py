"""What a call costs, recorded and replayed, beside a baseline measured in the same run.

./dev python benchmarks/calls.py
"""

import platform
import statistics
import tempfile
import time
from collections.abc import Awaitable, Callable
from typing import Any

import lmdb
import trio

import redrive

ROUNDS = 5
READS, WRITES = 5000, 500


def lookup(number: int) -> dict[str, Any]:
    return {"number": number, "status": "shipped"}


async def fetch(number: int) -> dict[str, Any]:
    await trio.lowlevel.checkpoint()
    return lookup(number)


def on_a_thread(tool: Callable[[int], Any], count: int) -> Callable[[], None]:
    def agent() -> None:
        for number in range(count):
            tool(number)

    return agent


def on_trio(tool: Callable[[int], Awaitable[Any]], count: int) -> Callable[[], None]:
    async def agent() -> None:
        for number in range(count):
            await tool(number)

    return lambda: trio.run(agent)


def synced_commits(count: int) -> Callable[[], None]:
    def commit() -> None:
        with tempfile.TemporaryDirectory() as folder, lmdb.open(folder, sync=True) as database:
            for number in range(count):
                with database.begin(write=True) as transaction:
                    transaction.put(number.to_bytes(8), bytes(100))

    return commit


def microseconds(work: Callable[[], object], count: int) -> float:
    times = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times) / count * 1e6


def report(name: str, agent: Callable[[], None], count: int, baseline: str, base: float) -> None:
    with tempfile.TemporaryDirectory() as store:
        recorded = microseconds(lambda: redrive.record(agent, store=store).result, count)
        replayed = microseconds(lambda: redrive.replay("last", store=store).result, count)
    figures = [f"{cost:.0f} µs ({cost / base:.1f}x)" for cost in (recorded, replayed)]
    print(f"| {name} | {baseline}: {base:.0f} µs | {' | '.join(figures)} |")


def main() -> None:
    # Baselines first, before any hook is in place.
    checkpoint = microseconds(on_trio(fetch, READS), READS)
    commits = 2 * microseconds(synced_commits(WRITES), WRITES)
    read, write = redrive.tool(effect="read"), redrive.tool
    print(f"Python {platform.python_version()} on {platform.machine()}, median of {ROUNDS}\n")
    print("| call | baseline | recorded | replayed |\n| --- | --- | --- | --- |")
    report("async read on trio", on_trio(read(fetch), READS), READS, "the same call, bare", checkpoint)
    report("blocking read", on_a_thread(read(lookup), READS), READS, "that bare trio call", checkpoint)
    report("blocking write", on_a_thread(write(lookup), WRITES), WRITES, "two synced commits", commits)


if __name__ == "__main__":
    main()
