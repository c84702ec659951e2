"""Recording changes nothing for a child."""

import os
import pty
import subprocess


def test_a_child_that_outlives_the_agent_can_still_print(project):
    project.write(
        "agent.py",
        """
        import os

        os.system("(while kill -0 $PPID 2>/dev/null && [ ! -e go ]; do sleep 0.02; done; echo late) &")
        print("done")
        """,
    )
    with project.start("-m", "redrive", "record", "agent.py") as recording:
        assert recording.wait(60) == 0
        project.write("go", "")
        assert recording.stdout.read() == "done\nlate\n"


def test_a_child_keeps_its_terminal(project):
    project.write("agent.py", "import os\nos.system('test -t 1 && echo a terminal')")
    ours, theirs = pty.openpty()
    project.redrive("record", "agent.py", stdout=theirs)
    assert os.read(ours, 100) == b"a terminal\r\n"
    os.close(theirs)
    os.close(ours)
    assert project.redrive("replay", "last").stdout == "a terminal\n"


def test_a_pipes_descriptor_is_a_leak(project):
    project.write(
        "agent.py",
        """
        import os, subprocess

        with subprocess.Popen(["echo", "raw"], stdout=subprocess.PIPE) as child:
            print(os.read(child.stdout.fileno(), 10))
        """,
    )
    recording = project.redrive("record", "agent.py")
    assert recording.stdout == "b'raw\\n'\n"
    assert "using .fileno of process echo stdout" in recording.stderr
    assert "Refused" in project.redrive("replay", "last", expect=1).stderr


def test_a_child_and_its_pipes_behave_as_they_do_unrecorded(project):
    project.write(
        "agent.py",
        """
        import io, os, subprocess
        print("still in the buffer")
        os.system("for n in 1 2 3 4 5 6 7 8 9; do echo out $n; echo err $n >&2; done")
        for options in ({}, {"bufsize": 0}, {"text": True}):
            with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options) as child:
                kinds = io.BufferedReader, io.BufferedWriter, io.RawIOBase, io.TextIOBase
                print([isinstance(pipe, kind) for pipe in (child.stdin, child.stdout) for kind in kinds])
            print(child)
        """,
    )
    both = {"stderr": subprocess.STDOUT}
    plain = project.python("agent.py", **both).stdout
    assert plain.startswith("out 1\nerr 1\n")
    assert project.redrive("record", "agent.py", **both).stdout.startswith(plain)
    assert project.redrive("replay", "last", "--strict").stdout == plain
