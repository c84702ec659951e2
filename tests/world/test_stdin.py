"""What was typed is replayed, with nobody at the keyboard."""

import os
import pty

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
