"""`explore SCRIPT`, and the answers that stand in from other runs and from the live model."""

import json
import os

from support.provider import OPENAI_KEY

HEAD = """
import asyncio, os, sys
import httpx, redrive

async def wait(seconds):
    async with httpx.AsyncClient(verify=False) as client:
        await client.get(f"{os.environ['MOCK_URL']}/slow?seconds={seconds}")
"""

CART = """
class Cart:
    total = 0

@redrive.tool
async def add(cents, seconds):
    await wait(seconds)
    total = Cart.total + cents
    await wait(0.001)
    Cart.total = total

async def main():
    await asyncio.gather(add(3, 0), add(12, 0.4))
    httpx.post(os.environ["MOCK_URL"] + "/pay", json={"cents": Cart.total, "for": sys.argv[1:]}, verify=False)
    print("paid")
asyncio.run(main())
"""


def explored(project, server, *words, expect):
    done = project.redrive(
        "explore", *words, "--json", "--seed", 0, "--runs", 20, env=server.env, expect=expect
    )
    return json.loads(done.stdout)


def test_a_script_runs_once_with_its_tools_open_and_its_arguments(project, server):
    project.write("cart.py", HEAD + CART)
    [finding] = explored(project, server, "cart.py", "ann", "--gift", "--id", "race", expect=1)["failures"]
    assert (finding["run"], finding["kind"], finding["assumed"]) == ("race", "different write", [])
    assert "body.cents: recorded 15, now" in finding["error"]
    [paid] = (json.loads(each.body) for each in server.requests if each.path == "/pay")
    assert paid == {"cents": 15, "for": ["ann", "--gift"]}
    project.redrive("replay", "race", env=server.env)


def test_a_corrected_script_is_clean_and_says_what_was_out_of_reach(project, server):
    project.write("cart.py", HEAD + CART.replace("Cart.total = total", "Cart.total += cents"))
    report = explored(project, server, "cart.py", expect=0)
    assert report["unanswered"] == 0 and "inside of the HTTP client" in report["notes"][0]


def test_an_opaque_tool_that_makes_calls_forbids_exhausted(project, server):
    project.write("cart.py", HEAD + CART.replace("Cart.total = total", "pass"))
    project.redrive("record", "cart.py", env=server.env)
    report = explored(project, server, "last", "--bound", 0, expect=0)
    assert report["verdict"] == "not_found" and "the inside of add" in report["notes"][0]


REFUNDS = """
@redrive.tool
async def refund(order):
    await asyncio.sleep(0.001)

@redrive.tool(effect="read")
async def think(seconds):
    await asyncio.sleep(seconds)

async def settle(seconds, done=[]):
    await think(seconds)
    if not done:
        await refund("A-17")
        done.append(True)

async def main():
    await asyncio.gather(settle(0), settle(0.4))
asyncio.run(main())
"""


def test_a_declared_write_counts_and_its_sleep_may_last_though_it_runs_open(project, server):
    project.write("agent.py", HEAD + REFUNDS)
    [finding] = explored(project, server, "agent.py", expect=1)["failures"]
    assert finding["error"] == "refund(...) was made twice, and only once when recorded"
    assert finding["assumed"] == ["refund may take longer than its sleep"] and finding["unconfirmed"] is None


def test_a_script_that_fails_is_no_pass_and_bad_words_are_named(project, server):
    project.write("agent.py", "raise KeyError('no key')")
    assert "no key" in explored(project, server, "agent.py", expect=1)["failures"][0]["error"]
    assert "--sed" in project.redrive("explore", "last", "--sed", 1, expect=2).stderr
    assert "no Python script" in project.redrive("explore", "last", "more", expect=2).stderr
    assert "missing.py" in project.redrive("explore", f".{os.sep}missing.py", expect=2).stderr


ASKS = """
import openai

@redrive.tool(effect="read")
async def name(what):
    await asyncio.sleep(0.2 * (what != os.environ["FIRST"]))
    return what

async def main():
    first, _ = [await each for each in asyncio.as_completed([*map(asyncio.create_task, map(name, "ab"))])]
    messages = [{"role": "user", "content": f"All about {first}"}]
    reply = openai.OpenAI().chat.completions.create(model="gpt-mock", messages=messages)
    assert first == "a", reply.id
asyncio.run(main())
"""


def test_a_changed_prompt_is_answered_from_this_run_another_or_the_live_model(project, server):
    project.write("agent.py", HEAD + ASKS)
    project.redrive("record", "--id", "a", "agent.py", env=server.env | {"FIRST": "a"})
    other = project.redrive("record", "--id", "b", "agent.py", env=server.env | {"FIRST": "b"}, expect=1)

    def found(*options):
        report = explored(project, server, "a", *options, expect=1)
        [finding] = report["failures"]
        assert finding["unconfirmed"] is None and OPENAI_KEY not in str(project.events(finding["run"]))
        return finding["error"].split()[1], finding["assumed"][0], report["tokens"]

    own, assumed, tokens = found()
    assert "changed prompt" in assumed and own not in other.stderr and tokens == 0
    borrowed, assumed, _ = found("--answers-from", "b")
    assert "as in run b" in assumed and borrowed in other.stderr and len(server.requests) == 2
    live, assumed, tokens = found("--max-tokens", 1000)
    assert "while exploring" in assumed and live not in (own, borrowed) and tokens > 0
    [asked] = server.requests[2:]
    assert b"All about b" in asked.body and asked.headers["authorization"] == f"Bearer {OPENAI_KEY}"
    done = project.redrive("explore", "a", "--max-tokens", 1000, expect=2)
    assert "OPENAI_API_KEY" in done.stderr and len(server.requests) == 3
