"""A recorded answer does not pass silently once the agent has written other content to a file."""

import json

import pytest

START = """
import asyncio, os, runpy, shutil, sqlite3, subprocess, sys, time
from pathlib import Path
import redrive

@redrive.model("m")
def think(step=0):
    return f"print({os.environ['SAYS'].split()[step]})"

@redrive.tool
def check(file=None):
    return "passed"

def run(*words):
    return subprocess.run([sys.executable, *words], capture_output=True, text=True).stdout

x = Path("x.py")
"""
THEN, NOW = {"SAYS": "1 2"}, {"SAYS": "2 1"}


def record(project, body):
    project.write("agent.py", START + body)
    project.redrive("record", "--id", "a", "agent.py", env=THEN)


@pytest.mark.parametrize(
    "body",
    [
        "x.write_text(think()); print(run('x.py'))",
        "x.write_text(think()); print(run('-c', 'import x'))",
        "Path('t').write_text(think()); os.replace('t', x); print(run('-m', 'x'))",
        "x.write_text(think()); print(x.read_text())",
        "x.write_text(think()); import x",
        "x.write_text(think()); print(check('./x.py'))",
        "for step in 0, 1: x.write_text(think(step)); print(run('x.py'))",
    ],
)
def test_what_depends_on_the_file_is_unanswered(project, body):
    record(project, body)
    assert "Assumed" not in project.redrive("rerun", "a", env=THEN).stderr
    done = project.redrive("rerun", "a", env=NOW, expect=1)
    assert done.stdout == "" and "other content in x.py" in done.stderr and "--ignore x.py" in done.stderr
    assert project.events()[-1]["outcome"] == "unanswered"
    assert "Assumed" not in project.redrive("rerun", "a", "--ignore", "x.py", env=NOW).stderr


def test_eval_says_so_and_a_fake_may_answer(project):
    record(project, "x.write_text(think()); print(check('x.py'))")
    assert project.redrive("eval", "a", env=NOW, expect=1).stdout.startswith("unanswered")
    project.write("fakes.py", "def check(): return 'faked'")
    assert project.redrive("rerun", "a", "--fakes", "fakes", env=NOW).stdout == "faked\n"


def test_another_tool_is_assumed(project):
    record(project, "x.write_text(think()); print(check())")
    note = "Assumed: check(...) gives the same answer with other content in x.py"
    assert note in project.redrive("rerun", "a", env=NOW).stderr
    assert project.redrive("eval", "a", env=NOW).stdout.splitlines()[:2] == ["same        a", f"    {note}"]
    [case] = json.loads(project.redrive("eval", "a", "--json", env=NOW).stdout)["cases"]
    assert case["trials"][0]["assumed"] == [note]


@pytest.mark.parametrize(
    "body",
    [
        "check(); run('-V'); Path('report.md').write_text(think())",
        "p = subprocess.Popen(['sleep', '9']); x.write_text(think()); p.kill(); p.wait()",
        "x.write_text(think()); x.unlink(); run('-V')",
        "x.write_text(think()); x.write_text('pass'); run('x.py')",
    ],
)
def test_content_that_nothing_sees_is_no_news(project, body):
    record(project, body)
    assert project.redrive("eval", "a", env=NOW).stdout.splitlines()[:-1] == ["same        a"]


def test_tasks_that_write_their_own_files_in_another_order_go_on(project):
    body = """
@redrive.model("m")
async def wait(step):
    await asyncio.sleep(int(os.environ["SAYS"].split()[step]) * 0.3)

async def work(step):
    await wait(step)
    Path(f"{step}.py").write_text("pass")
    subprocess.run([sys.executable, f"{step}.py"])

async def main():
    await asyncio.gather(work(0), work(1))

asyncio.run(main())
"""
    record(project, body)
    assert "Unanswered" not in project.redrive("rerun", "a", env=NOW).stderr
