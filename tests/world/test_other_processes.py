"""However a process is started or signalled, a replay does not do it again."""

import os

import pytest

STARTING = {
    **{
        method: f"p = multiprocessing.get_context({method!r}).Process(target=os.system, args=[LINE])\n"
        "p.start(); p.join()"
        for method in ("spawn", "forkserver", "fork")
    },
    "manager": "multiprocessing.get_context('spawn').Manager().shutdown()",
    "spawnv": "os.spawnv(os.P_WAIT, '/bin/sh', ['sh', '-c', LINE])",
    "posix_spawnp": "os.waitpid(os.posix_spawnp('sh', ['sh', '-c', LINE], {}), 0)",
    "pty": "pty.spawn(['sh', '-c', LINE])",
}


@pytest.mark.parametrize("way", STARTING)
def test_starting_a_process_is_a_leak(project, way):
    body = STARTING[way].replace("\n", "\n    ")
    start = "import multiprocessing, os, pty\nLINE = 'echo ran >> ledger'\nif __name__ == '__main__':\n    "
    project.write("agent.py", start + body)
    assert "starting a process (agent.py:" in project.redrive("record", "agent.py").stderr
    (ledger := project.folder / "ledger").unlink(missing_ok=way == "manager")
    assert "Refused" in project.redrive("replay", "last", expect=1).stderr
    assert not ledger.exists()


def test_a_lock_for_processes_is_no_leak(project):
    project.write("agent.py", "import multiprocessing\nmultiprocessing.get_context('spawn').Lock()")
    assert "saw no trouble" in project.redrive("record", "agent.py").stderr


SIGNALLING = {
    "parent": "os.kill(os.getppid(), signal.SIGUSR1)",
    "group": "os.killpg(os.getpgrp(), signal.SIGUSR1)",
    "descriptor": "signal.pidfd_send_signal(os.pidfd_open(os.getpgrp()), signal.SIGUSR1)",
}
PARENT = """
import signal, subprocess, sys
signal.signal(signal.SIGUSR1, lambda *_: print("signalled"))
subprocess.run([sys.executable, "-P", "-m", "redrive", *sys.argv[1:]])
"""


@pytest.mark.parametrize("whom", SIGNALLING)
def test_a_signal_to_a_process_that_has_another_id_on_replay_is_a_leak(project, whom):
    if whom == "descriptor" and not hasattr(os, "pidfd_open"):
        pytest.skip("needs a Python with pidfd_open")
    project.write("parent.py", PARENT)
    project.write(
        "agent.py", f"import os, signal\nsignal.signal(signal.SIGUSR1, signal.SIG_IGN)\n{SIGNALLING[whom]}"
    )
    recorded = project.python("parent.py", "record", "agent.py", start_new_session=True)
    assert (recorded.stdout, "not fully replayable: a signal" in recorded.stderr) == ("signalled\n", True)
    replayed = project.python("parent.py", "replay", "last", start_new_session=True)
    assert (replayed.stdout, "Refused: a signal" in replayed.stderr) == ("", True)
