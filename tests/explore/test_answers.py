"""What a recording's answers vouch for, and what counts as a failure."""

import json

import pytest

HEAD = """
import asyncio, os, sys
import redrive

@redrive.tool(effect="read")
async def ask(what, seconds):
    open("world", "a").close()
    await asyncio.sleep(seconds)
    return what

async def arrivals():
    calls = [asyncio.create_task(ask(*each)) for each in [("fast", 0), ("slow", 0.2)]]
    return [await each for each in asyncio.as_completed(calls)]
"""


@pytest.fixture
def explore(project):
    def explore(body, *options, expect):
        if body:
            project.write("agent.py", HEAD + body)
            project.redrive("record", "--id", "good", "agent.py")
            (project.folder / "world").unlink(missing_ok=True)
        done = project.redrive(
            "explore", "good", "--json", "--seed", 0, "--runs", 40, *options, expect=expect
        )
        assert not (project.folder / "world").exists()
        return json.loads(done.stdout) if done.stdout else done.stderr

    return explore


FOLLOWS_UP = """
async def main():
    first, _ = await arrivals()
    assert await ask(f"more on {first}", 0) != "bad"
asyncio.run(main())
"""


def test_a_question_that_was_never_asked_has_a_stand_in_until_a_fake_answers(explore, project):
    report = explore(FOLLOWS_UP, expect=0)
    assert report["verdict"] == "not_found" and 0 < report["assumed"] < report["explored"]
    assert list(report["assumptions"]) == [
        "ask(...) is answered as with other arguments (agent.py:17, in main)"
    ]
    project.write("fakes.py", "def ask(what): return 'bad'")
    report = explore(None, "--fakes", "fakes", expect=1)
    assert report["unanswered"] == report["assumed"] == 0
    project.redrive("replay", report["failures"][0]["run"])


def test_a_fake_or_check_that_cannot_be_used_is_named(explore, project):
    project.write("fakes.py", "def ask(question): pass")
    assert "fake of ask(...) cannot take (what, seconds)" in explore(FOLLOWS_UP, "--fakes", "fakes", expect=2)
    assert "The fakes nowhere cannot be imported" in explore(None, "--fakes", "nowhere", expect=2)
    assert "fakes has no function holds" in explore(None, "--check", "fakes:holds", expect=2)


def test_code_that_asks_only_new_questions_is_no_pass(explore, project):
    explore(FOLLOWS_UP, expect=0)
    project.edit("agent.py", "more on", "less on")
    report = explore(None, expect=2)
    assert report["verdict"] == "inconclusive" and report["failures"] == []


def test_another_result_fails_only_with_same_outcome(explore):
    assert explore("print(asyncio.run(arrivals()))", expect=0)["verdict"] == "exhausted"
    [finding] = explore(None, "--same-outcome", expect=1)["failures"]
    assert finding["error"].startswith("Another result") and "['slow', 'fast']" in finding["error"]


SUMS_UP = """
@redrive.model("stand-in")
async def sum_up(prompt):
    return "fine"

async def main():
    order = await arrivals()
    await sum_up("\\n".join(order))
    assert order[0] == "fast"
asyncio.run(main())
"""


def test_a_prompt_in_another_order_gets_the_same_answer_and_a_flag(explore):
    report = explore(SUMS_UP, expect=1)
    [[assumed]] = (finding["assumed"] for finding in report["failures"])
    assert "a prompt in another order" in assumed and report["unanswered"] == 0


CHECKS_STATUS = """
class Bank:
    is_paid = False

@redrive.tool
async def pay():
    Bank.is_paid = True

@redrive.tool(effect="read")
async def is_paid():
    return Bank.is_paid

async def payer():
    assert not await is_paid()
    await ask("approval", 0)
    await pay()

async def auditor():
    await ask("ledger", 0.2)
    assert await is_paid(), "audited too soon"

async def main():
    await asyncio.gather(payer(), auditor())
asyncio.run(main())
"""


def test_a_read_moved_ahead_of_a_write_gets_the_answer_from_before_it(explore):
    [finding] = explore(CHECKS_STATUS, expect=1)["failures"]
    assert "audited too soon" in finding["error"] and finding["assumed"] == []


RETRIES = """
@redrive.tool
async def pay(cents, idempotency_key):
    await asyncio.sleep(0.01)

async def main():
    for _ in range(2):
        try:
            return await pay(5, None)
        except ConnectionError:
            pass
asyncio.run(main())
"""


def test_a_lost_reply_makes_a_retry_pay_twice_and_a_failed_send_does_not(explore, project):
    [finding] = explore(RETRIES, "--faults", expect=1)["failures"]
    assert "lost the reply to pay(...), which had taken effect" in finding["departures"][0]
    calls = [each for each in project.events(finding["run"]) if each["kind"] == "call"]
    assert [each["name"] for each in calls] == ["pay", "pay"]
    assert project.redrive("ls", "--in-doubt", "--json").stdout == ""


POSTS = """
import httpx

def main():
    for _ in range(2):
        try:
            return httpx.post(os.environ["MOCK_URL"] + "/echo", headers=HEADERS, json={})
        except httpx.TransportError:
            pass
main()
"""


@pytest.mark.parametrize(("headers", "code"), [({}, 1), ({"Idempotency-Key": "17"}, 0)])
def test_a_fault_is_the_clients_own_error_and_a_key_makes_a_retry_safe(project, server, headers, code):
    project.write("agent.py", HEAD + POSTS.replace("HEADERS", repr(headers)))
    project.redrive("record", "agent.py", env=server.env)
    report = json.loads(project.redrive("explore", "last", "--faults", "--json", expect=code).stdout)
    assert [each["kind"] for each in report["failures"]] == ["repeated write"] * code
    assert report["explored"] > 2 and len(server.requests) == 1


REACHES_OUT = """
import socket, subprocess

if asyncio.run(arrivals())[0] == "slow":
    ACTION
"""


@pytest.mark.parametrize(
    ("action", "verdict"),
    [
        ("open('world', 'w').write('x')", "failed"),
        ("subprocess.run(['touch', 'world'])", "failed"),
        ("socket.create_connection(('127.0.0.1', PORT))", "inconclusive"),
    ],
)
def test_a_new_path_reaches_no_world(explore, server, action, verdict):
    body = REACHES_OUT.replace("ACTION", action.replace("PORT", server.url[17:]))
    assert explore(body, expect=1 if verdict == "failed" else 2)["verdict"] == verdict
    assert server.connections == 0


def test_each_schedule_has_fresh_project_modules(explore, project):
    project.write("tally.py", "runs = []")
    body = "import tally\ntally.runs.append(asyncio.run(arrivals()))\nassert len(tally.runs) == 1"
    assert explore(body, expect=0)["explored"] > 2


def test_preempting_threads_that_only_call_a_tool_finds_nothing(project):
    project.write(
        "agent.py",
        """
        import threading, redrive

        @redrive.tool
        def same(number):
            return number

        threads = [threading.Thread(target=lambda n=n: (same(n), same(n + 5))) for n in (1, 2)]
        for step in (threading.Thread.start, threading.Thread.join):
            list(map(step, threads))
        """,
    )
    project.redrive("record", "agent.py")
    assert "No failure" in project.redrive("explore", "last", "--preempt", "--runs", 100, "--seed", 1).stdout
