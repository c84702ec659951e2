"""Runs that are edited, cut short, explored or otherwise awkward."""

import time

import pytest

from support import bugs

AGENT = """
import os, redrive

@redrive.tool
def pay(cents):
    if os.environ.get("DIE_AT") == str(cents):
        os.kill(os.getpid(), 9)
    return cents

paid = []
for cents in (1, 2, 3):
    paid.append(pay(cents))
    pass
"""


def test_a_divergence_leaves_the_session_at_the_last_good_event(project):
    project.record("agent", AGENT)
    project.edit("agent.py", "(1, 2, 3)", "(1, 2, 300)")
    said = project.debug("agent", "continue", "print paid", "next", "back 2", "print paid", expect=1)
    assert said.count("cents: recorded 3, now 300") == 2
    assert "Changed since the recording: agent.py" in said
    assert "\n[1]\n" in said and said.endswith("\n[]\n")
    said = project.debug("agent", "next 3 pay", "print cents", "list", flags=["--as-recorded"])
    assert "\n3\n" in said and "(1, 2, 3)" in said


def test_a_crash_does_too_and_an_edit_is_followed(project):
    project.record("agent", AGENT)
    crash = "if cents == 2: __import__('ctypes').string_at(0)"
    project.edit("agent.py", "pass", crash)
    with project.session("agent") as session:
        session.watch("paid")
        assert session.continue_().changes[0].new == "[1]"
        session.delete(1)
        stop = session.continue_()
        assert "killed by SIGSEGV" in stop.failure
        assert (session.event.kind, session.eval("paid, cents")) == ("result", ([1], 2))
        assert session.back().failure is None
        project.edit("agent.py", crash, "pass")
        stop = session.continue_()
        assert (stop.seq, stop.failure, session.eval("paid")) == (session.last, None, [1, 2, 3])
        assert "agent.py" in stop.notes[0]


def test_an_incomplete_run_goes_as_far_as_its_write_in_doubt(project):
    project.record("agent", AGENT, env={"DIE_AT": "2"}, expect=-9)
    said = project.debug("agent", "continue", "print paid", "tasks")
    assert "In doubt: the write pay" in said
    assert "\n[1]\n" in said
    assert "[IN DOUBT] pay(cents=2)" in said.partition("Calls in flight")[2]


def test_a_library_that_must_be_imported_after_the_agent_has_prepared_it(project):
    project.write("site-packages/picky.py", "import sys\nMODE = getattr(sys, 'mode', 'none')")
    env = {"PYTHONPATH": str(project.folder / "site-packages")}
    text = "import sys, redrive\nsys.mode = 'fast'\nimport picky\nredrive.tool(len)(picky.MODE)"
    project.record("agent", text, env=env)
    assert project.debug("agent", "continue", "print picky.MODE", env=env).endswith("'fast'\n")


def test_errors_are_stopped_at_with_the_frames_that_raised_them(project):
    text = """
    import trio, redrive

    @redrive.tool(effect="read")
    def find(key):
        raise KeyError(key)

    async def worker(share):
        try:
            find("a")
        except KeyError:
            1 / share

    async def main():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(worker, 0)

    trio.run(main)
    """
    project.record("agent", text, expect=1)
    with project.session("agent") as session:
        session.break_("error")
        seen = [(session.continue_().frame.code, session.event.kind, session.eval("share")) for _ in range(3)]
        assert seen == [('find("a")', "result", 0), ("1 / share", "exit", 0), ("1 / share", "end", 0)]
        assert session.frame.task == "main/worker#1"


def test_looking_does_not_keep_a_value_alive(project):
    text = """
    import redrive

    gone, note = [], redrive.tool(lambda what: None, name="note")

    class Lease:
        def __del__(self):
            gone.append(1)

    def work():
        lease = Lease()
        note("held")
        del lease
        note(gone)

    work()
    """
    project.record("agent", text)
    said = project.debug("agent", "next call", "locals", "next call", "print gone")
    assert "lease = <__main__.Lease object>" in said and said.endswith("[1]\n")


def test_the_agents_alarm_does_not_ring_while_it_stands_still(project):
    text = "import signal, redrive\nsignal.alarm(600)\nredrive.tool(abs)(1)\nsignal.alarm(0)\n"
    project.record("agent", text)
    project.edit("agent.py", "alarm(600)", "setitimer(signal.ITIMER_REAL, 0.001)")
    with project.session("agent") as session:
        session.next(by="call")
        time.sleep(0.05)
        assert session.continue_().failure is None


@pytest.mark.parametrize("bug", ["b7_threads", "b11_threads"])
def test_a_finding(project, bug):
    [failure] = bugs.explore(project, bug, bugs.record_passing(project, bug), "--first", "-j1")["failures"]
    with project.session(failure["run"]) as session:
        assert session.continue_().failure is None
        if bug == "b7_threads":
            stuck = [task for task in session.tasks() if "/move#" in task.path]
            assert [(task.status, task.frame.code) for task in stuck] == [
                ("waiting", "with first, second:")
            ] * 2
        else:
            assert session.eval("total") < 6
            session.watch("total")
            stop = session.reverse()
            assert (stop.frame.code, stop.failure) == ("total += 1", None)


def test_a_write_just_after_a_switch_inside_a_line_is_that_threads(project):
    project.write(
        "agent.py",
        """
        import threading
        total = 0
        def add(amount):
            global total
            total += amount
            return None
        threads = [threading.Thread(target=add, args=[amount]) for amount in (1, 2)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
        assert total == 3
        """,
    )
    project.redrive("record", "--id", "good", "agent.py")
    project.redrive("explore", "good", "--id=bad", "--preempt", "--first", "--policy=exhaustive", expect=1)
    with project.session("bad") as session:
        session.continue_()
        assert session.eval("total") == 1
        session.watch("total")
        stop = session.reverse()
        assert (stop.task, stop.frame.code) == ("main/add#1", "total += amount")


def test_an_asyncio_callbacks_frames_are_those_of_the_task_that_scheduled_it(project):
    text = """
    import asyncio, redrive

    def callback(done):
        done.set_result(redrive.tool(abs)(-1))

    async def worker():
        done = asyncio.Future()
        asyncio.get_running_loop().call_soon(callback, done)
        await done

    asyncio.run(worker())
    """
    project.record("agent", text)
    with project.session("agent") as session:
        stop = session.next(by="call")
        assert (stop.task, stop.frame.function) == (session.event.task, "callback")
        assert stop.task != "main" and "callback" not in [each.function for each in session.where("main")]
