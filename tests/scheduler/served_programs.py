"""The random programs, all at once on one host. They share a semaphore, and some clients leave.

`python served_programs.py record|replay COUNT trio|asyncio|uvloop` prints what each client was sent.
"""

import asyncio
import json
import random
import sys

import anyio
import trio
from other_programs import OnAsyncio
from programs import Machine, generate
from world import WORLD_IS_ON

import redrive

COUNT, HOST = int(sys.argv[2]), sys.argv[3]
SLOTS = trio.Semaphore(8) if HOST == "trio" else asyncio.Semaphore(8)


async def agent(seed):
    machine, cancel = (Machine(), trio.CancelScope()) if HOST == "trio" else (OnAsyncio(), bool)
    for part in generate(random.Random(seed))[:2]:
        async with SLOTS:
            await machine.run("main", [part], cancel)
        yield list(machine.trace)


async def client(seed, sent):
    with anyio.move_on_after(random.random() * seed / 100 if seed % 4 == 0 else None):
        async with redrive.start(agent, seed, id=f"seed{seed}") as run:
            async for trace in run.output():
                sent.append(trace)


async def host():
    sent = [[] for _ in range(COUNT)]
    async with anyio.create_task_group() as group:
        for seed in range(COUNT):
            group.start_soon(client, seed, sent[seed])
    return sent


if __name__ == "__main__":
    if WORLD_IS_ON:
        options = {} if HOST == "trio" else {"use_uvloop": HOST == "uvloop"}
        for traces in anyio.run(
            host, backend="trio" if HOST == "trio" else "asyncio", backend_options=options
        ):
            print(json.dumps(traces))
    else:
        for seed in range(COUNT):
            print(json.dumps(redrive.replay(f"seed{seed}", in_process=True).outcome))
