"""What each command does about an adapter that does not fit."""

import importlib.metadata
import json
from pathlib import Path

import pytest

RENAMING = {"PYTHONPATH": str(Path(__file__).with_name("site-packages"))}
NEW_ANYIO = RENAMING | {"RENAME": "_deliver_cancellation anyio"}
NEW_TRIO = RENAMING | {"RENAME": "_attempt_abort trio"}
NEW_PYTHON = RENAMING | {"RENAME": "_run_once asyncio"}

# It stands for a framework whose tools, with no adapter, would be agent code.
AGENT = """
    import ctypes, sys, redrive

    def pay():
        libc = ctypes.CDLL(None)
        libc.close(libc.creat(b"paid", 0o600))

    @redrive.tool
    def ask():
        return 1

    ask()
    try:
        import anyio._backends._asyncio
    except Exception:
        pass
    if sys.modules["anyio._backends._asyncio"].CancelScope.__dict__.get("_deliver_cancellation_moved"):
        pay()
    print(ask())
"""
COMMANDS = [
    ["replay", "a"],
    ["rerun", "a"],
    ["fork", "a", "--at", "1"],
    ["explore", "a"],
    ["eval", "a"],
    ["debug", "a", "--ex", "continue"],
]


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
def test_no_mode_re_drives_with_a_misfit_then_or_now(project, command):
    project.write("agent.py", AGENT)
    project.redrive("record", "--id", "a", "agent.py")
    now = project.redrive(*command, env=NEW_ANYIO, expect=None, preload=[])
    assert "does not fit anyio" in now.stderr + now.stdout and "Traceback" not in now.stderr
    assert now.returncode and not (project.folder / "paid").exists()

    project.redrive("rm", "a")
    recording = project.redrive("record", "--id", "a", "agent.py", env=NEW_ANYIO, preload=[])
    assert recording.stdout == "1\n" and "which is not fully replayable" in recording.stderr
    (project.folder / "paid").unlink()
    then = project.redrive(*command, expect=None)
    assert then.returncode and "When it was recorded, redrive does not fit anyio" in then.stderr + then.stdout


def test_a_killed_run_is_not_resumed_with_a_misfit(project):
    project.write("agent.py", AGENT + "    import os; os.kill(os.getpid(), 9)")
    project.redrive("record", "--id", "a", "agent.py", expect=-9)
    assert "does not fit anyio" in project.redrive("resume", "a", env=NEW_ANYIO, expect=2).stderr
    assert not (project.folder / "paid").exists()


def test_a_module_that_is_loaded_for_its_agent_does_not_get_to_use_a_misfit(project):
    ending = "\n    def agent(): pass\n    if __name__ == '__main__': redrive.record(agent)"
    project.write("agent.py", AGENT.replace("    ask()\n", "").replace("print(ask())", "") + ending)
    project.python("agent.py")
    assert "does not fit anyio" in project.redrive("replay", "last", env=NEW_ANYIO, expect=2).stderr
    assert not (project.folder / "paid").exists()


def test_doctor_lists_what_is_patched_and_what_does_not_fit(project):
    project.write("agent.py", AGENT)
    version = importlib.metadata.version("anyio")
    assert f", anyio {version}, trio " in project.redrive("doctor", "agent.py").stdout
    report = json.loads(project.redrive("doctor", "--json", "agent.py", env=NEW_ANYIO, expect=1).stdout)
    assert report["patched"].keys() & {"Python", "anyio"} == {"Python"} and not report["replayable"]
    [problem] = report["problems"]
    assert f"does not fit anyio {version} " in problem and "has no _deliver_cancellation" in problem


LOOPS = """
    import asyncio, sys, trio, redrive

    @redrive.tool
    async def ask(sleep):
        await sleep(0)
        return 1

    if __name__ == "__main__":
        print(trio.run(ask, trio.sleep) if sys.argv[1] == "trio" else asyncio.run(ask(asyncio.sleep)))
        sys.exit(3)
"""


def test_a_new_trio_does_not_stop_an_agent_on_asyncio(project):
    project.write("agent.py", LOOPS)
    recording = project.redrive("record", "agent.py", "asyncio", env=NEW_TRIO, expect=3)
    assert "saw no trouble" in recording.stderr and "does not fit" not in recording.stderr
    assert project.redrive("replay", "last", env=NEW_TRIO).stdout == recording.stdout == "1\n"


@pytest.mark.parametrize(("env", "library"), [(NEW_TRIO, "trio"), (NEW_PYTHON, "Python")])
def test_with_no_scheduler_the_agent_runs_unrecorded_with_one_warning(project, env, library):
    project.write("agent.py", LOOPS)
    done = project.redrive("record", "agent.py", "trio", env=env, expect=3)
    [warning] = done.stderr.splitlines()
    assert done.stdout == "1\n" and f"the agent runs unrecorded: redrive does not fit {library} " in warning

    strict = project.redrive(
        "record", "--on-log-error", "refuse_writes", "agent.py", "trio", env=env, expect=None
    )
    assert strict.returncode in (1, 2) and not strict.stdout and "could not be logged" in strict.stderr

    project.write(
        "server.py",
        """
        import trio, redrive
        from agent import ask

        async def serve():
            return [(await redrive.arecord(ask, trio.sleep)).result for _ in range(3)]

        print(trio.run(serve), redrive.record(ask, trio.sleep).result, redrive.stats()["unrecorded"])
        """,
    )
    served = project.python("server.py", env=env)
    assert served.stdout == "[1, 1, 1] 1 4\n" and len(served.stderr.splitlines()) == 1


def test_a_library_that_has_moved_a_module_does_not_fit(project, tmp_path_factory):
    site = tmp_path_factory.mktemp("other") / "site-packages"
    (site / "smolagents").mkdir(parents=True)
    (site / "smolagents" / "__init__.py").touch()
    project.write("agent.py", "import smolagents")
    said = project.redrive("record", "agent.py", env={"PYTHONPATH": str(site)}).stderr
    assert "does not fit smolagents" in said and "no module smolagents.tools" in said


def test_an_adapter_that_does_not_fit_has_changed_nothing(project):
    project.write(
        "agent.py",
        """
        import anyio._backends._asyncio as backend, redrive

        def state():
            return [dict(vars(each)) for each in (backend, backend.CancelScope, backend.AsyncIOBackend)]

        before = state()
        print(redrive.record(int).notes, state() == before)
        """,
    )
    assert project.python("agent.py").stdout == "[] False\n"
    # The last name that the adapter asks for.
    said = project.python("agent.py", env=RENAMING | {"RENAME": "_default_thread_limiter anyio"}).stdout
    assert "does not fit anyio" in said and said.endswith(" True\n")


def test_a_run_that_is_killed_right_after_a_misfit_is_not_resumed(project):
    project.write(
        "agent.py", AGENT.replace("print(ask())", "ctypes.CDLL(None).kill(__import__('posix').getpid(), 9)")
    )
    project.redrive("record", "--id", "a", "agent.py", env=NEW_ANYIO, expect=-9)
    assert "When it was recorded, redrive does not fit" in project.redrive("resume", "a", expect=2).stderr
