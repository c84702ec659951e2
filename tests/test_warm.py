"""Most tests run their processes as forks of a preloaded server. Such a fork must pass for a new Python."""

import signal

import pytest

from support import warm

pytestmark = pytest.mark.skipif(not warm.can_start(["-c"], [], {}), reason="every process starts cold here")

FACTS = """\
import gc, os, signal, sys, threading
print(sys.argv, sys.orig_argv[1:], sys.path[0], sorted(globals()), type(__loader__), sys.flags)
print(os.getcwd(), sorted(os.environ), len(os.listdir("/proc/self/fd")), threading.active_count())
print(gc.isenabled(), [signal.getsignal(each) for each in (signal.SIGINT, signal.SIGCHLD)])
print(signal.set_wakeup_fd(-1), sys.stdout.line_buffering, sys.stdout.seekable(), repr(sys.stdin.read()))
"""
ENDINGS = {
    "exit code": "raise SystemExit(7)",
    "traceback": "def fail(): 1 / 0\nfail()",
    "syntax error": "def f(:",
    "interrupt": "raise KeyboardInterrupt",
    "what is left": """\
        import atexit, threading, time
        class Box:
            def __del__(self): print("collected")
        Box.own = Box()
        atexit.register(print, "handler")
        threading.Thread(target=lambda: (time.sleep(0.05), print("thread"))).start()
        """,
    "own module named like a loaded one": "import attrs",
}


def same_either_way(project, *args):
    project.hurried(to_exit=False)
    forked, cold = (vars(project.python(*args, expect=None, cold=cold)) for cold in (False, True))
    assert forked == cold


@pytest.mark.parametrize(
    "program", [["app/main.py"], ["-P", "app/main.py"], ["-m", "app.main"], ["-c", FACTS]]
)
def test_a_fork_starts_as_python_does(project, program):
    project.write("app/main.py", FACTS)
    same_either_way(project, *program, "a b", "-m")


@pytest.mark.parametrize("name", ENDINGS)
def test_a_fork_ends_as_python_does(project, name):
    if "attrs" in ENDINGS[name]:
        project.write("attrs.py", "print('mine')")
    project.write("main.py", ENDINGS[name])
    same_either_way(project, "main.py")


def test_a_fork_has_the_first_imports_loaded_and_can_be_killed(project):
    project.write("helper.py", "import httpx")
    code = "import sys, time, helper\nprint('httpcore' in sys.modules, flush=True)\ntime.sleep(100)"
    with project.start("-c", code) as process:
        assert process.stdout.readline() == "True\n" and process.poll() is None
        process.terminate()
    assert process.returncode == -signal.SIGTERM


def test_one_program_after_another_has_another_hash_seed_and_other_random_numbers(project):
    project.write("main.py", "import random\nprint(hash('a'), random.random())")
    seeds, numbers = zip(*(project.python("main.py").stdout.split() for _ in range(3)), strict=True)
    assert seeds[0] != seeds[1] != seeds[2] and len(set(numbers)) == 3
