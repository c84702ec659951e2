"""Live and recorded calls side by side, on each runtime and through the real SDKs."""

import json
import os

import pytest

FORKS = int(os.environ.get("REDRIVE_TEST_FORKS", "30"))
RACY = """
import asyncio, concurrent.futures, random, time
import anyio, trio
import redrive

@redrive.tool
def charge(name, cents):
    open("ledger", "a").write(f"{name}\\n")
    time.sleep(random.random() / 100)
    return random.random()

@redrive.model("stand-in")
def think(name):
    time.sleep(random.random() / 100)
    return random.random()

def work(name, order):
    for _ in range(2):
        think(name)
        time.sleep(random.random() / 100)
        order.append((name, charge(name, random.randrange(100))))

async def together():
    order = []
    async with anyio.create_task_group() as group:
        for name in "abc":
            group.start_soon(anyio.to_thread.run_sync, work, name, order)
    return order

def on_threads():
    order = []
    with concurrent.futures.ThreadPoolExecutor() as pool:
        list(pool.map(work, "abc", [order] * 3))
    return order

AGENTS = [on_threads, lambda: trio.run(together), lambda: asyncio.run(together())]
"""
FORK_AT_RANDOM = """
import random, sys
import redrive, agent

runs = [redrive.record(each) for each in agent.AGENTS for _ in range(2)]
assert len({str([name for name, _ in run.result]) for run in runs}) > 1
ledger = open("ledger").read()
for seed in range(int(sys.argv[1])):
    rng = random.Random(seed)
    run, models = rng.choice(runs), rng.choice(["live", "recorded"])
    at = rng.choice([0, *[rng.randrange(len(run.events()))] * 3])
    edits = {rng.choice(run.calls("charge")).seq: "edited"} if rng.random() < 0.3 else {}
    new = redrive.fork(run, at=at, set=edits, models=models)
    assert new.outcome == "ok", (seed, new.outcome, new.notes)
    assert {call.label for call in new.calls("charge")} == {"recorded", *edits.values()}, seed
    assert edits or sorted(new.result) == sorted(run.result), seed
    assert edits or models == "live" or new.result == run.result, seed
    assert redrive.replay(new).result == new.result, seed
assert open("ledger").read() == ledger
"""


@pytest.mark.timeout(300 + FORKS)
def test_forks_at_random_points_add_nothing_to_the_ledger_and_replay(project):
    project.write("agent.py", RACY)
    project.python("-c", FORK_AT_RANDOM, FORKS, timeout=280 + FORKS)


def test_evals_add_nothing_to_the_ledger(recorded, model):
    repeat = FORKS // 10
    done = recorded.redrive("eval", "good", "--repeat", repeat, "--json", env=model.env, timeout=120 + FORKS)
    [case] = json.loads(done.stdout)["cases"]
    assert (case["verdict"], len(case["trials"])) == ("same", repeat)
    assert (recorded.folder / "ledger").read_text() == ""


SIGNALLED = """
import os, signal, threading
import redrive

stop = threading.Event()
signal.signal(signal.SIGTERM, lambda *_: stop.set())
redrive.tool(lambda: threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGTERM)).start(), name="soon")()
print(stop.wait())
"""


def test_a_fork_after_a_signal_is_refused(project):
    project.redrive("record", project.write("agent.py", SIGNALLED))
    [seq] = [event["seq"] for event in project.events() if event["kind"] == "wake"]
    said = project.redrive("fork", "last", "--at", seq + 1, expect=2).stderr
    assert f"cannot be forked after event {seq}, where it got a signal" in said


TIMED = """
import os, sys, time
import anyio
import redrive

@redrive.model("stand-in")
async def think():
    await anyio.sleep(float(os.environ["THINKING"]))

@redrive.tool(effect="read")
async def fetch(seconds):
    await anyio.sleep(seconds)

async def main():
    start = time.time()
    with anyio.move_on_after(0.05) as slow_tool:
        await fetch(60)
    await anyio.sleep(float(os.environ["PAUSE"]))
    with anyio.move_on_after(1) as slow_model:
        async with anyio.create_task_group() as group:
            group.start_soon(fetch, 0.01)
            await think()
    print(slow_tool.cancelled_caught, slow_model.cancelled_caught, time.time() - start > 3600)

anyio.run(main, backend=sys.argv[1])
"""


@pytest.mark.parametrize("backend", ["trio", "asyncio"])
def test_time_passes_for_real_only_during_a_live_call(project, backend):
    project.write("agent.py", TIMED)
    project.redrive("record", "--id", "good", "agent.py", backend, env={"THINKING": "0", "PAUSE": "0"})
    for thinking, said in [("0.05", "True False True\n"), ("60", "True True True\n")]:
        assert project.redrive("rerun", "good", env={"THINKING": thinking, "PAUSE": "4000"}).stdout == said
        assert project.redrive("replay", "last").stdout == said


CLIENTS = """
import json
import anthropic, openai
import redrive

MESSAGES = [{"role": "user", "content": "Hello"}]

def chat(message):
    calls = [each.function for each in message.tool_calls or ()]
    return [message.content, *([c.name, json.loads(c.arguments)] for c in calls)]

def response(reply):
    calls = [each for each in reply.output if each.type == "function_call"]
    return [reply.output_text, *([c.name, json.loads(c.arguments)] for c in calls)]

def message(reply):
    return [block.text if block.type == "text" else [block.name, block.input] for block in reply.content]

def agent():
    first, second = openai.OpenAI(), anthropic.Anthropic()
    said = [
        chat(first.chat.completions.create(model="m", messages=MESSAGES).choices[0].message),
        response(first.responses.create(model="m", input="Hello")),
        message(second.messages.create(model="m", max_tokens=9, messages=MESSAGES)),
    ]
    with first.chat.completions.stream(model="m", messages=MESSAGES) as stream:
        said.append(chat(stream.get_final_completion().choices[0].message))
    with first.responses.stream(model="m", input="Hello") as stream:
        said.append(response(stream.get_final_response()))
    with second.messages.stream(model="m", max_tokens=9, messages=MESSAGES) as stream:
        said.append(message(stream.get_final_message()))
    return said

if __name__ == "__main__":
    run = redrive.record(agent)
    reply = {"text": "Déjà vu", "tool_calls": [{"name": "refund", "arguments": {"cents": 5}}]}
    edited = redrive.fork(run, at=0, set={call.seq: reply for call in run.calls()})
    swapped = redrive.rerun(run, model={"m": "other"})
    assert [redrive.replay(each).result for each in (edited, swapped)] == [edited.result, swapped.result]
    print(json.dumps(edited.result))
"""


def test_an_edited_reply_reaches_each_sdk_plain_or_streamed(project, server):
    project.write("agent.py", CLIENTS)
    said = json.loads(project.python("agent.py", env=server.env).stdout)
    assert said == [["Déjà vu", ["refund", {"cents": 5}]]] * 6
    assert [json.loads(each.body)["model"] for each in server.requests] == ["m"] * 6 + ["other"] * 6


OTHER_CLIENTS = """
import asyncio, os
import aiohttp, requests

URL = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
BODY = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}

async def main():
    async with aiohttp.ClientSession() as session, session.post(URL, json=BODY) as response:
        await response.json()

requests.post(URL, json=BODY).json()
asyncio.run(main())
"""


def test_a_model_is_swapped_for_other_clients_too(project, server):
    project.write("agent.py", OTHER_CLIENTS)
    project.redrive("record", "agent.py", env=server.env)
    project.redrive("rerun", "last", "--model", "m=a-longer-name", env=server.env)
    assert [json.loads(each.body)["model"] for each in server.requests] == ["m"] * 2 + ["a-longer-name"] * 2


TYPED = """
import dataclasses
import redrive

@dataclasses.dataclass
class Order:
    cents: int
    state: str

@redrive.tool(effect="read")
def orders():
    return [Order(5, "open")]

run = redrive.record(lambda: orders())
assert redrive.fork(run, at=0, set={run.calls()[0].seq: [{"cents": 9}]}).result == [Order(9, "open")]
"""


def test_an_edit_takes_the_class_of_what_it_replaces(project):
    project.python(project.write("agent.py", TYPED))
