"""Recording against the mock provider, and replaying once it is gone."""

from pathlib import Path

from support.commands import ROOT
from support.provider import MockProvider

AGENTS = ROOT / "tests" / "adapters" / "agents"


def copy_agent(project, name):
    project.write("agent.py", Path(AGENTS, f"{name}.py").read_text(encoding="utf-8"))


def record(project, *args, env=None):
    """Gives the finished process and the server, which has stopped."""
    with MockProvider(latency=(0, 0.005)) as server:
        recorded = project.redrive("record", *args, env=server.env | (env or {}), timeout=60)
    assert "redrive/adapters" not in recorded.stderr, recorded.stderr
    assert "saw no trouble" in recorded.stderr, recorded.stderr
    return recorded, server


def round_trip(project, *args, env=None):
    """Gives the output, which the replay repeated with no server and no key."""
    recorded, _ = record(project, "agent.py", *args, env=env)
    replayed = project.redrive("replay", "last", timeout=60)
    assert replayed.stdout == recorded.stdout
    return recorded.stdout


def unrecorded(project, *args):
    with MockProvider(latency=(0, 0.005)) as server:
        return project.python("agent.py", *args, env=server.env, timeout=60).stdout


def steady(output):
    """Agents begin a line with ~ if it holds something that the server made up."""
    return [line for line in output.splitlines() if not line.startswith("~")]
