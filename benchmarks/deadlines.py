"""How late a deadline is beside a thread that computes or blocks, recorded beside unrecorded.

A cell has the median and the most, with the unrecorded ones in brackets.

./dev python benchmarks/deadlines.py
"""

import asyncio
import contextlib
import hashlib
import select
import statistics
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import trio

import redrive

# Seconds. The shorter deadline passes while the other thread's turn is still young, which is the worst case.
DEADLINES, BUSY, ROUNDS = (0.005, 0.05), 0.15, 5
Work = Callable[[], object]


def rounds_for(work: Callable[[int], object], trial: int) -> int:
    start = time.thread_time()
    work(trial)
    return int(trial * BUSY / (time.thread_time() - start))


def hash_rounds(rounds: int) -> None:
    hashlib.pbkdf2_hmac("sha256", b"a", b"b", rounds)


def count_to(end: int) -> None:
    for _ in range(end):
        pass


HASHES, COUNTS = rounds_for(hash_rounds, 100_000), rounds_for(count_to, 2_000_000)
WORK: dict[str, Work] = {
    "native computing": lambda: hash_rounds(HASHES),
    "native blocking": lambda: select.select([], [], [], BUSY),
    "computing in Python": lambda: count_to(COUNTS),
}


def on_threads(work: Work, seconds: float) -> float:
    with ThreadPoolExecutor() as pool:
        due = time.monotonic() + seconds
        with contextlib.suppress(TimeoutError):
            pool.submit(work).result(seconds)
        return time.monotonic() - due


def on_a_timer(work: Work, seconds: float) -> float:
    rang: list[float] = []
    timer = threading.Timer(seconds, lambda: rang.append(time.monotonic()))
    due = time.monotonic() + seconds
    timer.start()
    work()
    timer.join()
    return rang[0] - due


async def in_asyncio(work: Work, seconds: float) -> float:
    due = time.monotonic() + seconds
    job = asyncio.ensure_future(asyncio.to_thread(work))
    await asyncio.sleep(seconds)
    late = time.monotonic() - due
    await job
    return late


async def in_trio(work: Work, seconds: float) -> float:
    async with trio.open_nursery() as nursery:
        due = time.monotonic() + seconds
        nursery.start_soon(trio.to_thread.run_sync, work)
        await trio.sleep(seconds)
        late = time.monotonic() - due
    return late


AGENTS: dict[str, Callable[[Work, float], float]] = {
    "a future's timeout": on_threads,
    "`threading.Timer`": on_a_timer,
    "`asyncio.sleep`": lambda *args: asyncio.run(in_asyncio(*args)),
    "`trio.sleep`": lambda *args: trio.run(in_trio, *args),
}


def lateness(agent: str, work: str, seconds: float) -> float:
    return AGENTS[agent](WORK[work], seconds)


async def served(work: str, seconds: float) -> float:
    return await in_asyncio(WORK[work], seconds)


def summary(measure: Callable[..., float], *args: str) -> str:
    late = [measure(*args, seconds) * 1000 for seconds in DEADLINES for _ in range(ROUNDS)]
    return f"{statistics.median(late):.0f}, {max(late):.0f}"


def main() -> None:
    with tempfile.TemporaryDirectory() as store:

        def recorded(agent: str, work: str, seconds: float) -> float:
            if agent in AGENTS:
                return float(redrive.record(lateness, agent, work, seconds, store=store).result)
            return float(asyncio.run(redrive.arecord(served, work, seconds, store=store)).result)

        # Before the first run, so with no hook in place.
        bare = {(agent, work): summary(lateness, agent, work) for agent in AGENTS for work in WORK}
        print("| deadline |", *(f"beside {work} |" for work in WORK), "\n| --- | --- | --- | --- |")
        for agent in (*AGENTS, "`asyncio.sleep`, served"):
            plain = agent.removesuffix(", served")
            cells = (f"{summary(recorded, agent, work)} ms ({bare[plain, work]}) |" for work in WORK)
            print(f"| {agent} |", *cells)


if __name__ == "__main__":
    main()
