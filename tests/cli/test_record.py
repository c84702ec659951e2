"""`redrive record` runs a program as `python` would."""

import os
import shutil
import signal
import subprocess
import sys

import pytest

from support.commands import Project

FACTS = """\
import os, sys
print(sys.argv, sys.path, __file__, __name__, __package__, __spec__ and __spec__.name)
print(sorted(globals()), type(__loader__), sys.flags, os.environ.get("PYTHONHASHSEED"))
"""
PROGRAMS = {
    "empty": "",
    "exit code": "raise SystemExit(7)",
    "exit message": "import sys; sys.exit('no luck')",
    "syntax error": "def f(:\n",
    "traceback": """\
        def fail():
            try:
                {}["key"]
            except KeyError as error:
                raise ValueError("bad") from error
        fail()
        """,
    "failed import": "import no_such_module",
    "excepthook": "import sys; sys.excepthook = lambda *a: print('hook', a[1]); 1 / 0",
    "shutdown": """\
        import atexit, threading, time
        atexit.register(print, "last")
        atexit.register(print, "next to last")
        atexit.unregister(atexit.register(lambda: print("never")))
        threading.Thread(target=lambda: (time.sleep(0.05), print("thread"))).start()
        threading.Thread(target=time.sleep, args=[1000], daemon=True).start()
        """,
    "failing excepthook": "import sys; sys.excepthook = lambda *a: sys.exit(9); 1 / 0",
    "what handlers see of an error": """\
        import atexit, sys
        atexit.register(lambda: print(sys.exc_info(), repr(sys.last_value)))
        1 / 0
        """,
    "finalizers among handlers": """\
        import atexit, sys, weakref
        class Box:
            def __del__(self): print("the variable")
        def main():
            box = Box()
            sys.exit()
        atexit.register(print, "last")
        weakref.finalize(Box, print, "second finalizer")
        atexit.register(lambda: print("first") or atexit.register(print, "never"))
        weakref.finalize(main, print, "first finalizer")
        main()
        """,
    "a file's repr": "print(open('a', 'wb'), open('a', 'w'), open('a', 'r+b'), open('a', 'rb', 0))",
    "waiting for the main thread": """\
        import threading
        main = threading.main_thread()
        threading.Thread(target=lambda: print(main.join(), main.is_alive())).start()
        """,
    "os._exit": "import atexit, os; atexit.register(print, 'never'); print('x', flush=True); os._exit(3)",
    "own module named like one of ours": "import click",
    "replaced streams": "import io, sys; sys.stderr = io.TextIOWrapper(sys.stderr.detach()); print('x')",
    "interrupt": "print('before'); raise KeyboardInterrupt",
}


def without_our_words(stderr):
    return "".join(line for line in stderr.splitlines(keepends=True) if not line.startswith("redrive: "))


def same_as_python(project, *argv):
    plain = project.python(*argv, expect=None)
    recorded = project.redrive("record", *argv, expect=plain.returncode)
    replayed = project.redrive("replay", "last")
    for done in (recorded, replayed):
        assert (done.stdout, without_our_words(done.stderr)) == (plain.stdout, plain.stderr)
    return plain


@pytest.mark.parametrize("name", PROGRAMS)
def test_output_and_exit_code_are_pythons(project, name):
    project.write("click.py", "print('my own click')")
    project.write("agent.py", PROGRAMS[name])
    same_as_python(project, "agent.py")


@pytest.mark.parametrize("program", [["my app/é.py"], ["-m", "pkg.mod"], ["-m", "pkg"]])
def test_a_program_sees_what_it_would_under_python(project, program):
    for name in ("my app/é.py", "pkg/mod.py", "pkg/__main__.py"):
        project.write(name, FACTS)
    project.write("pkg/__init__.py", "print('package')")
    argv = [*program, "--id", "x", "-m", "--", "--help", "a b"]
    plain = project.python(*argv)
    assert project.redrive("record", *argv).stdout == plain.stdout.replace(
        "safe_path=False", "safe_path=True"
    )
    assert project.python("-um", "redrive", "record", *argv).stdout == plain.stdout
    assert project.python("-m", "redrive", "replay", "last").stdout == plain.stdout


@pytest.mark.parametrize(
    "source",
    [
        "\ufeffprint('é')\r\nprint('''a\r\nb''')\r\n".encode(),
        "# coding: latin-1\nprint('é')\n".encode("latin-1"),
    ],
)
def test_encodings(project, source):
    (project.folder / "agent.py").write_bytes(source)
    plain = same_as_python(project, "agent.py")
    assert project.redrive("replay", "last", "--as-recorded").stdout == plain.stdout


LEFT_TO_EXIT = """\
import atexit, os, sys, typing, helper, redrive
class Box:
    def __init__(self, name): self.name = name
    def __del__(self): os.system(f"echo {self.name} >> ended.txt")
box: typing.Union[Box, helper.Log] = Box("global")
Box.shared = Box("class")
out = open("out.txt", "w")
def main():
    out.write("the answer")
    atexit.register(print, "the agent's")
    import library
redrive.record(main) if sys.argv[1:] else main()
"""


@pytest.mark.parametrize("how", [["-m", "redrive", "record", "agent.py"], ["agent.py", "from Python"]])
def test_what_is_left_at_exit_is_finalized_as_under_python(project, how):
    project.write("agent.py", LEFT_TO_EXIT)
    project.write("helper.py", "class Log: out = open('helper.txt', 'w')\nLog.out.write('x')")
    library = project.write("site-packages/library.py", "import atexit; atexit.register(print, 'library')")
    env, left = {"PYTHONPATH": str(library.parent)}, []
    for argv in (["agent.py"], how):
        done = project.python(*argv, env=env)
        files = sorted(project.folder.glob("*.txt"))
        left.append((done.stdout, [(each.name, sorted(each.read_text().splitlines())) for each in files]))
        for each in files:
            each.unlink()
    assert left[0] == left[1]
    assert left[1][1] == [
        ("ended.txt", ["class", "global"]),
        ("helper.txt", ["x"]),
        ("out.txt", ["the answer"]),
    ]
    if "record" in how:
        assert "starting a process (agent.py:4, in __del__) was not recorded" in done.stderr
        assert "write out.txt" in [event.get("name") for event in project.events()]


def test_a_folder_is_run_by_its_main(project):
    project.write("app/__main__.py", "import sys; print(sys.argv, sys.path[0], __file__)")
    same_as_python(project, "app", "x")


def test_standard_input_reaches_the_script(project):
    project.write("agent.py", "import redrive, sys; print(redrive.tool(sys.stdin.read)())")
    with project.write("input", "hello").open() as stdin:
        assert project.redrive("record", "agent.py", stdin=stdin).stdout == "hello\n"
    assert project.redrive("replay", "last").stdout == "hello\n"


@pytest.mark.parametrize("wait", ["time.sleep(1000)", "trio.run(trio.sleep, 1000)", "redrive.tool(nap)()"])
def test_ctrl_c(project, wait):
    project.write(
        "agent.py",
        f"""\
        import os, signal, threading, time, redrive, trio
        def nap():
            time.sleep(1000)
        unflushed = open(os.environ["NOTES"], "w")
        unflushed.write("kept")
        redrive.tool(lambda: threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start())()
        try:
            {wait}
        finally:
            print("cleaned up")
        """,
    )
    done = project.redrive("record", "agent.py", env={"NOTES": "notes"}, expect=-signal.SIGINT)
    assert done.stdout == "cleaned up\n"
    assert (project.folder / "notes").read_text() == "kept"
    assert "the same failure (KeyboardInterrupt)" in project.redrive("replay", "last").stderr


@pytest.mark.parametrize(
    "argv", [["missing.py"], ["-m", "missing"], ["/dev/null"], ["--id", "a/b", "agent.py"]]
)
def test_what_cannot_be_recorded_gets_one_line(project, argv):
    project.write("agent.py", "print('ran')")
    done = project.redrive("record", *argv, expect=2)
    assert (done.stdout, len(done.stderr.splitlines())) == ("", 1)
    assert not list(project.store.glob("runs/*"))


def test_ctrl_c_during_a_replay_is_no_divergence(project):
    project.write("agent.py", "pass")
    project.redrive("record", "agent.py")
    project.write("agent.py", "print('busy', flush=True)\nwhile True: pass")
    with project.start("-m", "redrive", "replay", "last") as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert "diverged" not in process.communicate()[1]
    assert process.returncode == -signal.SIGINT


def test_disabled(project):
    project.write("agent.py", "import sys; print(sys.argv); sys.exit(4)")
    done = project.redrive("record", "agent.py", "-x", env={"REDRIVE_DISABLE": "1"}, expect=4)
    assert (done.stdout, done.stderr) == ("['agent.py', '-x']\n", "")
    assert not project.store.exists()


def test_the_option_beats_the_environment_and_that_beats_the_file(project):
    project.write("pyproject.toml", '[tool.redrive]\nstore = "by-file"')
    script = project.write("sub/agent.py", "")
    env = {"REDRIVE_STORE": str(project.folder / "by-env")}
    project.redrive("record", "--id", "file", script, cwd=script.parent)
    project.redrive("record", "--id", "env", script, env=env)
    project.redrive("record", "--id", "option", "--store", "by-option", script, env=env)
    for name in ("file", "env", "option"):
        assert os.listdir(project.folder / f"by-{name}" / "runs") == [name]


@pytest.mark.parametrize(
    "table", ["stor = 'x'", "store = 1", 'store = "\\u0000"', "on_log_error = 'no'", "secrets = ['(']", "="]
)
def test_bad_settings_get_one_line(project, table):
    project.write("pyproject.toml", f"[tool.redrive]\n{table}")
    assert len(project.redrive("ls", expect=2).stderr.splitlines()) == 1


def test_the_hash_seed_is_pinned_and_restored(project):
    project.write("agent.py", "print(list(set('abcdefghijklmnopqrstuvwxyz')))")
    script = shutil.which("redrive", path=os.path.dirname(sys.executable))
    orders = set()
    for recorder, replayer in [([script], ["-m", "redrive"]), (["-m", "redrive"], [script])]:
        orders.add(order := project.python(*recorder, "record", "agent.py").stdout)
        assert project.python(*replayer, "replay", "last", env={"PYTHONHASHSEED": "5"}).stdout == order
    assert len(orders) == 2


def test_time_zone_and_locale_are_restored(project):
    project.write(
        "agent.py",
        """\
        import datetime, locale, time
        print(datetime.datetime.fromtimestamp(0), time.tzname, locale.setlocale(locale.LC_ALL, ""))
        """,
    )
    recorded = project.redrive("record", "agent.py", env={"TZ": "IST-5:30", "LC_ALL": "C.UTF-8"}).stdout
    assert "05:30:00" in recorded
    assert project.redrive("replay", "last", env={"TZ": "EST5", "LC_ALL": "POSIX"}).stdout == recorded


def test_replay_from_another_folder_and_from_a_moved_copy(project, tmp_path):
    project.write("helper.py", "WORD = 'hello'")
    project.write("agent.py", "import helper; print(helper.WORD)")
    project.redrive("record", "agent.py")
    assert project.redrive("replay", "last", "--store", project.store, cwd=tmp_path).stdout == "hello\n"
    moved = Project(project.folder.rename(tmp_path / "moved"))
    for done in (
        moved.redrive("replay", "last"),
        moved.redrive("replay", "last", "--store", moved.store, cwd=tmp_path),
    ):
        assert done.stdout == "hello\n"
        assert "Changed" not in done.stderr


def test_a_closed_pipe_is_no_crash(project):
    project.write("agent.py", "for n in range(5000): print(n)")
    project.redrive("record", "agent.py")
    with project.start("-m", "redrive", "show", "last", stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == ""


def test_an_agent_that_says_where_it_is_replays_in_another_checkout(project, tmp_path):
    code = "import os, redrive\nprint(__file__)\nredrive.tool(len)(f'You work in {os.getcwd()}/src.')\n"
    project.write("agent.py", code)
    project.redrive("record", "agent.py")
    other = shutil.copytree(project.folder, tmp_path / "my projé 2")
    assert f"The agent has {other} where" in project.redrive("replay", "last", cwd=other).stderr
    (other / "agent.py").write_text(code.replace("/src", "2/src"))
    assert "other arguments" in project.redrive("replay", "last", cwd=other, expect=1).stderr
