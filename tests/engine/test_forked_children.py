"""A child that a recorded agent forks takes signals as it would unrecorded."""

import signal

import pytest

AGENT = """
import multiprocessing, os, signal, sys

multiprocessing.set_start_method("fork")

def work(ready):
    ready.set()
    {work}

{before}
for waits in (True, False, False, False):
    ready = multiprocessing.Event()
    child = multiprocessing.Process(target=work, args=(ready,))
    child.start()
    if waits:
        ready.wait()
    child.terminate()
    child.join(20)
    child.kill()
    print(child.exitcode)
    {after}
"""


@pytest.mark.parametrize("work", ["sum(range(10**12))", "signal.pause()"])
def test_terminating_ends_it_even_in_native_code_or_as_it_starts(project, work):
    project.write("agent.py", AGENT.format(work=work, before="", after=""))
    assert project.redrive("record", "agent.py").stdout.split() == [str(-signal.SIGTERM)] * 4


def test_it_runs_the_handler_that_it_inherited(project):
    before = "signal.signal(signal.SIGTERM, lambda *_: os._exit(7))"
    work = "while True: __import__('time').sleep(0.01)"
    project.write("agent.py", AGENT.format(work=work, before=before, after="break"))
    assert project.redrive("record", "agent.py").stdout == "7\n"
