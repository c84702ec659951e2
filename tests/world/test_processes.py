"""Recording changes nothing for a child."""

import os
import pty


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
