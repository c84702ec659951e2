"""One agent with parallel tools for each framework of the table, each in an environment of its own.

REDRIVE_TEST_TABLE=/tmp/redrive-table .venv/bin/pytest tests/frameworks/test_table.py
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from redrive.adapters.frameworks.table import TABLE
from redrive.adapters.install import _ADAPTERS
from support.commands import ROOT, Project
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


def test_every_row_is_installed():
    assert {name for name, adapter in _ADAPTERS.items() if adapter.endswith(".table:patch")} == TABLE.keys()


def python_with(framework):
    python = Path(ENVIRONMENTS, framework, "bin", "python").absolute()
    if not python.exists():
        subprocess.run(["uv", "venv", "-q", "-p", sys.executable, python.parents[1]], check=True)
    install = ["uv", "pip", "install", "-q", "-p", python, "-e", ROOT, *PACKAGES[framework]]
    subprocess.run(install, check=True)
    return python


@pytest.mark.skipif(not ENVIRONMENTS, reason="set REDRIVE_TEST_TABLE to a folder for the environments")
@pytest.mark.timeout(1200)
@pytest.mark.parametrize("framework", PACKAGES)
def test_parallel_tools_replay(framework, tmp_path):
    project = Project(tmp_path / "project", python_with(framework))
    shutil.copytree(Path(__file__).parent / "table_agents", project.folder, dirs_exist_ok=True)
    ledger = project.folder / "ledger.txt"
    for number in range(int(os.environ.get("REDRIVE_TEST_RECORDINGS", 5))):
        # Several frameworks keep a cache or a database under the home folder.
        quiet = QUIET | {"HOME": str(tmp_path / f"home {number}")}
        os.mkdir(quiet["HOME"])
        with MockProvider() as server:
            recording = project.redrive("record", f"on_{framework}.py", env=server.env | quiet)
        assert "which is fully replayable" in recording.stderr, recording.stderr
        bodies = ledger.read_text().splitlines()
        ledger.unlink()
        assert project.redrive("replay", "last", env=quiet).stdout == recording.stdout != ""
        assert not ledger.exists()
        tools = [each for each in project.events() if each.get("type") == "tool"]
        assert {"weather", "fare"} <= {each["name"] for each in tools}
        assert len(tools) == len(bodies)
