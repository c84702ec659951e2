"""macOS and Windows, simulated on Linux by taking away what they lack. See docs/limits.md.

The macOS simulation removes Linux's names from os and time, hides /proc, /dev/fd and /dev/shm, imitates
F_GETPATH and F_FULLFSYNC, and puts the temporary folder behind a link. The Windows one hides the Unix modules
and names. Neither shows how the real kernel behaves.
"""

import functools
import http.server
import threading

import pytest

from support.commands import ROOT, Project


def on(system, folder):
    project = Project(folder).hurried()
    project._for_all = {"PYTHONPATH": str(ROOT / "tests" / "support" / system / "site-packages")}
    return project


@pytest.fixture
def mac(tmp_path):
    project = on("macos", tmp_path / "project")
    # As /var is a link to /private/var.
    (tmp_path / "private").mkdir()
    (tmp_path / "temporary").symlink_to("private")
    project._for_all["TMPDIR"] = str(tmp_path / "temporary")
    return project


WRITES = """
    import os, random, redrive

    with open("notes.txt", "w") as file:
        file.write("noted")
        file.flush()
        os.fsync(file.fileno())
    print(redrive.tool(random.random, name="draw")())
"""


def test_on_a_mac_a_run_is_replayed_explored_and_evaluated(mac):
    mac.write("agent.py", WRITES)
    recorded = mac.redrive("record", "--id", "run", "agent.py")
    assert "saw no trouble" in recorded.stderr
    (mac.folder / "notes.txt").unlink()
    assert mac.redrive("replay", "run").stdout == recorded.stdout
    mac.redrive("explore", "run", "--runs", 2)
    mac.redrive("eval", "run")
    assert not (mac.folder / "notes.txt").exists()
    assert not list((mac.folder.parent / "private").iterdir())


def test_on_a_mac_a_bundle_is_fetched_once_and_debugged(mac):
    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    mac.write("agent.py", WRITES)
    recorded = mac.redrive("record", "agent.py")
    mac.redrive("export", "last", "-o", "run.redrive")
    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=mac.folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            url = f"http://127.0.0.1:{server.server_port}/run.redrive"
            assert mac.redrive("replay", url, env={"PYTHONHASHSEED": ""}).stdout == recorded.stdout
            debugged = mac.python(
                "-c",
                "import os, redrive, sys\n"
                "run = redrive.load(sys.argv[1])\n"
                "os.remove('run.redrive')\n"
                "with redrive.debug(run) as session:\n"
                "    session.goto(-2), session.back()\n"
                "    print(session.last - session.seq, session.stop.failure)",
                url,
            )
        finally:
            server.shutdown()
    assert debugged.stdout == "2 None\n"


def test_on_a_mac_a_thread_that_computes_is_not_taken_for_blocked(mac):
    mac.write(
        "agent.py",
        """
        import threading, time
        from redrive.scheduler import real

        def compute():
            end = real.monotonic() + 1.5
            while real.monotonic() < end:
                pass

        (thread := threading.Thread(target=compute)).start()
        time.sleep(0.01)
        thread.join()
        """,
    )
    assert "saw no trouble" in mac.redrive("record", "agent.py").stderr


def test_on_a_mac_loading_an_agent_removes_its_temporary_folder_and_nothing_of_the_users(mac):
    mac.write(
        "agent.py",
        """
        import pathlib, shutil, tempfile

        shutil.rmtree("cache", ignore_errors=True)
        with tempfile.TemporaryDirectory() as folder:
            pathlib.Path(folder, "draft").write_text("draft")

        def agent():
            return 1
        """,
    )
    mac.python("-c", "import agent, redrive; redrive.record(agent.agent)")
    kept = mac.write("cache/kept.txt", "kept")
    mac.redrive("replay", "last")
    assert kept.exists()
    assert not list((mac.folder.parent / "private").iterdir())


@pytest.fixture
def windows(tmp_path):
    return on("windows", tmp_path)


def test_on_windows_a_shared_codebase_runs_unrecorded_with_one_warning(windows):
    windows.write(
        "agent.py",
        """
        import asyncio, io
        import redrive, trio
        from redrive import *

        register(io.StringIO, encode=io.StringIO.getvalue, decode=io.StringIO)
        notes = resource(io.StringIO)
        assert issubclass(Diverged, BaseException) and issubclass(Disconnected, BaseException)

        @tool
        def note(text):
            tag("customer", 17)
            return notes.write(text) + len(idempotency_key())

        @model("local")
        async def ask():
            return value("answer", lambda: 4)

        @step
        async def agent():
            return note("ab") + await ask() + len(add_run_context(None, "info", {}))

        async def chat():
            yield await receive("name")

        async def serve():
            async with start(chat) as run:
                run.send("name", "Ada")
                return (await arecord(agent)).result, [each async for each in run.output()], run.is_recorded

        print(asyncio.run(agent()), record(agent).result, record(note, "a").result)
        print(asyncio.run(serve()), trio.run(serve))
        with start(note, "abc") as run:
            pass
        print(run.result, stats()["unrecorded"])
        try:
            record(note, "never", on_log_error="refuse_writes")
        except RedriveError as error:
            print("WSL" in str(error), "never" in notes.getvalue())
        for name in "areplay compare debug explore fork load replay rerun resume".split():
            try:
                getattr(redrive, name)("last")
            except RedriveError as error:
                assert "WSL" in str(error)
            else:
                raise AssertionError(name)
        """,
    )
    done = windows.python("agent.py")
    assert done.stdout == "42 42 37\n(42, ['Ada'], False) (42, ['Ada'], False)\n39 7\nTrue False\n"
    [warning] = done.stderr.splitlines()
    assert "runs unrecorded" in warning and "WSL" in warning
    assert not windows.store.exists()


@pytest.mark.parametrize("command", [("ls",), ("record", "agent.py")])
def test_on_windows_a_command_points_to_wsl(windows, command):
    [line] = windows.redrive(*command, expect=2).stderr.splitlines()
    assert "WSL" in line


def test_on_windows_only_the_tests_that_use_the_plugin_fail(windows):
    windows.write(
        "test_it.py",
        """
        import pytest

        def test_unrelated():
            pass

        def test_replay(redrive_replay):
            redrive_replay("run.redrive")

        @pytest.mark.redrive_explore
        def test_explore():
            pass
        """,
    )
    options = "-q", "-rN", "-p", "redrive.pytest_plugin"
    done = windows.python("-m", "pytest", *options, expect=1, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
    assert "2 failed, 1 passed" in done.stdout
    assert done.stdout.count("WSL") == 2 and "Traceback" not in done.stdout
