"""One agent with parallel tools for each framework of the table, each in an environment of its own.

REDRIVE_TEST_TABLE=/tmp/redrive-table ./dev pytest tests/frameworks/test_table.py
"""

import json
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from support.commands import Project, python_with
from support.provider import MockProvider

ENVIRONMENTS = os.environ.get("REDRIVE_TEST_TABLE")
PACKAGES = {
    "smolagents": ["smolagents[openai]"],
    "autogen": ["autogen-agentchat", "autogen-ext[openai]"],
    "agent_framework": ["agent-framework-core", "agent-framework-openai"],
    "strands": ["strands-agents[openai]"],
    "dspy": ["dspy"],
    "llama_index": ["llama-index-core", "llama-index-llms-openai-like"],
    "litellm": ["litellm"],
    "google_adk": ["google-adk", "litellm"],
    "crewai": ["crewai"],
}
QUIET = {
    **{f"CREWAI_DISABLE_{each}": "true" for each in ("TELEMETRY", "TRACKING", "VERSION_CHECK")},
    "CREWAI_TRACING_ENABLED": "false",
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
}

pytestmark = pytest.mark.timeout(1200)


@pytest.fixture(params=PACKAGES)
def script(request):
    if not ENVIRONMENTS:
        pytest.skip("set REDRIVE_TEST_TABLE to a folder for the environments")
    return f"on_{request.param}.py"


@pytest.fixture
def project(script, tmp_path):
    framework = script.removeprefix("on_").removesuffix(".py")
    project = Project(tmp_path / "project", python_with(framework, PACKAGES[framework]))
    shutil.copytree(Path(__file__).parent / "table_agents", project.folder, dirs_exist_ok=True)
    return project


def record(project, *args):
    """Gives the recording, the tool bodies that ran, and the settings to replay it with."""
    # Several frameworks keep a cache or a database under the home folder.
    quiet = QUIET | {"HOME": tempfile.mkdtemp(dir=project.folder.parent)}
    with MockProvider() as server:
        recording = project.redrive("record", *args, env=server.env | quiet)
    assert "does not fit" not in recording.stderr
    ledger = project.folder / "ledger.txt"
    bodies = ledger.read_text().splitlines()
    ledger.unlink()
    return recording, bodies, quiet


def assert_replays(project, recording, env):
    assert "which is fully replayable" in recording.stderr, recording.stderr
    assert project.redrive("replay", "last", env=env).stdout == recording.stdout
    assert not (project.folder / "ledger.txt").exists()


def test_parallel_tools_replay(project, script):
    for _ in range(int(os.environ.get("REDRIVE_TEST_RECORDINGS", 5))):
        recording, bodies, env = record(project, script)
        assert_replays(project, recording, env)
        tools = [each for each in project.events() if each.get("type") == "tool"]
        assert {"weather", "fare"} <= {each["name"] for each in tools}
        assert len(tools) == len(bodies)
    if script in ("on_agent_framework.py", "on_google_adk.py", "on_strands.py"):
        assert (
            json.loads(project.redrive("ls", "-n", 1, "--json").stdout)["tags"]["conversation"]
            in recording.stdout
        )


def test_a_tool_that_changes_a_global_is_reported_and_opening_it_cures_that(project, script):
    recording, _, env = record(project, script, "remember")
    assert "changed visited" in recording.stderr and "--open weather" in recording.stderr
    project.redrive("replay", "last", env=env, expect=1)
    recording, _, env = record(project, "--open", "weather", script, "remember")
    assert "visited 1" in recording.stdout
    assert_replays(project, recording, env)


@pytest.mark.parametrize("script", ["on_llama_index.py"] if ENVIRONMENTS else [])
def test_a_change_to_a_context_that_cannot_be_logged_is_reported(project, script):
    recording, _, _ = record(project, script, "store")
    assert "used its context's store" in recording.stderr and "--open book" in recording.stderr
    recording, _, env = record(project, "--open", "book", script, "store")
    assert "booked in " in recording.stdout.splitlines()[-2]
    assert_replays(project, recording, env)
