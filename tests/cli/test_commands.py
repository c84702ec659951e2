"""`ls`, `show`, `rm`, `export`, `import`, `demo`, and replaying the kept sources."""

import json
import shutil

import pytest

from support.commands import Project

AGENT = """\
import sys, trio, redrive
from tools import echo
from pkg.inner import WORD

async def worker(text):
    print(WORD, len(await echo(text)))

async def main():
    async with trio.open_nursery() as nursery:
        nursery.start_soon(worker, "\\x1b[2J\\x1b]0;title\\x07\\r\\x9b\\u202e")
        nursery.start_soon(worker, "long " * 500 + "tail")
    redrive.tag("customer", "\\x1b[31m")

trio.run(main)
sys.exit(int(sys.argv[1]))
"""
TOOLS = """\
import trio, redrive

@redrive.tool(effect="read")
async def echo(text):
    await trio.sleep(0.001)
    return text
"""


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("recorded")).hurried()
    project.write("agent.py", AGENT)
    project.write("tools.py", TOOLS)
    project.write("pkg/__init__.py", "")
    project.write("pkg/inner.py", "WORD = 'old'")
    project.redrive("record", "--id", "bad", "agent.py", 3, expect=3)
    project.stdout = project.redrive("record", "--id", "good", "--tag", "k=a=b", "agent.py", 0).stdout
    return project


@pytest.fixture
def copy(project, recorded):
    shutil.copytree(recorded.folder, project.folder, dirs_exist_ok=True)
    return project


def listed(project, *options):
    return [json.loads(line) for line in project.redrive("ls", "--json", *options).stdout.splitlines()]


def test_ls(recorded):
    header, bad, good = (line.split() for line in recorded.redrive("ls").stdout.splitlines())
    assert header[:5] == ["RUN", "STARTED", "OUTCOME", "CALLS", "TOKENS"]
    assert [bad[0], *bad[3:7]] == ["bad", "failed", "2", "0", "agent.py"]
    assert good[3:] == ["ok", "2", "0", "agent.py", "k=a=b", "customer=\\x1b[31m"]
    assert [run["id"] for run in listed(recorded, "--failed")] == ["bad"]
    assert [run["id"] for run in listed(recorded, "--tag", "k=a=b")] == ["good"]


def test_ls_with_no_runs_makes_no_store(project):
    assert "no runs" in project.redrive("ls").stderr
    assert not project.store.exists()


def test_show_folds_and_has_ways_to_print_whole(recorded):
    folded = recorded.redrive("show", "good", env={"COLUMNS": "100"}).stdout
    assert max(map(len, folded.splitlines())) <= 100
    assert "tail" not in folded and "--full" in folded
    assert "long " * 500 + "tail" in recorded.redrive("show", "good", "--full").stdout
    call = next(event for event in recorded.events("good") if "tail" in str(event.get("args")))
    assert {"seq", "kind", "task", "time", "type", "name", "effect", "args"} <= call.keys()
    assert json.loads(recorded.redrive("show", "good", "--seq", call["seq"]).stdout) == call


def test_show_one_task_or_everything(recorded):
    one = recorded.redrive("show", "good", "--task", "main/worker#2").stdout
    assert "main/worker#2" in one and "main/worker#1" not in one and "spawn" not in one
    everything = recorded.redrive("show", "good", "--all").stdout
    assert len(everything.split("\n\n")[1].splitlines()) == len(recorded.events("good"))
    for wrong in (("--task", "nobody"), ("--seq", 999)):
        assert len(recorded.redrive("show", "good", *wrong, expect=2).stderr.splitlines()) == 1


@pytest.mark.parametrize("options", [("--all", "--full"), ("--json",), ("--seq",)])
def test_recorded_text_cannot_drive_the_terminal(recorded, options):
    if options == ("--seq",):
        options += (next(each["seq"] for each in recorded.events() if "title" in str(each.get("value"))),)
    shown = recorded.redrive("show", "good", *options).stdout
    assert "title" in shown
    assert shown.replace("\n", "").isprintable()


def test_show_on_a_terminal_without_unicode(recorded):
    assert "echo(" in recorded.redrive("show", "good", env={"PYTHONIOENCODING": "latin-1"}).stdout


def test_rm(copy):
    assert copy.redrive("rm", "go").stdout == "Removed run good.\n"
    assert [run["id"] for run in listed(copy)] == ["bad"]


def test_as_recorded_after_an_edit_and_after_deletion(copy, recorded):
    copy.edit("pkg/inner.py", "old", "newer")
    copy.edit("agent.py", "await echo(text)", "await echo('other')")
    assert "since the recording: agent.py, pkg/inner.py" in copy.redrive("replay", "good", expect=1).stderr
    assert copy.redrive("replay", "good", "--as-recorded").stdout == recorded.stdout
    shutil.rmtree(copy.folder / "pkg")
    (copy.folder / "tools.py").unlink()
    assert copy.redrive("replay", "good", "--as-recorded").stdout == recorded.stdout


def test_a_module_and_its_traceback_as_recorded(project):
    project.write("app/__init__.py", "")
    project.write("app/__main__.py", "from .parts.one import fail\nfail()")
    project.write("app/parts/one.py", "def fail():\n    raise ValueError('as it was')")
    project.redrive("record", "-m", "app", expect=1)
    shutil.rmtree(project.folder / "app")
    assert "    raise ValueError('as it was')" in project.redrive("replay", "last", "--as-recorded").stderr


def test_a_bundle_on_another_machine_runs_only_with_trust(project, tmp_path):
    project.write("agent.py", "import random; print(random.random())")
    stdout = project.redrive("record", "--id", "bug", "agent.py").stdout
    other = Project(tmp_path / "other").hurried()
    project.redrive("export", "last", "-o", other.folder / "bug.redrive")
    shutil.rmtree(project.folder)
    assert "--as-recorded --trust" in other.redrive("replay", "bug.redrive", expect=2).stderr
    assert other.redrive("import", "bug.redrive").stdout == "Imported run bug.\n"
    for ref in ("bug.redrive", "bug"):
        refused = other.redrive("replay", ref, "--as-recorded", expect=2)
        assert refused.stdout == "" and "add --trust" in refused.stderr
        assert other.redrive("replay", ref, "--as-recorded", "--trust").stdout == stdout


def test_demo(project):
    assert "Replay 3: the same order" in project.redrive("demo").stdout
    [run] = listed(project)
    assert run["outcome"] == "failed"
    assert "DoubleRefund" in project.redrive("replay", run["id"]).stderr
