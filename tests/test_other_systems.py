"""macOS and Windows, simulated on Linux by taking away what they lack. See docs/systems.md."""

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
    assert "fully replayable" in recorded.stderr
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
    assert "fully replayable" in mac.redrive("record", "agent.py").stderr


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
