"""`record --chaos` makes rare orders happen, and they replay."""

import json

AGENT = """
import asyncio, json, threading, time
import anyio, trio
import redrive

@redrive.tool(effect="read")
async def fetch(seconds):
    await anyio.sleep(seconds)

async def answers():
    order = []

    async def one(seconds):
        await fetch(seconds)
        order.append(seconds)

    async with anyio.create_task_group() as group:
        for seconds in (0.001, 0.03, 0.06):
            group.start_soon(one, seconds)
    return order

def on_trio():
    return trio.run(answers)

def on_asyncio():
    return asyncio.run(answers())

def on_threads():
    lock, order = threading.Lock(), []

    def work(name):
        for _ in range(2):
            with lock:
                order.append(name)

    threads = [threading.Thread(target=work, args=[name]) for name in "ab"]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    return order

AGENTS = [on_trio, on_asyncio, on_threads]
"""
RECORD = """
import json, redrive, agent
runs = [(each.__name__, redrive.record(each, chaos=True)) for each in agent.AGENTS for _ in range(25)]
print(json.dumps([(name, run.id, run.result, run.notes) for name, run in runs]))
"""
REPLAY = """
import json, sys, redrive, agent
print(json.dumps([redrive.replay(id).result for id in sys.argv[1:]]))
"""
ONE_WAITS_FOR_THE_OTHER = """
import asyncio, os
import redrive

@redrive.tool(effect="read")
async def until_done():
    while not os.path.exists("done"):
        await asyncio.sleep(0.01)

@redrive.tool
async def step(name):
    await asyncio.sleep(0.001)
    open(name, "w").close()

async def steps():
    for name in [*map(str, range(20)), "done"]:
        await asyncio.wait_for(step(name), 2)

async def main():
    await asyncio.gather(until_done(), steps())
    print("finished")

asyncio.run(main())
"""


def test_orders_differ_whatever_the_latency_and_each_replays(project):
    project.write("agent.py", AGENT)
    runs = json.loads(project.python("-c", RECORD).stdout)
    for name in ("on_trio", "on_asyncio", "on_threads"):
        assert len({str(result) for each, _, result, _ in runs if each == name}) > 2, name
    assert [notes for *_, notes in runs if notes] == []
    replayed = json.loads(project.python("-c", REPLAY, *(id for _, id, *_ in runs)).stdout)
    assert replayed == [result for _, _, result, _ in runs]


def test_holding_answers_back_neither_hangs_an_agent_nor_uses_up_a_timeout(project):
    project.write("agent.py", ONE_WAITS_FOR_THE_OTHER)
    assert project.redrive("record", "--chaos", "agent.py").stdout == "finished\n"
    assert project.redrive("replay", "last").stdout == "finished\n"
    assert json.loads(project.redrive("explore", "last", "--runs", 5, "--json").stdout)["unanswered"] == 0
