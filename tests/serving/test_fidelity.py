"""Runs that were recorded in company, replayed alone in another process."""

import json
from pathlib import Path

import pytest

import redrive

HERE = Path(__file__).parent
QUIET = dict.fromkeys(
    ("PYDANTIC_AI_NO_VERSION_CHECK", "PYDANTIC_AI_NO_BANNER", "OPENAI_AGENTS_DISABLE_TRACING"), "1"
)


def test_runs_that_share_a_lock_all_finish_and_replay_alone(project):
    recorded = project.python(HERE / "agents_sharing.py", "record")
    assert recorded.stderr == ""
    kinds = [json.loads(line) for line in recorded.stdout.splitlines()]
    assert len(kinds) == 10 and all(waits for _, waits, _ in kinds)
    assert len({order for _, _, orders in kinds for order in orders}) > 10
    assert project.python(HERE / "agents_sharing.py", "replay").stdout == recorded.stdout


@pytest.mark.parametrize("loop", ["asyncio", "uvloop", "trio"])
def test_random_programs_on_one_loop(project, loop):
    programs, count = HERE.parent / "scheduler" / "served_programs.py", 20
    recorded = project.python(programs, "record", count, loop)
    assert "redrive" not in recorded.stderr
    for seed, sent in enumerate(map(json.loads, recorded.stdout.splitlines())):
        assert redrive.load(f"seed{seed}", store=project.store).yielded[: len(sent)] == sent
    # A replay that yields anything else diverges.
    outcomes = project.python(programs, "replay", count, loop).stdout.split()
    assert len(outcomes) == count and set(outcomes) == {'"ok"', '"disconnected"'}


def test_frameworks_that_share_their_clients(project, server):
    script = HERE / "agents_of_frameworks.py"
    recorded = project.hurried().python(script, "record", env=server.env | QUIET)
    assert recorded.stderr == ""
    for id, sent in json.loads(recorded.stdout).items():
        assert sent and "tool" in {call.type for call in redrive.load(id, store=project.store).calls()}
    requests = len(server.requests)
    assert project.python(script, "replay", env=server.env | QUIET).stdout == recorded.stdout
    assert len(server.requests) == requests
