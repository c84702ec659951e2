"""A thread that keeps the baton holds nobody up, and the run can still be re-driven in every way."""

import os
import shutil
import signal
from pathlib import Path

import pytest

HERE = Path(__file__).parent
AGENTS = """
    on_a_flag on_a_native_lock on_a_file_lock on_each_other past_a_timeout between_doors polled beside_asyncio
    served beside_trio in_a_loop in_a_body in_a_read in_an_import left_behind
""".split()  # noqa: SIM905
COUNT = int(os.environ.get("REDRIVE_TEST_PROGRAMS", "6"))


def results(done):
    return [line for line in done.stdout.splitlines() if line.startswith("result")]


def overstays(project, run="last"):
    return [event for event in project.events(run) if "overstay" in event]


def test_agents_whose_threads_wait_for_each_other_end_as_unrecorded_and_replay(project):
    """The last line of standard error names the agent that failed."""
    shutil.copy(HERE / "overstaying.py", project.folder)
    modes = "plain", "record", "replay"
    plain, recorded, replayed = (project.python("overstaying.py", mode, *AGENTS) for mode in modes)
    assert len(results(plain)) == len(AGENTS)
    assert results(recorded) == results(plain)
    assert replayed.stdout == recorded.stdout
    assert [name for name in AGENTS if name != "polled" and not overstays(project, name)] == []


HASTY = """
    import runpy, sys
    from redrive.scheduler.preemption import watchdog

    # At every look. These threads pass sync points and so give way at one, where their data races do no harm.
    watchdog._FOR_A_DEADLINE = watchdog._FOR_OTHERS = watchdog._OWN_SHARE = 0
    watchdog._TICK = 0.00005
    sys.setswitchinterval(0.00002)
    sys.argv.pop(0)
    sys.path.insert(0, sys.argv[0].removesuffix("programs.py"))
    runpy.run_path(sys.argv[0], run_name="__main__")
"""


@pytest.mark.parametrize("runtime", ["threads", "asyncio", "trio"])
def test_a_random_program_replays_wherever_its_threads_gave_way(project, runtime):
    programs, hasty = HERE / "programs.py", project.write("hasty.py", HASTY)
    recorded = project.python(hasty, programs, "record", 0, COUNT, runtime)
    assert project.python(programs, "replay", 0, COUNT, runtime).stdout == recorded.stdout
    assert runtime != "threads" or any(overstays(project, f"seed{seed}") for seed in range(COUNT))


AGENT = """
    import os, socket, redrive
    from concurrent.futures import ThreadPoolExecutor

    @redrive.tool
    def pay(what):
        print(what, file=open("ledger", "a"), flush=True)

    @redrive.tool(effect="read")
    def ask():
        if os.path.exists("doomed"):
            os.remove("doomed")
            os.kill(os.getpid(), 9)
        return b"go"

    def work():
        heard = far.recv(2)
        pay(heard.decode())
        return heard

    near, far = socket.socketpair()
    with ThreadPoolExecutor() as pool:
        job = pool.submit(work)
        try:
            job.result(timeout=0.05)
        except TimeoutError:
            pay("late")
        near.sendall(ask())
        print(job.result())
"""


def test_a_run_with_an_overstay_is_explored_rerun_forked_debugged_and_replayed_after_an_edit(project):
    project.write("agent.py", AGENT)
    recorded = project.redrive("record", "--id", "a", "agent.py")
    assert recorded.stdout == "b'go'\n"
    assert "is busy at agent.py:17, in work" in project.redrive("show", "a").stdout
    assert "unanswered" not in project.redrive("explore", "a", "--runs", "4").stdout
    last_call = max(event["seq"] for event in project.events("a") if event["kind"] == "call")
    for command in (["rerun", "a"], ["fork", "a", "--at", last_call]):
        assert project.redrive(*command).stdout == recorded.stdout
        assert project.redrive("replay", "last").stdout == recorded.stdout
    commands = "b agent.py:18", "c", "p heard", "b agent.py:27", "reverse-continue", "p job.done()"
    said = project.redrive(
        "debug", "a", "--spares", 0, *(word for each in commands for word in ("--ex", each))
    )
    assert "b'go'" in said.stdout and "False" in said.stdout
    project.edit("agent.py", "heard = far.recv(2)", "most = 2\n    heard = far.recv(most)")
    assert project.redrive("replay", "a").stdout == recorded.stdout
    assert (project.folder / "ledger").read_text() == "late\ngo\n"


def test_a_run_that_was_killed_during_an_overstay_is_resumed(project):
    project.write("agent.py", AGENT), project.write("doomed", "")
    project.redrive("record", "--id", "a", "agent.py", expect=-signal.SIGKILL)
    assert overstays(project)
    assert project.redrive("resume", "a").stdout == "b'go'\n"
    assert project.redrive("replay", "a").stdout == "b'go'\n"
    assert (project.folder / "ledger").read_text() == "late\ngo\n"


def test_a_replay_that_diverges_while_its_first_thread_is_blocked_says_so(project):
    project.write(
        "agent.py",
        """
        import socket, threading, redrive

        @redrive.tool(effect="read")
        def shout(word):
            return word.upper()

        near, far = socket.socketpair()
        threading.Thread(target=lambda: far.sendall(shout(far.recv(2)))).start()
        near.sendall(b"hi")
        print(near.recv(2))
        """,
    )
    assert project.redrive("record", "agent.py").stdout == "b'HI'\n"
    project.edit("agent.py", "shout(far.recv(2))", "shout(far.recv(2) + b'!')")
    # The replay now misses the place where it would have stopped that thread.
    project.edit("agent.py", "print(near.recv(2))", "print(near.recv(3))")
    assert "was called with other arguments" in project.redrive("replay", "last", expect=1).stderr


POLLING = """
    import socket, sys, threading, time, redrive
    from redrive.engine.run import active_run
    from redrive.scheduler.preemption import watchdog

    @redrive.tool(effect="read")
    def shout(word):
        return word.upper()

    def agent():
        near, far = socket.socketpair()
        done = threading.Event()

        def answer():
            far.sendall(far.recv(2))
            time.sleep(0.005)
            shout("hi")
            done.set()

        threading.Thread(target=answer).start()
        near.sendall(b"hi")
        heard = near.recv(2)
        while not done.is_set():
            pass
        return heard

    if __name__ == "__main__":
        if sys.argv[1] == "record":
            print(redrive.record(agent, id="a").result)
        else:
            print(redrive.replay("a").result)
"""


@pytest.mark.parametrize(
    ("module", "patience"),
    [("redrive.engine.run.active_run", 600), ("redrive.scheduler.core", 0.2)],
    ids=["a helper of drive is passed over", "any other delays the replay"],
)
def test_a_frame_of_ours_between_the_run_and_the_agent_hangs_no_replay(project, module, patience):
    project.write("agent.py", POLLING)
    assert project.python("agent.py", "record").stdout == "b'hi'\n"
    assert overstays(project, "a")
    more = f"""
watchdog._DEADLOCK = {patience}
between = {{"__name__": "{module}"}}
exec(compile("def call(agent): return agent()", active_run.__file__, "exec"), between)
drive, call = active_run.ActiveRun.drive, between["call"]
active_run.ActiveRun.drive = lambda run, agent: drive(run, __import__("functools").partial(call, agent))
if __name__"""
    project.edit("agent.py", "if __name__", more)
    assert project.python("agent.py", "replay", timeout=30).stdout == "b'hi'\n"


def test_a_replay_that_diverges_during_an_overstay_stops_the_thread_that_then_polls(project):
    project.write("agent.py", POLLING.replace("time.sleep(0.005)", "pass"))
    project.python("agent.py", "record")
    project.edit("agent.py", 'shout("hi")', 'shout("ho")')
    # The replay now misses the place where it would have stopped the first thread.
    project.edit("agent.py", "near.recv(2)", "near.recv(3)")
    assert "other arguments" in project.python("agent.py", "replay", expect=1, timeout=30).stderr


def test_a_served_run_on_uvloop_replays_an_overstay_between_two_steps(project):
    """uvloop has no Python frame of its own, so the host's line would pass for the agent's place."""
    project.write(
        "agent.py",
        """
        import asyncio, sys, threading, time, redrive, uvloop
        from redrive.scheduler import real

        def work(trace):
            trace.append("work")
            until = real.monotonic() + 0.002
            while real.monotonic() < until:
                pass

        async def agent():
            trace = []
            thread = threading.Thread(target=lambda: [trace.append(time.sleep(0.001)) for _ in range(20)])
            thread.start()
            for _ in range(60):
                asyncio.get_running_loop().call_soon(work, trace)
            await asyncio.sleep(0)
            thread.join()
            return trace

        async def host():
            await redrive.arecord(agent, id="a")

        if sys.argv[1] == "record":
            uvloop.run(host())
        else:
            print(redrive.replay("a").outcome)
        """,
    )
    project.python("agent.py", "record")
    assert overstays(project, "a")
    assert project.python("agent.py", "replay").stdout == "ok\n"


def test_the_timeout_of_a_thread_that_has_been_woken_is_never_admitted(project):
    project.write(
        "agent.py",
        """
        import threading, time
        from redrive.scheduler.task import here

        go = threading.Event()
        waiting = threading.Thread(target=lambda: print(go.wait(60)))
        waiting.start()
        time.sleep(0.001)
        go.set()
        # As on a busy machine, the woken thread's deadline passes before it has its turn.
        here.thread.scheduler.timers.shift += 120
        waiting.join()
        """,
    )
    assert project.redrive("record", "agent.py").stdout == "True\n"
    assert {each["task"] for each in project.events() if each["kind"] == "timer"} == {"main"}
