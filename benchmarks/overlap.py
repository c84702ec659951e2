"""Twenty tools of 100 ms at once, recorded beside unrecorded: bodies must overlap as they always did.

./dev python benchmarks/overlap.py
"""

import asyncio
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import anyio
import trio

import redrive

TOOLS, SECONDS, ROUNDS = 20, 0.1, 7


@redrive.tool(effect="read")
def blocking(number: int) -> None:
    time.sleep(SECONDS)


@redrive.tool(effect="read")
async def waiting(number: int) -> None:
    await anyio.sleep(SECONDS)


async def together() -> None:
    async with anyio.create_task_group() as group:
        for number in range(TOOLS):
            group.start_soon(waiting, number)


def in_threads() -> None:
    with ThreadPoolExecutor(TOOLS) as pool:
        list(pool.map(blocking, range(TOOLS)))


def milliseconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1000


def main() -> None:
    agents = {
        "trio": lambda: trio.run(together),
        "asyncio": lambda: asyncio.run(together()),
        "threads": in_threads,
    }
    bare = {
        name: statistics.median(milliseconds(agent) for _ in range(ROUNDS)) for name, agent in agents.items()
    }
    print("| runtime | unrecorded | recorded |\n| --- | --- | --- |")
    with tempfile.TemporaryDirectory() as store:
        for name, agent in agents.items():
            recorded = statistics.median(
                redrive.record(milliseconds, agent, store=store).result for _ in range(ROUNDS)
            )
            print(f"| {name} | {bare[name]:.0f} ms | {recorded:.0f} ms ({recorded / bare[name]:.2f}x) |")


if __name__ == "__main__":
    main()
