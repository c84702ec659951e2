"""The tools of the random programs."""

import random
import sys
import time

import anyio

import redrive

WORLD_IS_ON = sys.argv[1:2] == ["record"]


def jitter():
    return random.uniform(0, 0.003)


def from_world():
    assert WORLD_IS_ON
    return random.getrandbits(24)


@redrive.tool(effect="read")
async def call(seen, kind):
    with anyio.CancelScope(shield=kind == "shielded"):
        if kind != "quick":
            await anyio.sleep(jitter())
    if kind == "fail":
        raise LookupError(from_world())
    return from_world()


@redrive.tool(effect="read")
def blocking(seen):
    time.sleep(jitter())
    return from_world()


@redrive.tool(effect="read")
async def stream(seen):
    for _ in range(3):
        if random.random() < 0.7:
            await anyio.sleep(jitter())
        yield from_world()
