"""A recorded process does not answer for a script, or a file of its own, that has changed since."""

import fcntl
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

import redrive
from redrive.store import codec
from redrive.store.runs import Store

FILES = {
    "check.sh": '. "$(dirname "$0")/lib.sh"\ncat < expected.txt >> ledger',
    "lib.sh": "echo PASS",
    "expected.txt": "1",
    "x/t.sh": "#!/bin/sh\n. parts/*.sh",
    "x/parts/a.sh": "true",
    "helper.py": "from pkg import (\n    sums,\n)\nprint(open('data/rates.json').read())",
    "pkg/__init__.py": "",
    "pkg/sums.py": "",
    "data/rates.json": "{}",
    "Makefile": "all:\n\t@sh lib.sh",
    "tests/test_sums.py": "CASES = 'cases.csv'",
    "tests/cases.csv": "1,2",
    "README.md": "Run check.sh.",
    "notes.txt": "",
}
PYTHON = [sys.executable, "-S"]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    for name, text in FILES.items():
        (file := tmp_path / "project" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"{text}\n")
        file.chmod(0o700)
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("REDRIVE_STORE", str(tmp_path / "store"))
    return tmp_path / "project"


def shell(command):
    return subprocess.run(command, shell=isinstance(command, str), capture_output=True, text=True).stdout


in_a_tool = redrive.tool(shell, name="in_a_tool")


def edit(name):
    with open(name, "a") as file:
        file.write("\n")


def rerun(run, **changes):
    return redrive.rerun(run, in_process=True, **changes)


def why(run):
    with run._open() as log:
        return codec.to_json(log.last.data["error"])["message"]


@pytest.mark.parametrize(
    ("command", "inputs"),
    [
        (["sh", "check.sh"], ["check.sh", "lib.sh", "expected.txt"]),
        (["bash", "-ec", "X=1 timeout 9 sh ./lib.sh | tail -1"], ["lib.sh"]),
        ("cd x && ./t.sh", ["x/t.sh", "x/parts/a.sh"]),
        ([*PYTHON, "helper.py"], ["helper.py", "pkg/__init__.py", "pkg/sums.py", "data/rates.json"]),
        ([*PYTHON, "-m", "pkg.sums"], ["pkg/__init__.py", "pkg/sums.py"]),
        ([*PYTHON, "-c", "import pkg"], ["pkg/__init__.py"]),
        ([*PYTHON, "-c", "open('data/' + 'rates' + '.json')"], ["data/rates.json"]),
        ("grep -r 1 data --file=expected.txt", ["data/rates.json", "expected.txt"]),
        ("echo check.sh; git --version", []),
        ("a-test-runner", [name for name in FILES if not name.endswith((".md", ".txt", ".json"))]),
    ],
)
def test_only_what_a_command_may_read_outdates_it(folder, command, inputs):
    run = redrive.record(shell, command)
    for name in FILES.keys() - inputs:
        edit(name)
    assert rerun(run).outcome == "ok"
    for name in inputs:
        edit(name)
    if inputs:
        said = why(rerun(run))
        assert f"process: {', '.join(sorted(inputs))}." in said and "--live-write 'process" in said


def test_a_tool_that_ran_it_is_outdated_too(folder):
    run = redrive.record(in_a_tool, "sh check.sh")
    edit("lib.sh")
    assert "--live-write in_a_tool" in why(rerun(run))


@pytest.mark.parametrize(
    ("command", "change"),
    [
        ("sh check.sh", "rm lib.sh"),
        ("sh later.sh", "touch later.sh"),
        ("cd x && ./t.sh", "touch x/parts/b.sh"),
        ("a-test-runner", "touch tests/test_more.py"),
    ],
)
def test_a_file_that_comes_or_goes_outdates_it(folder, command, change):
    run = redrive.record(shell, command)
    shell("touch fakes.py report.xml")
    assert rerun(run).outcome == "ok"
    shell(change)
    assert rerun(run).outcome == "unanswered"


def test_what_the_run_itself_changes_is_no_edit(folder):
    def agent():
        shell("cp expected.txt copy.txt; sed -i s/PASS/FAIL/ lib.sh; sed -i s/1/2/ expected.txt")
        return shell("sh lib.sh; cat copy.txt")

    run = redrive.record(agent)
    assert rerun(run).result == "FAIL\n1\n"
    edit("lib.sh")
    assert rerun(run).outcome == "unanswered"


def test_another_checkout_and_a_rerun_of_a_rerun_go_by_content(folder, tmp_path, monkeypatch):
    run = rerun(redrive.record(shell, "sh check.sh; a-test-runner"))
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "clone", copy_function=shutil.copy))
    shutil.rmtree(folder)
    assert rerun(run).outcome == "ok"
    edit("lib.sh")
    assert rerun(run).outcome == "unanswered"
    assert rerun(run, ignore=["lib.sh"]).outcome == rerun(run, files="recorded").outcome == "ok"
    for notes in (redrive.replay(run, in_process=True).notes, redrive.fork(run, at=4, in_process=True).notes):
        assert any("replayed as recorded: lib.sh" in note for note in notes)


def test_an_old_run_goes_by_times(folder, tmp_path):
    store = Store(tmp_path / "store")
    with store.open(redrive.record(shell, "sh check.sh").id) as log:
        writer = store.create("old", print)
        for event in (each for each in log.events() if each.kind != "mark"):
            data = {key: value for key, value in event.data.items() if key != "inputs"}
            writer.append(event.kind, event.task, event.time, data)
        writer.close()
    later = (time.time() + 1,) * 2
    os.utime("helper.py", later)
    assert (new := rerun("old")).outcome == "ok"
    os.utime("lib.sh", later)
    assert rerun("old").outcome == rerun(new).outcome == "unanswered"


@redrive.model("m")
def think():
    return os.environ["SAYS"]


@redrive.tool
def save(code, file="new.sh"):
    Path(file).write_text(code)
    # Files have coarse times.
    os.utime(file, (time.time(),) * 2)


def by_a_tool():
    save(think())
    return shell("sh new.sh")


def by_a_tool_that_has_the_name():
    redrive.tool(lambda code: save(code), name="solve")(think())
    return shell("sh new.sh")


def for_a_tool():
    Path("new.sh").write_text(think())
    return redrive.tool(lambda: shell("sh new.sh"), name="test")()


def over_one_that_was_there():
    if think() != "echo 1":
        save(think(), "lib.sh")
    return shell("sh check.sh")


def in_a_temporary_file():
    import tempfile

    with tempfile.NamedTemporaryFile("w") as file:
        file.write(think())
        file.flush()
        return shell(["sh", file.name])


@pytest.mark.parametrize(
    "agent",
    [by_a_tool, by_a_tool_that_has_the_name, for_a_tool, over_one_that_was_there, in_a_temporary_file],
)
def test_a_script_that_the_model_writes_anew_is_not_answered(folder, monkeypatch, agent):
    monkeypatch.setenv("SAYS", "echo 1")
    run = redrive.record(agent)
    assert rerun(run).result == run.result
    monkeypatch.setenv("SAYS", "echo 2")
    fakes = dict.fromkeys(("save", "solve"), lambda: None)
    for changes in ({"fakes": fakes}, {"fakes": fakes, "ignore": ["code"]}):
        assert rerun(run, **changes).outcome == "unanswered"


def test_a_script_is_not_run_live_unless_the_disk_has_what_the_agent_wrote(folder, monkeypatch):
    monkeypatch.setenv("SAYS", "echo 1")
    run = redrive.record(for_a_tool)
    assert rerun(run, live_write=["test"]).result == "1\n"
    monkeypatch.setenv("SAYS", "echo 2")
    assert "a rerun writes no file" in why(rerun(run, live_write=["test"]))


def test_the_original_of_a_copy_counts(folder):
    def agent():
        shutil.copytree("x", "work")
        return shell("cd work && sh t.sh")

    run = redrive.record(agent)
    assert rerun(run).outcome == "ok"
    edit("x/parts/a.sh")
    assert "x/parts/a.sh" in why(rerun(run))


def test_looking_at_a_file_drops_no_lock_and_logs_no_digest_of_a_key(folder):
    probe = "import fcntl; fcntl.lockf(open('notes.txt', 'a'), fcntl.LOCK_EX | fcntl.LOCK_NB); print('free')"
    Path(".env").write_text("A=1")
    with open("notes.txt", "a") as locked:
        fcntl.lockf(locked, fcntl.LOCK_EX)
        run = redrive.record(shell, [*PYTHON, "-c", probe, ".env"])
    with run._open() as log:
        [files] = [each.data["files"] for each in log.events() if each.data.get("type") == "inputs"]
    assert run.result == "" and b"notes.txt" in files and b".env" not in files


EVERY_WAY = """
import asyncio, os, subprocess, trio, redrive

async def on_asyncio():
    process = await asyncio.create_subprocess_exec("sh", "b.sh", stdout=subprocess.PIPE)
    print((await process.communicate())[0].decode().strip(), process.returncode, flush=True)

os.system("sh a.sh")
asyncio.run(on_asyncio())
print(trio.run(lambda: trio.run_process(["sh", "c.sh"], capture_stdout=True)).stdout.decode().strip())
with subprocess.Popen(["sh", "d.sh"], stdout=subprocess.PIPE, text=True) as child:
    print(child.stdout.read().strip(), flush=True)
redrive.tool(lambda: os.system("sh e.sh > /dev/null"), name="tidy")()
"""


def test_every_way_to_start_a_process_is_checked_and_can_be_live(project):
    project.hurried().write("agent.py", EVERY_WAY)
    for name in "abcde":
        project.write(f"{name}.sh", "echo old")
    project.redrive("record", "--id", "a", "agent.py")
    for name in "abcde":
        project.write(f"{name}.sh", f"echo {name}; echo {name} >> ledger" + "; exit 3" * (name == "b"))
    assert "replayed as recorded: a.sh, b.sh, c.sh, d.sh, e.sh" in project.redrive("replay", "a").stderr
    done = project.redrive("eval", "a", expect=1)
    assert done.stdout.startswith("unanswered") and "--live-write 'process sh'" in done.stdout
    project.redrive("rerun", "a", "--live-write", "*", expect=1)
    assert not (project.folder / "ledger").exists()
    done = project.redrive("rerun", "a", "--live-write", "process sh", "--live-write", "tidy")
    assert done.stdout == "a\nb 3\nc\nd\n" and "matches no" not in done.stderr
    assert project.redrive("replay", "last", "--strict").stdout == done.stdout
    assert (project.folder / "ledger").read_text().split() == list("abcde")


def test_an_edited_tool_is_never_a_clean_same(project):
    source = """
import redrive
RATE = 2

def scale(n):
    return n * RATE

@redrive.tool(effect="read", name="price")
def look_up(n):
    "Gives a price."
    return scale(n)

print("It is", look_up(1))
"""
    project.hurried().write("agent.py", source)
    project.redrive("record", "--id", "a", "agent.py")
    project.write("agent.py", source.replace("Gives a", "Finds a").replace("It is", "That is"))
    assert "Assumed" not in project.redrive("rerun", "a").stderr
    project.write("agent.py", source.replace("RATE = 2", "RATE = 3"))
    note = "gives the same answer, though its code has changed in agent.py. To run it, give --live price"
    assert note in project.redrive("eval", "a").stdout


def test_an_mcp_server_that_was_edited_is_not_answered_for(folder):
    from mcp import StdioServerParameters
    from mcp.client.stdio import stdio_client

    async def agent():
        async with stdio_client(StdioServerParameters(command="sh", args=["x/t.sh"], cwd=".")):
            pass

    run = redrive.record(agent)
    assert rerun(run).outcome == "ok"
    edit("x/parts/a.sh")
    assert "x/parts/a.sh" in why(rerun(run))
