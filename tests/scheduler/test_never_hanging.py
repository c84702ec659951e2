"""What the scheduler cannot follow, it lets through and says so."""

import signal
import socket
import textwrap

import pytest

DEADLOCK = """
    import threading, trio

    async def take(first, second):
        async with first:
            await trio.sleep(0.01)
            async with second:
                pass

    def listen():
        threading.Event().wait()

    async def main():
        a, b = trio.Lock(), trio.Lock()
        threading.Thread(target=listen, daemon=True).start()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(take, a, b)
            nursery.start_soon(take, b, a)

    trio.run(main)
"""


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_deadlock_is_reported_with_each_stack_and_replays(project, ending):
    project.write("agent.py", DEADLOCK)
    with project.start("-m", "redrive", "record", "agent.py") as process:
        report = [process.stderr.readline() for _ in range(9)]
        process.send_signal(ending)
        process.communicate()
    assert "deadlock: nothing is runnable, pending or timed" in report[0]
    waits = [
        "main waits for its nursery's tasks",
        "agent.py:16, in main",
        "main/listen#1 waits for an event to be set",
        "agent.py:11, in listen",
        "main/take#1 waits for trio's Lock.acquire",
        "agent.py:7, in take",
        "main/take#2 waits for trio's Lock.acquire",
        "agent.py:7, in take",
    ]
    assert [line.strip() for line in report[1:]] == waits
    assert waits[-2] in project.redrive("replay", "last").stderr


def test_a_thread_that_blocks_where_it_needs_the_baton_hangs_nothing(project):
    """A loop runs such callbacks between its steps."""
    project.write(
        "agent.py",
        """
        import os, threading, trio
        readable, writable = os.pipe()

        def callback():
            threading.Thread(target=os.write, args=(writable, b"x")).start()
            os.read(readable, 1)

        async def main():
            trio.lowlevel.current_trio_token().run_sync_soon(callback)
            await trio.sleep(0)

        trio.run(main)
        print("woken")
        """,
    )
    recorded = project.redrive("record", "agent.py")
    assert recorded.stdout == "woken\n"
    assert "not fully replayable" in recorded.stderr
    assert "agent.py:7" in recorded.stderr
    assert "agent.py:7" in project.redrive("replay", "last", expect=1).stderr


def test_a_body_that_wakes_the_agent_is_a_leak(project):
    project.write(
        "agent.py",
        """
        import trio, redrive
        send, receive = trio.open_memory_channel(0)

        @redrive.tool
        async def work():
            await trio.sleep(0.01)
            await send.send("half way")

        async def main():
            async with trio.open_nursery() as nursery:
                nursery.start_soon(work)
                print(await receive.receive())

        trio.run(main)
        """,
    )
    recorded = project.redrive("record", "agent.py")
    assert recorded.stdout == "half way\n"
    assert "something outside the run woke task main" in recorded.stderr
    assert "outside the run woke" in project.redrive("replay", "last", expect=1).stderr


@pytest.mark.parametrize(
    "code",
    [
        "socket.SocketType().connect(ADDRESS)",
        "type('Own', (subprocess.Popen,), {})([sys.executable, '-c', CONNECT]).wait()",
        "trio.run(call, clock=trio.testing.MockClock(autojump_threshold=0))",
    ],
)
def test_a_leak_works_when_recorded_and_is_refused_on_replay(project, code):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        project.write(
            "agent.py",
            f"""
            import socket, subprocess, sys, trio, trio.testing
            ADDRESS = {listener.getsockname()}
            CONNECT = f"import socket; socket.create_connection({{ADDRESS}})"
            async def call():
                await trio.sleep(3600)
                socket.create_connection(ADDRESS).close()
            {code}
            """,
        )
        assert "not fully replayable" in project.redrive("record", "agent.py").stderr
        listener.setblocking(False)
        listener.accept()[0].close()
        report = project.redrive("replay", "last", expect=1).stderr
        assert "Refused" in report
        assert "agent.py:8" in report
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_threads_and_loops_that_outlive_a_run_go_on_in_the_world(project):
    project.write(
        "host.py",
        """
        import queue, threading, time, trio, redrive

        jobs, done = queue.Queue(), queue.Queue()

        @redrive.tool
        async def slow():
            await trio.sleep(0.2)
            return "answered"

        async def loop():
            async with trio.open_nursery() as nursery:
                nursery.start_soon(trio.sleep, 0.2)
                answer = await slow()
            done.put(answer + " " + await slow())

        def agent():
            global jobs
            jobs = queue.Queue()
            threading.Thread(target=lambda: done.put(jobs.get())).start()
            threading.Thread(target=lambda: (time.sleep(0.2), done.put("slept"))).start()
            threading.Thread(target=trio.run, args=(loop,)).start()
            time.sleep(0.01)

        redrive.record(agent)
        jobs.put("served")
        print(sorted(done.get() for _ in range(3)))
        """,
    )
    assert project.python("host.py").stdout == "['answered answered', 'served', 'slept']\n"


def test_no_stray_code_reaches_the_world_during_a_replay(project):
    project.write(
        "agent.py",
        """
        import _thread, gc, os, redrive

        @redrive.tool
        def pay():
            print("paid", file=open("ledger.txt", "a"), flush=True)

        class Cycle:
            def __del__(self):
                pay()

        def stray():
            try:
                pay()
            finally:
                os.write(writable, b"x")

        cycle = Cycle()
        cycle.me = cycle
        del cycle
        gc.collect()
        readable, writable = os.pipe()
        _thread.start_new_thread(stray, ())
        os.read(readable, 1)
        """,
    )
    project.redrive("record", "agent.py")
    assert "a replay never touches the world" in project.redrive("replay", "last", expect=None).stderr
    assert (project.folder / "ledger.txt").read_text() == "paid\npaid\n"


def test_a_replay_whose_reader_has_gone_ends(project):
    project.write(
        "agent.py",
        """
        import threading, redrive
        shout = redrive.tool(lambda: print("x" * 200_000))
        threading.Thread(target=shout).start()
        shout()
        """,
    )
    project.redrive("record", "agent.py")
    with project.start("-m", "redrive", "replay", "last") as process:
        process.stdout.close()
        assert process.wait(60) != 0
        assert "faithfully" not in process.stderr.read()


def test_asyncio_streams_that_leak_work_as_they_do_unrecorded(project):
    project.write(
        "agent.py",
        """
        import asyncio

        async def echo(reader, writer):
            writer.write(await reader.readline())
            writer.close()

        async def ask(address):
            reader, writer = await asyncio.open_connection(*address)
            writer.write(b"a\\n")
            return await reader.read()

        async def main():
            asyncio.get_running_loop().set_exception_handler(lambda loop, context: print(context))
            async with await asyncio.start_server(echo, "127.0.0.1") as server:
                print(set(await asyncio.gather(*(ask(server.sockets[0].getsockname()) for _ in range(9)))))

        asyncio.run(main())
        """,
    )
    assert project.redrive("record", "agent.py").stdout == "{b'a\\n'}\n"


def test_forked_children_leave_the_run(project):
    project.write(
        "agent.py",
        """
        import multiprocessing, os, threading, time

        def child(answers):
            (thread := threading.Thread(target=time.sleep, args=(0.01,))).start()
            thread.join()
            answers.put("from the child")

        threading.Thread(target=threading.Event().wait, daemon=True).start()
        if (pid := os.fork()) == 0:
            time.sleep(0.01)
            os._exit(3)
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        multiprocessing.set_start_method("fork")
        with multiprocessing.Manager() as manager:
            for answers in (multiprocessing.Queue(), manager.Queue()):
                (process := multiprocessing.Process(target=child, args=(answers,))).start()
                print(answers.get(), process.join(), process.exitcode)
        """,
    )
    recorded = project.redrive("record", "agent.py")
    assert recorded.stdout == "3\n" + "from the child None 0\n" * 2
    assert "starting a process (agent.py:10" in recorded.stderr
    assert "Refused: starting a process" in project.redrive("replay", "last", expect=1).stderr


def test_a_lock_that_two_runs_share_hangs_neither(project):
    project.write(
        "host.py",
        """
        import threading, time, redrive
        from concurrent.futures import ThreadPoolExecutor
        lock, both = threading.Lock(), threading.Barrier(2)

        def agent():
            redrive.tool(lambda: both.wait() and None, name="meet")()
            for _ in range(3):
                with lock:
                    time.sleep(0.02)
            return "done"

        with ThreadPoolExecutor(2) as pool:
            runs = list(pool.map(redrive.record, [agent, agent]))
        print([(run.result, run.notes) for run in runs])
        print([redrive.replay(run).result for run in runs])
        """,
    )
    assert project.python("host.py").stdout == "[('done', []), ('done', [])]\n['done', 'done']\n"


SLOW_DISK = """\
import threading, time, redrive
from redrive.scheduler import real
from redrive.scheduler.preemption import watchdog
from redrive.store.disk.datafile import DataFile

def agent():
    other = threading.Thread(target=time.sleep, args=(0,))
    other.start()
    write, DataFile.write = DataFile.write, lambda *args: (real.sleep(0.5), write(*args))
    redrive.tool(int, name="pay")()
    DataFile.write = write
    other.join()

watchdog._DEADLOCK = 0.1
print(redrive.record(agent).notes)
"""


def test_a_slow_disk_does_not_make_a_run_inexact(project):
    assert project.python(project.write("agent.py", SLOW_DISK)).stdout == "[]\n"


BROKEN_POLICY = """\
import threading, time
from redrive._hooks import hooks
from redrive.engine import recorder
from redrive.engine.program import entry
from redrive.store.runs import Store

class Broken:
    picks = 0

    def pick(self, runnable):
        self.picks += 1
        if self.picks == 3:
            raise ValueError("no pick")
        return 0

def agent():
    threads = [threading.Thread(target=time.sleep, args=(0,)) for _ in range(3)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))

options = recorder.Options(Store(".redrive"), policy=Broken())
with hooks():
    described = entry.describe(agent, "trio", options.seed)
    print(repr(recorder.begin_recording(described, {"args": [], "kwargs": {}}, options).drive(agent).error))
"""


def test_a_policy_that_raises_ends_a_thread_agent_with_its_error(project):
    assert project.python(project.write("agent.py", BROKEN_POLICY)).stdout == "ValueError('no pick')\n"


def test_a_run_keeps_no_pool_that_has_been_shut_down(project):
    agent = """
        from concurrent.futures import ThreadPoolExecutor
        import weakref, redrive

        def agent():
            pools = weakref.WeakSet()
            for _ in range(5):
                with ThreadPoolExecutor(2) as pool:
                    pools.add(pool)
                    pool.submit(int).result()
            return len(pools), len(pool._threads)

        print(redrive.record(agent).result)
        """
    assert project.python("-c", textwrap.dedent(agent)).stdout == "(1, 1)\n"
