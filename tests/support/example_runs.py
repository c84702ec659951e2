"""Frameworks import slowly, so a file's examples are all recorded in one process and replayed in another."""

import json
import os
import shutil

import pytest

from support.commands import ROOT, Project
from support.local_model import python_with_model
from support.provider import MockProvider

EXAMPLES = ROOT / "tests" / "frameworks" / "examples"
RECORDINGS = int(os.environ.get("REDRIVE_TEST_RECORDINGS", "3"))
PATIENCE = 120 + 20 * RECORDINGS
QUIET = {
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "PYDANTIC_AI_NO_BANNER": "1",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LOGFIRE_SEND_TO_LOGFIRE": "false",
    "LANGSMITH_TRACING": "false",
    **{f"CREWAI_DISABLE_{each}": "true" for each in ("TELEMETRY", "TRACKING", "VERSION_CHECK")},
    # Or it collects the traces of a user's first run, whatever the other settings say.
    "CREWAI_TESTING": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "ANONYMIZED_TELEMETRY": "False",
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
    **{
        f"LITELLM_LOCAL_{each}": "True"
        for each in (
            "ANTHROPIC_BETA_HEADERS",
            "AUTOROUTER_PRESETS",
            "BLOG_POSTS",
            "MODEL_COST_MAP",
            "POLICY_TEMPLATES",
        )
    },
}


def project_with(folder, module):
    project = Project(folder).hurried()
    for name in {module, "harness", "workbench", "shop_server"}:
        shutil.copy(EXAMPLES / f"{name}.py", project.folder)
    return project


class Runs:
    """`recorded` and `replayed` give, for each example, what harness.py says of each of its runs."""

    def __init__(self, folder, module, env=None, before_replay=lambda: None):
        self.project = project_with(folder, module)
        with MockProvider() as server:
            self.recorded = self._harness(module, "record", RECORDINGS, env=server.env | (env or {}))
        self.requests = server.requests
        self.ledger = self.project.folder / "ledger.txt"
        self.bodies_run = self.ledger.read_text().split()
        self.ledger.unlink()
        before_replay()
        self.replayed = self._harness(module, "replay", env={})

    def _harness(self, *args, env):
        self.project.python("harness.py", *args, env=QUIET | env, timeout=PATIENCE, cold=True)
        return json.loads((self.project.folder / "report.json").read_text())

    def of(self, example):
        """Its recordings and their replays."""
        if not self.recorded[example]:
            pytest.skip(f"this release lacks what the example {example} uses")
        return self.recorded[example], self.replayed[example]

    def exact(self, example):
        """Checks that every recording of it replayed with nothing made up, and gives the recordings."""
        recorded, replayed = self.of(example)
        assert len(recorded) == len(replayed) >= (1 if example.endswith("stdio") else RECORDINGS)
        for first, again in zip(recorded, replayed, strict=True):
            assert first["error"] is None, first["error"]
            assert first["notes"] == [], first["notes"]
            assert again["error"] is None, again["error"]
            assert again["notes"] == [], again["notes"]
            assert again == {key: first[key] for key in ("printed", "result", "error", "notes")}
        assert not self.ledger.exists()
        return recorded

    def reports_changes(self, **changed):
        """Checks that `record` named what each of these tools changed, and that opening them cures it."""
        notes = self.recorded["opaque"][0]["notes"]
        assert len(notes) == len(changed)
        for tool, what in changed.items():
            assert any(f"{tool} changed {what}," in note and f"--open {tool}" in note for note in notes)
        assert "Diverged" in self.replayed["opaque"][0]["error"]
        assert all(list(map(len, run["result"])) == [1, 1, 1] for run in self.exact("opened"))


def record_script(project, *args, env=None):
    """Through the command line. Gives the output, which a replay and a fork repeated with no tool run."""
    with MockProvider() as server:
        recorded = project.redrive("record", *args, env=QUIET | server.env | (env or {}))
    assert "not fully replayable" not in recorded.stderr
    (project.folder / "ledger.txt").unlink()
    replayed = project.redrive("replay", "last", env=QUIET, cold=True)
    assert replayed.stdout == recorded.stdout != ""
    assert "Not in the recording" not in replayed.stderr
    middle = len(project.events()) // 2
    forked = project.redrive("fork", "last", "--at", middle, "--models", "recorded", env=QUIET)
    assert forked.stdout == recorded.stdout
    assert not (project.folder / "ledger.txt").exists()
    return recorded.stdout


def names(run):
    return sorted(tool["name"] for tool in run["tools"])


def statuses(run):
    return {(tool["name"], tool["status"]) for tool in run["tools"]}


def orders(runs):
    return {json.dumps(run["order"]) for run in runs}


def on_local_model(project, script):
    """Records a script on a real model, and gives its events once it has replayed without one."""
    recorded = python_with_model(project, "-m", "redrive", "record", *script, env=QUIET)
    (project.folder / "ledger.txt").unlink(missing_ok=True)
    assert project.redrive("replay", "last", env=QUIET).stdout == recorded.stdout != ""
    assert not (project.folder / "ledger.txt").exists()
    return project.events()
