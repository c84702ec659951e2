"""Agents on plain sockets, against real servers, which a replay neither needs nor disturbs."""

import shutil
from pathlib import Path

import pytest

from support.line_server import LineServer
from support.servers import Certificates

AGENTS = Path(__file__).with_name("agents")


@pytest.fixture
def lines(tmp_path):
    return LineServer(Certificates(tmp_path))


def faithful(project, recorded):
    assert "not fully replayable" not in recorded.stderr
    replayed = project.redrive("replay", "last")
    assert replayed.stdout == recorded.stdout
    assert "faithfully" in replayed.stderr and "Not in the recording" not in replayed.stderr


@pytest.mark.parametrize(
    "command", ["blocking.py", "on_asyncio.py", "on_anyio.py asyncio", "on_anyio.py trio"]
)
def test_parallel_tasks_replay_with_the_server_up_and_then_stopped(project, lines, command):
    shutil.copy(AGENTS / command.split()[0], project.folder)
    with lines.running():
        recorded = project.redrive("record", *command.split(), env=lines.env)
        heard = list(lines.heard)
        faithful(project, recorded)
        assert lines.heard == heard
    assert b"drop" in heard and "TimeoutError" in recorded.stdout
    faithful(project, recorded)


@pytest.mark.parametrize("host", ["asyncio", "uvloop"])
def test_a_served_run_replays_whatever_its_hosts_loop(project, lines, host):
    shutil.copy(AGENTS / "on_asyncio.py", project.folder)
    with lines.running():
        recorded = project.python("on_asyncio.py", host, env=lines.env)
    faithful(project, recorded)
