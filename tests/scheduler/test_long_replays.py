"""A long replay holds neither its log nor its spent timers, and is checked as closely as any."""

import pytest

from redrive.scheduler.timers import Timers

AGENT = """
import asyncio, os, sys, time, trio, redrive

@redrive.tool(effect="read")
async def double(number):
    return 2 * number

@redrive.tool(effect="read")
async def at_last():
    await SLEEP(0.001)

async def work():
    for number in range(1500):
        os.environ.get("REGION"), time.time()
        print(await double(number))
        await SLEEP(0)
    await at_last()

def plain():
    for number in range(3000):
        print(time.time())

if sys.argv[1] == "threads":
    plain()
else:
    SLEEP = sys.modules[sys.argv[1]].sleep
    trio.run(work) if sys.argv[1] == "trio" else asyncio.run(work())
"""
# Says how far the reading of the log was ever ahead of the agent.
REPLAY = """
import sys, redrive
from redrive.engine.sources.replay.source import Replay

leads, arrive = [], Replay._arrive
Replay._arrive = lambda self, event: (arrive(self, event), leads.append(self._window._seq - event.seq))
redrive.replay("last", in_process=True)
print(max(leads), file=sys.stderr)
"""


@pytest.mark.parametrize("runtime", ["trio", "asyncio", "threads"])
def test_only_a_stretch_of_the_log_is_held(project, runtime):
    project.write("agent.py", AGENT)
    recorded = project.redrive("record", "agent.py", runtime)
    replayed = project.python("-c", REPLAY)
    assert replayed.stdout == recorded.stdout
    assert len(project.events()) >= 6000 and int(replayed.stderr) <= 2000


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("double(number))", "double(number + (number == 1400)))", "number: recorded 1400, now 1401"),
        ("range(1500)", "range(1400)", "at_last(...) without it"),
        ("range(1500)", "range(1501)", "double(...) is an extra call"),
        ("    await at_last()", "", "at_last(...) is missing"),
        ("print(await double(number))", "print(await double(number) + (number == 1400))", "2801"),
    ],
)
def test_a_change_far_into_it_is_found(project, old, new, said):
    project.write("agent.py", AGENT)
    project.redrive("record", "agent.py", "asyncio")
    project.edit("agent.py", old, new)
    assert said in project.redrive("replay", "last", "--strict", expect=1).stderr


def test_timeouts_that_were_called_off_do_not_pile_up():
    timers = Timers()
    kept = timers.add(1, None, print)
    for deadline in range(2, 20_000):
        timers.cancel(timers.add(deadline, None, print))
    assert len(timers._heap) < 3000 and timers.earliest() is kept
