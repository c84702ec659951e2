"""One agent with parallel tools for each framework of the table, each in an environment of its own.

./dev python tests/matrix crewai crewai-12m
"""

import importlib.metadata
import json
import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest
from packaging.version import Version

from support.commands import Project
from support.example_runs import QUIET
from support.provider import MockProvider

PACKAGES = {
    "smolagents": "smolagents",
    "autogen": "autogen-agentchat",
    "agent_framework": "agent-framework-core",
    "strands": "strands-agents",
    "dspy": "dspy",
    "llama_index": "llama-index-core",
    "litellm": "litellm",
    "google_adk": "google-adk",
    "crewai": "crewai",
}

pytestmark = pytest.mark.timeout(1200)


@pytest.fixture(params=PACKAGES)
def framework(request):
    return request.param


@pytest.fixture
def script(framework):
    if not any(importlib.metadata.distributions(name=PACKAGES[framework])):
        pytest.skip("needs a framework that only ./dev python tests/matrix installs")
    return f"on_{framework}.py"


@pytest.fixture
def project(script, tmp_path):
    project = Project(tmp_path / "project")
    shutil.copytree(Path(__file__).parent / "table_agents", project.folder, dirs_exist_ok=True)
    return project


def tool_calls_as_text():
    """Before 1.9, crewai offers a model no tools, and looks for their calls in what it writes."""
    calls = [f'Action: {name}\nAction Input: {{"city": "Oslo"}}' for name in ("weather", "fare")]
    for text in (*calls, "Final Answer: Go."):
        message = {"role": "assistant", "content": f"Thought: Next.\n{text}"}
        reply = {"choices": [{"index": 0, "finish_reason": "stop", "message": message}]}
        headers = {"content-type": "application/json"}
        yield {"response": {"status": 200, "headers": headers, "body": json.dumps(reply)}}


def record(project, *args):
    """Gives the recording, the tool bodies that ran, and the settings to replay it with."""
    # Several frameworks keep a cache or a database under the home folder.
    quiet = QUIET | {"HOME": tempfile.mkdtemp(dir=project.folder.parent)}
    with MockProvider() as server:
        if "on_crewai.py" in args and Version(importlib.metadata.version("crewai")) < Version("1.9"):
            server.script(tool_calls_as_text(), seed=0)
        recording = project.redrive("record", *args, env=server.env | quiet)
    assert "does not fit" not in recording.stderr
    ledger = project.folder / "ledger.txt"
    bodies = ledger.read_text().splitlines()
    ledger.unlink()
    return recording, bodies, quiet


def assert_replays(project, recording, env):
    assert "saw no trouble" in recording.stderr, recording.stderr
    assert project.redrive("replay", "last", env=env).stdout == recording.stdout
    assert not (project.folder / "ledger.txt").exists()


def test_parallel_tools_replay(project, script):
    for _ in range(int(os.environ.get("REDRIVE_TEST_RECORDINGS", 5))):
        recording, bodies, env = record(project, script)
        assert_replays(project, recording, env)
        tools = [each for each in project.events() if each.get("type") == "tool"]
        assert {"weather", "fare"} <= {each["name"] for each in tools}
        assert len(tools) == len(bodies)
    # An agent prints this if its framework, at that version, has an id for the conversation.
    if ids := re.findall(r"(?m)^conversation (.+)", recording.stdout):
        assert [json.loads(project.redrive("ls", "-n", 1, "--json").stdout)["tags"]["conversation"]] == ids


def test_a_tool_that_changes_a_global_is_reported_and_opening_it_cures_that(project, script):
    recording, _, env = record(project, script, "remember")
    assert "changed visited" in recording.stderr and "--open weather" in recording.stderr
    project.redrive("replay", "last", env=env, expect=1)
    recording, _, env = record(project, "--open", "weather", script, "remember")
    assert "visited 1" in recording.stdout
    assert_replays(project, recording, env)


@pytest.mark.parametrize("framework", ["llama_index"])
def test_a_change_to_a_context_that_cannot_be_logged_is_reported(project, script):
    recording, _, _ = record(project, script, "store")
    assert "used its context's store" in recording.stderr and "--open book" in recording.stderr
    recording, _, env = record(project, "--open", "book", script, "store")
    assert "booked in " in recording.stdout.splitlines()[-2]
    assert_replays(project, recording, env)


@pytest.mark.parametrize("framework", ["agent_framework"])
def test_what_a_tool_does_through_its_context_is_replayed_or_reported(project, script):
    if Version(importlib.metadata.version("agent-framework-core")) < Version("1.29"):
        pytest.skip("this release lacks add_tools")
    recording, _, env = record(project, "steering_agent_framework.py")
    assert "offered ['unlock', 'fare', 'weather', 'hotels', 'tip']" in recording.stdout
    assert "after unlock {'seen': 1} ['unlocked'] thread-7" in recording.stdout
    assert_replays(project, recording, env)
    said = record(project, "steering_agent_framework.py", "more")[0].stderr
    for words in ("offered own, a tool that no", "changed unlock.description", "in metadata.lock, which"):
        assert words in said
