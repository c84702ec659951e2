"""Seeded programs with aliased and odd values do the same when they are recorded as under plain Python."""

import os
import random
import shutil

import pytest

from support import odd_things, outcomes

COUNT = int(os.environ.get("REDRIVE_TEST_PROGRAMS", "16"))
_HEAD = """\
import sys
from odd_things import *

def say(*words):
    print(*words)
    with open("said.txt", "a") as file:
        print(*words, file=file)
"""


def ordinary_step(dice, names):
    """A shared result is only read, and one that is changed is new."""
    way, kind, name = dice.choice(odd_things.WAYS), dice.choice(list(odd_things.ORDINARY)), dice.choice(names)
    return dice.choice(
        [
            f"{name} = {way}(new, {kind!r}); change({name}); say(show({name}))",
            f"{name} = {way}({dice.choice(['held', 'inside'])}, {kind!r}); say(show({name}))",
            f"say(show({name}))",
        ]
    )


def odd_step(dice, names, kinds):
    way, kind, (name, other) = dice.choice(odd_things.WAYS), dice.choice(kinds), dice.sample(names, 2)
    return dice.choice(
        [
            *[f"{name} = {way}({get}, {kind!r})" for get in ("new", "held", "held", "inside")],
            f"{name} = echo({other})",
            f"change({name})",
            f"change_kept({kind!r})",
            f"forget({kind!r})",
            f"say(show({name}), show({other}))",
            f"say({name} is {other}, {name} is kept.get({kind!r}))",
            "say(done)",
        ]
    )


def program(seed):
    dice, names = random.Random(seed), ["a", "b", "c"]
    # Taken in turn, so that a few programs cover them all.
    odd = list(odd_things.ODD)
    kinds = [odd[(2 * seed + step) % len(odd)] for step in range(3)] + dice.sample(
        list(odd_things.ORDINARY), 1
    )
    lines = ["a = b = c = None"]
    lines += [odd_step(dice, names, kinds) if seed % 4 else ordinary_step(dice, names) for _ in range(60)]
    lines += ["say(done, show(a), show(b), show(c))", "sys.exit(len(done) % 5)"]
    return _HEAD + "\n".join(lines) + "\n"


@pytest.mark.parametrize("seed", range(COUNT))
def test_recording_changes_nothing_and_a_replay_holds_or_says_why_not(project, seed):
    shutil.copy(odd_things.__file__, project.hurried().folder)
    project.write("agent.py", program(seed))
    env = {"PYTHONHASHSEED": str(seed + 1)}
    plain = outcomes.outcome(project.python("agent.py", env=env, expect=None), project.folder)
    assert plain["stderr"] == ""
    outcomes.clear(project.folder, keep=("agent.py", "odd_things.py"))

    recorded = project.redrive("record", "agent.py", env=env, expect=None)
    assert outcomes.outcome(recorded, project.folder) == plain
    assert "gap" not in recorded.stderr
    is_replayable = "saw no trouble" in recorded.stderr
    assert is_replayable or seed % 4, recorded.stderr

    replayed = project.redrive("replay", "last", expect=0 if is_replayable else None)
    if replayed.returncode:
        assert "diverged at event" in replayed.stderr and "When recorded, " in replayed.stderr
    else:
        assert replayed.stdout == recorded.stdout
