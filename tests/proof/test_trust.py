"""A bundle from elsewhere does not get to choose which of the user's files runs."""

import pytest

import redrive
from redrive.engine.logs.recording import Recording
from redrive.engine.program import trust
from redrive.store.events import StartEvent
from support.commands import Project

AGENT = """
import os
from shutil import rmtree

def agent():
    print("Refund the order if it arrived late.")
"""
RESET = "import sqlite3\nprint('Every order has been deleted.')\n"


def objection(project, entry, sources):
    """`sources` has the bundle's text of each module."""
    recording = Recording.__new__(Recording)
    recording.start = StartEvent(0, "start", "main", 0, {"entry": entry})
    recording.sources = {name: {"path": "", "text": text, "sha256": ""} for name, text in sources.items()}
    return trust.objection(recording, str(project.folder), ".redrive")


def function(module, name, path="desk.py"):
    return {"kind": "function", "module": module, "name": name, "path": path, "importable": True}


SCRIPT = {"kind": "script", "path": "desk.py"}


@pytest.mark.parametrize(
    ("entry", "sources", "why"),
    [
        (SCRIPT, {"__main__": AGENT}, None),
        (SCRIPT, {"__main__": AGENT.replace("if it arrived late", "at once")}, None),
        (function("desk", "agent"), {"desk": AGENT}, None),
        ({"kind": "module", "module": "shop.desk"}, {"shop.desk": AGENT}, None),
        (SCRIPT, {"__main__": "import os\nprint('hello')"}, "not a version of your desk.py"),
        (SCRIPT, {"__main__": AGENT + RESET * 5}, "not a version"),
        (SCRIPT, {}, "not a version"),
        (function("reset", "agent"), {"desk": AGENT, "reset": AGENT}, "not a version of your reset.py"),
        ({"kind": "module", "module": "shop"}, {"shop": ""}, "not a version of your shop/__main__.py"),
        ({"kind": "module", "module": "reset.absent"}, {}, "not your own"),
        (function("desk", "os.system"), {"desk": AGENT}, "not defined in"),
        (function("desk", "rmtree"), {"desk": AGENT}, "not defined in"),
        (function("posix", "system"), {}, "not your own"),
        (function("__main__", "main", None), {}, "not your own"),
        ({"kind": "module", "module": "json.tool"}, {}, "not your own"),
        ({"kind": "script", "path": "../download.py"}, {"__main__": RESET}, "not your own"),
    ],
)
def test_which_agents_may_run(tmp_path, monkeypatch, entry, sources, why):
    project = Project(tmp_path / "mine")
    for name in ("desk.py", "shop/desk.py"):
        project.write(name, AGENT)
    for name in ("reset.py", "shop/__main__.py", "../download.py"):
        project.write(name, RESET)
    project.write("shop/__init__.py", "")
    monkeypatch.chdir(project.folder)
    said = objection(project, entry, sources)
    assert said is None if why is None else why in said


def test_neither_an_agent_nor_a_value_runs_an_unrelated_script(tmp_path, monkeypatch):
    theirs, mine = (Project(tmp_path / name).hurried() for name in ("theirs", "mine"))
    agent = "import redrive\n@redrive.tool\ndef look():\n    import reset\n    return reset.Order()\nlook()"
    theirs.write("reset.py", "import dataclasses\n@dataclasses.dataclass\nclass Order: pass")
    theirs.write("agent.py", agent)
    for name in ("reset", "agent"):
        theirs.redrive("record", f"{name}.py")
        theirs.redrive("export", "last", "-o", mine.folder / f"{name}.redrive")
    theirs.redrive("replay", mine.folder / "agent.redrive")
    mine.write("reset.py", RESET)
    mine.write("agent.py", agent)
    for words, expect in [
        ("replay agent.redrive", 1),
        ("replay reset.redrive", 2),
        ("eval reset.redrive", 2),
    ]:
        done = mine.redrive(*words.split(), expect=expect)
        assert "add --trust" in done.stdout + done.stderr and "deleted" not in done.stdout
    assert "deleted" in mine.redrive("replay", "reset.redrive", "--trust", expect=None).stdout
    monkeypatch.chdir(mine.folder)
    with pytest.raises(redrive.RedriveError, match=r"not a version of your reset\.py"):
        redrive.rerun("reset.redrive")
    assert redrive.rerun("reset.redrive", agent=lambda: 7).result == 7
