"""The state at an event does not depend on the way there. DEBUG_SEEDS=50 tries more programs."""

import os
import random
import re
import shutil

import pytest

from support.commands import ROOT

SEEDS = int(os.environ.get("DEBUG_SEEDS", 1))
SAMPLES = 8
AGENT = """
import random, sys
import programs, world

seed, runtime = int(sys.argv[1]), sys.argv[2]
world.WORLD_IS_ON = True
programs.PROGRAMS = {seed: programs.generate(random.Random(seed))}
programs.agent(seed, runtime)
"""


def state(session):
    """Every task, its stack, and the variables of its innermost frame."""
    found = [session.seq, session.stop.task, session.where(), session.tasks(), session.calls()]
    for task in session.tasks():
        found += [session.select(task.path), session.where(), session.locals()]
    # A thread's repr has its address, and whether the system has finished with it.
    return re.sub(r"<Thread\(.*?>", "", repr(found))


@pytest.mark.parametrize("seed", range(6, 6 + SEEDS))
@pytest.mark.parametrize("runtime", ["trio", "asyncio", "threads"])
def test_forward_backward_and_by_a_jump(project, runtime, seed):
    for name in ("programs", "other_programs", "world"):
        shutil.copy(ROOT / "tests" / "scheduler" / f"{name}.py", project.folder)
    project.record("agent", AGENT, seed, runtime)
    dice = random.Random(seed)
    with project.session("agent", spares=1) as session:
        samples = sorted(dice.sample(range(session.last), min(SAMPLES, session.last)))
        forward, calls = {}, 0
        while session.seq < session.last:
            if session.seq in samples:
                forward[session.seq] = state(session)
            event = session.next() and session.event
            assert session.stop.failure is None
            # The log is a witness too: each call was told how long the trace was.
            if event.kind == "call" and "len(self.trace)" in session.frame.code and calls < SAMPLES:
                assert session.eval("len(self.trace)") == event.args["seen"]
                calls += 1
        assert calls or seed > 6
        for seq in reversed(samples):
            session.back(session.seq - seq)
            assert state(session) == forward[seq]
        for seq in dice.sample(samples, len(samples)):
            session.goto(seq)
            assert state(session) == forward[seq]
    assert len({each.partition(",")[2] for each in forward.values()}) > len(samples) // 2
