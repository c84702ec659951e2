"""The example service. REDRIVE_TEST_CLIENTS=500 is its full size."""

import asyncio
import json
import os

import pytest

import redrive
from support import service

CLIENTS = int(os.environ.get("REDRIVE_TEST_CLIENTS", "60"))
FROM_THE_COMMAND_LINE = int(os.environ.get("REDRIVE_TEST_REPLAYS", "1"))
REPLAY_ALL = """\
import json, sys, redrive
for id in sys.argv[1:]:
    print(json.dumps(redrive.replay(id, in_process=True).yielded))
"""


async def crowd(port):
    all_are_waiting = asyncio.Barrier(CLIENTS).wait
    decisions = [(True, False, None)[number % 3] for number in range(CLIENTS)]
    tickets = (service.ticket(port, f"c{n}x", each, all_are_waiting) for n, each in enumerate(decisions))
    sent = await asyncio.gather(*tickets)
    while (stats := await service.stats(port))["active"]:
        await asyncio.sleep(0.01)
    assert stats["recorded"] == CLIENTS and stats["refunded"] == 500 * decisions.count(True)
    return {lines[0]["run"]: lines[1:] for lines in sent}


@pytest.mark.timeout(3000)
def test_concurrent_streamed_runs_each_replay_alone(project, server):
    with service.serving(project, server.env, "--loop", "uvloop") as (_, port):
        sent = asyncio.run(crowd(port))
    assert (project.folder / "server.log").read_text() == ""
    waits = 0
    for number, id in enumerate(sent):
        run = redrive.load(id, store=project.store)
        assert run.tags == {"customer": f"c{number}x"}
        assert run.outcome == ("disconnected" if number % 3 == 2 else "ok")
        [question] = [call for call in run.calls() if call.type == "model"]
        assert f"Customer c{number}x " in question.args["body"].decode()
        assert [call.args["customer"] for call in run.calls("refund")] == [f"c{number}x"] * (number % 3 == 0)
        waits += len(run.calls("a semaphore"))
    assert waits < CLIENTS and (waits or CLIENTS < 500)

    requests = len(server.requests)
    replayed = project.python("-c", REPLAY_ALL, *sent, timeout=600).stdout
    assert list(map(json.loads, replayed.splitlines())) == list(sent.values())
    for id in list(sent)[:FROM_THE_COMMAND_LINE]:
        assert list(map(json.loads, project.redrive("replay", id).stdout.splitlines())) == sent[id]
    assert len(server.requests) == requests
