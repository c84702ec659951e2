"""The agent sees the tracer that it saw when recorded, whoever is tracing now."""

AGENT = """\
import os, sys, time, dotenv
dotenv.load_dotenv()
before = sys.gettrace()
sys.settrace(own := lambda *event: None)
print(before is None, sys.gettrace() is own, os.environ.get("X"))
sys.settrace(before)
def later():
    return time.time()
later()
"""
TRACED = "import sys; from redrive.cli import main; sys.settrace(lambda *event: None); main()"


def test_line_breakpoints_and_preemption_do_not_show(project):
    project.write(".env", "X=outer"), project.write("app/.env", "X=inner")
    project.write("app/agent.py", AGENT)
    assert project.redrive("record", "--id", "a", "app/agent.py").stdout == "True True inner\n"
    said = project.redrive("debug", "a", "--ex", "b agent.py:8", "--ex", "c", "--ex", "where").stdout
    assert "diverged" not in said and "agent.py:8, in later" in said
    assert "unanswered" not in project.redrive("explore", "a", "--preempt", "--runs", "3").stdout


def test_nor_does_another_tracer_or_its_absence(project):
    project.write(".env", "X=outer"), project.write("app/.env", "X=inner")
    project.write("app/agent.py", AGENT)
    pinned = {"PYTHONHASHSEED": "1"}
    project.redrive("record", "app/agent.py", env=pinned)
    assert project.python("-c", TRACED, "replay", "last", env=pinned).stdout == "True True inner\n"
    assert project.python("-c", TRACED, "record", "app/agent.py", env=pinned).stdout == "False True outer\n"
    assert project.redrive("replay", "last").stdout == "False True outer\n"


def test_no_watch_is_blamed_where_none_is_set(project):
    project.write("agent.py", "import sys, time\nif sys._getframe().f_trace:\n    open('x')\ntime.time()\n")
    project.redrive("record", "agent.py")
    done = project.redrive("debug", "last", "--ex", "b agent.py:4", "--ex", "c", expect=None)
    said = done.stdout + done.stderr
    assert "followed line by line" in said and "watch" not in said
