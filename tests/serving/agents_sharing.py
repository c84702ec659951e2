"""Runs that all need one lock. `record KIND...` and `replay KIND...` print what each run returned."""

import asyncio
import json
import random
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import anyio
import trio

import redrive

RUNS = 6
SHARED = {
    "asyncio-lock": asyncio.Lock(),
    "asyncio-semaphore": asyncio.Semaphore(2),
    "asyncio-anyio_lock": anyio.Lock(),
    "asyncio-anyio_semaphore": anyio.Semaphore(2),
    "asyncio-anyio_limiter": anyio.CapacityLimiter(2),
    "trio-lock": trio.Lock(),
    "trio-semaphore": trio.Semaphore(2),
    "trio-limiter": trio.CapacityLimiter(2),
    "threads-lock": threading.Lock(),
    "threads-semaphore": threading.Semaphore(2),
}


@redrive.tool(effect="read")
async def ask():
    assert sys.argv[1] == "record"
    await anyio.sleep(random.random() / 500)


@redrive.tool(effect="read")
def block():
    assert sys.argv[1] == "record"
    time.sleep(random.random() / 500)


async def on_a_loop(kind):
    order = []

    async def work(name):
        for _ in range(2):
            await ask()
            with anyio.move_on_after(random.random() / 30):
                async with SHARED[kind]:
                    order.append(name)
                    await ask()

    async with anyio.create_task_group() as group:
        for name in "abc":
            group.start_soon(work, name)
    return "".join(order)


def on_threads(kind):
    order = []

    def work(name):
        for _ in range(2):
            block()
            with SHARED[kind]:
                order.append(name)
                block()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, "abc"))
    return "".join(order)


async def host(kind):
    async def request(number):
        await redrive.arecord(on_a_loop, kind, id=f"{kind}{number}")

    async with anyio.create_task_group() as group:
        for number in range(RUNS):
            group.start_soon(request, number)


def record(kind):
    if kind.startswith("threads"):
        with ThreadPoolExecutor(RUNS) as server:
            list(server.map(lambda n: redrive.record(on_threads, kind, id=f"{kind}{n}"), range(RUNS)))
    else:
        anyio.run(host, kind, backend=kind.partition("-")[0])


if __name__ == "__main__":
    for kind in SHARED:
        if sys.argv[1] == "record":
            record(kind)
        find = redrive.load if sys.argv[1] == "record" else redrive.replay
        runs = [find(f"{kind}{number}") for number in range(RUNS)]
        waits = sum(call.type == "wait" for run in runs for call in run.calls())
        print(json.dumps([kind, waits, [run.result for run in runs]]))
