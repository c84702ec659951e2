"""What was typed is replayed, with nobody at the keyboard."""

import os
import pty
import subprocess

AGENT = """
    import sys

    print("hello", input("Name? "))
    print(repr(sys.stdin.readline()))
    for line in sys.stdin:
        print(line.upper(), end="")
"""


def test_piped_input(project):
    project.write("agent.py", AGENT)
    with project.write("typed", "Ann\nsecond\nthird\nfourth\n").open() as typed:
        recorded = project.redrive("record", "agent.py", stdin=typed).stdout
    assert recorded == "Name? hello Ann\n'second\\n'\nTHIRD\nFOURTH\n"
    assert project.redrive("replay", "last").stdout == recorded
    assert {event["type"] for event in project.events() if event["kind"] == "call"} == {"input"}


def test_a_terminal(project):
    project.write("agent.py", AGENT)
    ours, theirs = pty.openpty()
    os.write(ours, b"Ann\nsecond\n\x04")
    project.redrive("record", "agent.py", stdin=theirs, stdout=theirs)
    os.close(theirs)
    os.close(ours)
    assert project.redrive("replay", "last").stdout == "Name? Ann\nhello Ann\n'second\\n'\n"


def test_a_password_is_not_logged(project):
    project.write("agent.py", "import getpass\nprint(getpass.getpass())")
    with project.write("typed", "correct horse battery\n").open() as typed:
        recording = project.redrive("record", "agent.py", stdin=typed, start_new_session=True)
    assert recording.stdout == "correct horse battery\n"
    assert "horse" not in str(project.events())
    assert project.redrive("replay", "last").stdout == "__secret_password__\n"


def test_prompt_toolkit(project):
    project.write(
        "agent.py",
        """
        import asyncio, sys
        from prompt_toolkit import HTML, PromptSession

        session = PromptSession("Name? ")
        heard = [session.prompt(), asyncio.run(session.prompt_async(HTML("<b>Town?</b> ")))]
        heard.append(session.prompt("Pin? ", is_password=True))
        print(heard[:2], heard[2][:2], file=sys.stderr)
        """,
    )
    with project.write("typed", "Ann\nOslo\nq7z1\n").open() as typed:
        piped = subprocess.Popen(["cat"], stdin=typed, stdout=subprocess.PIPE)
        with piped:
            recorded = project.redrive("record", "agent.py", stdin=piped.stdout).stderr
    assert "['Ann', 'Oslo'] q7" in recorded
    assert "saw no trouble" in recorded
    assert "q7z1" not in str(project.events())
    calls = [event["args"] for event in project.events() if event["kind"] == "call"]
    assert calls == [{"prompt": each} for each in ("Name? ", "Town? ", "Pin? ")]
    replayed = project.redrive("replay", "last")
    assert replayed.stdout == "Name? Ann\nTown? Oslo\nPin? \n"
    assert "['Ann', 'Oslo'] __" in replayed.stderr
