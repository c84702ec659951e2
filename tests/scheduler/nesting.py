"""Agents that run a loop from within itself.

python nesting.py plain|record|replay first|before|late NAME ...

nest_asyncio is applied `first`, ahead of redrive's hooks, or `before` the runs, or `late`, by an agent.
"""

import asyncio
import json
import sys
import threading

import nest_asyncio

import redrive

MODE, WHEN, *NAMES = sys.argv[1:] if __name__ == "__main__" else ["", ""]


@redrive.tool(effect="read")
async def look_up(word):
    assert MODE != "replay"
    await asyncio.sleep(0.001)
    return word.upper()


@redrive.tool(effect="read")
def wraps_a_coroutine(word):
    assert MODE != "replay"
    nest_asyncio.apply()
    return asyncio.run(asyncio.sleep(0.001, word * 2))


@redrive.tool(effect="read")
async def waits_and_wraps(word):
    await asyncio.sleep(0.001)
    return wraps_a_coroutine(word)


async def count(order, name, steps=4):
    for step in range(steps):
        order.append(f"{name}{step}")
        await asyncio.sleep(0)


async def inner(word):
    async with asyncio.timeout(30):
        return await asyncio.gather(look_up(word), asyncio.to_thread(len, word))


async def nested():
    said = [await look_up("first")]
    nest_asyncio.apply()
    loop, me = asyncio.get_event_loop(), asyncio.current_task()
    said += loop.run_until_complete(inner("a")), asyncio.run(inner("bb"))
    said += wraps_a_coroutine("c"), *await asyncio.gather(waits_and_wraps("d"), look_up("e"))
    order = []
    other = asyncio.Task(count(order, "other"))
    loop.run_until_complete(count(order, "inner", 1))
    order.append("back")
    await other
    try:
        asyncio.run(asyncio.wait_for(asyncio.Future(), 0.001))
    except TimeoutError:
        order.append("timed out")
    return said, order, asyncio.current_task() is me, isinstance(other, asyncio.Task)


def inside():
    return asyncio.run(nested())


async def deeper(depth):
    return [await look_up(f"at {depth}"), depth and asyncio.run(deeper(depth - 1))]


def outside():
    nest_asyncio.apply()
    left = asyncio.get_event_loop().create_task(deeper(0))
    return asyncio.run(deeper(2)), wraps_a_coroutine("f"), asyncio.get_event_loop().run_until_complete(left)


def on_a_thread():
    said = []
    thread = threading.Thread(target=lambda: said.append(inside()))
    thread.start(), thread.join()
    return said


async def served():
    return await nested()


def in_a_notebook():
    return outside()


async def host(agent):
    if agent is served:
        return await (agent() if MODE == "plain" else redrive.arecord(agent, id="served"))
    nest_asyncio.apply()
    return run(agent)


def run(agent):
    return agent() if MODE == "plain" else redrive.record(agent, id=agent.__name__)


def result_of(agent):
    if MODE == "replay":
        return redrive.replay(agent.__name__).result
    ran = asyncio.run(host(agent)) if agent in (served, in_a_notebook) else run(agent)
    assert MODE == "plain" or ran.notes == []
    return ran if MODE == "plain" else ran.result


if WHEN == "before" and MODE != "plain":
    redrive.record(int)
if WHEN in ("first", "before"):
    nest_asyncio.apply()
for name in NAMES:
    print(name, json.dumps(result_of(globals()[name])))
