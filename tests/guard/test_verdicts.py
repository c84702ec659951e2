"""What the guard lets through, what it leaves alone in its caller, and what a verdict makes of it."""

import os
import platform
import shutil
import signal
import socket

import pytest

from support import confined

NATIVE = """
    import ctypes, os, socket, struct
    libc = ctypes.CDLL(None)

    def append(name):
        libc.write(libc.open(name.encode(), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644), b"x", 1)

    def read(name):
        libc.read(libc.open(name.encode(), os.O_RDONLY), found := ctypes.create_string_buffer(9), 8)
        return found.value

    def connect(port):
        address = struct.pack("H", socket.AF_INET) + struct.pack("!H4B8x", port, 127, 0, 0, 1)
        return libc.connect(libc.socket(socket.AF_INET, socket.SOCK_STREAM, 0), address, 16)
"""


@pytest.fixture(autouse=True)
def native(project):
    project.hurried(to_exit=False).write("native.py", NATIVE)


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as listening:
        listening.setblocking(False)
        yield listening


def connections(listener):
    count = 0
    while True:
        try:
            listener.accept()[0].close()
        except BlockingIOError:
            return count
        count += 1


def test_a_native_writer_reads_back_what_it_wrote_in_every_schedule(project):
    project.write(
        "agent.py",
        """
        import asyncio, native, redrive
        @redrive.tool(effect="read")
        async def price(item): return 1
        async def main():
            await asyncio.gather(*map(price, "abc"))
            native.append("tally")
            assert native.read("tally") == b"x"
        asyncio.run(main())
        """,
    )
    project.redrive("record", "agent.py")
    (project.folder / "tally").unlink()
    said = project.redrive("replay", "last").stderr
    assert "replayed faithfully" in said and "Written only to a throwaway copy: tally." in said
    assert "No failure found" in project.redrive("explore", "last", "--runs=12", "--policy=random").stdout
    assert not (project.folder / "tally").exists()


def test_a_refusal_that_the_agent_ignores_stops_the_replay_at_its_next_call(project, listener):
    port = listener.getsockname()[1]
    project.write(
        "agent.py", f"import native, redrive\nnative.connect({port})\nredrive.tool(int, name='next')()"
    )
    project.redrive("record", "agent.py")
    report = project.redrive("replay", "last", expect=1).stderr
    assert "(agent.py:3, in <module>)" in report and f"Refused: a connection to 127.0.0.1:{port}" in report
    assert f"lacks a connection to 127.0.0.1:{port}" in project.redrive("rerun", "last", expect=1).stderr
    assert connections(listener) == 1


def test_a_file_that_native_code_reads_is_vouched_for_only_while_it_is_unchanged(project):
    project.write("agent.py", "import native, os\nos.path.exists('prices.csv')\nnative.read('prices.csv')")
    prices = project.write("prices.csv", "1")
    project.redrive("record", "--id=run", "agent.py")
    assert project.redrive("replay", "run").stderr.count("\n") == 1
    project.redrive("export", "run", "-o", "run.redrive")
    checkout = shutil.copytree(project.folder, project.folder.with_name("checkout"))
    assert "faithfully" in project.redrive("replay", "run.redrive", cwd=checkout).stderr
    (checkout / "prices.csv").write_text("2")
    said = project.redrive("replay", "run.redrive", cwd=checkout, expect=1).stderr
    assert "and changed since the recording: prices.csv" in said
    # As on another machine.
    store = project.store.rename(project.folder / "moved")
    said = project.redrive("replay", "run.redrive", expect=1).stderr
    assert "faithfully" not in said and "may have changed since the recording: prices.csv" in said
    store.rename(project.store)
    prices.write_text("2")
    assert "and changed since the recording: prices.csv" in project.redrive("replay", "run", expect=1).stderr


def test_native_code_may_read_what_a_tool_wrote_before(project):
    fetch = "redrive.tool(lambda: pathlib.Path('prices.csv').write_text('1'), name='fetch')()"
    project.write("agent.py", f"import native, pathlib, redrive\n{fetch}\nnative.read('prices.csv')")
    project.redrive("record", "agent.py")
    assert "faithfully" in project.redrive("replay", "last").stderr
    project.write("agent.py", f"import native, pathlib, redrive\nnative.read('prices.csv')\n{fetch}")
    project.redrive("record", "agent.py")
    assert "may have changed" in project.redrive("replay", "last", expect=1).stderr


def test_where_nothing_can_be_written_a_replay_holds_and_a_native_write_is_refused(project):
    project.write("plain.py", "open('file', 'w').write('x')")
    project.write("agent.py", "import native\nnative.append('file')")
    for name in ("plain", "agent"):
        project.redrive("record", f"--id={name}", f"{name}.py")
    project.redrive("replay", "plain", preexec_fn=confined.unable_to_write)
    report = project.redrive("replay", "agent", preexec_fn=confined.unable_to_write, expect=1).stderr
    assert "file (no copy of it can be made: Permission denied)" in report


LIVE = """
    import asyncio, subprocess, sys, threading, native, redrive

    async def in_a_task():
        native.append("model")

    @redrive.model("local")
    async def think():
        await asyncio.sleep(0.05)
        await asyncio.gather(asyncio.to_thread(native.append, "model"), in_a_task())
        return native.connect(int(sys.argv[1]))

    @redrive.tool
    def deploy():
        subprocess.run("printf x >> tool", shell=True, check=True)
        worker = threading.Thread(target=native.append, args=["tool"])
        worker.start(), worker.join()

    async def meanwhile():
        await asyncio.sleep(0.01)
        native.append("agent")
        native.libc.system(b"printf x >> agent")

    async def main():
        print(await asyncio.gather(think(), meanwhile()))
        deploy()
        native.append("agent")

    asyncio.run(main())
"""


def test_only_what_is_live_reaches_the_world_in_a_rerun(project, listener):
    def effects():
        return [len((project.folder / name).read_text()) for name in ("model", "tool", "agent")]

    project.write("agent.py", LIVE)
    project.redrive("record", "--id=run", "agent.py", listener.getsockname()[1])
    assert effects() == [2, 2, 3]
    project.redrive("rerun", "run", "--models=recorded")
    assert effects() == [2, 2, 3] and connections(listener) == 1
    project.redrive("rerun", "run")
    assert effects() == [4, 2, 3] and connections(listener) == 1
    assert "throwaway copy: agent." in project.redrive("rerun", "run", "--live-write=deploy").stderr
    assert effects() == [6, 4, 3]


def test_a_live_tool_under_trio_has_its_tasks_let_through_and_the_agents_not(project):
    project.write(
        "agent.py",
        """
        import trio, native, redrive
        async def append(name, seconds):
            await trio.sleep(seconds)
            native.append(name)
        @redrive.tool
        async def save():
            async with trio.open_nursery() as nursery:
                nursery.start_soon(append, "tool", 0.05)
        async def main():
            async with trio.open_nursery() as nursery:
                nursery.start_soon(save)
                nursery.start_soon(append, "agent", 0.01)
        trio.run(main)
        """,
    )
    project.redrive("record", "agent.py")
    project.redrive("rerun", "last", "--live-write=save")
    assert [(project.folder / name).read_text() for name in ("tool", "agent")] == ["xx", "x"]


def test_a_live_tool_sees_what_the_agent_wrote_and_its_job_outlives_the_rerun(project):
    project.write(
        "agent.py",
        """
        import subprocess, native, redrive
        @redrive.tool
        def publish():
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            job = f"(cat go; echo {native.read('report').decode()} > published) &"
            subprocess.run(job, shell=True, **quiet)
        native.append("report")
        publish()
        """,
    )

    def published():
        (project.folder / "go").write_text("")
        return (project.folder / "published").read_text()

    for name in ("go", "published"):
        os.mkfifo(project.folder / name)
    project.redrive("record", "agent.py")
    assert published() == "x\n"
    project.redrive("rerun", "last", "--live-write=publish")
    assert published() == "xx\n"
    assert (project.folder / "report").read_text() == "x"


@pytest.mark.parametrize("write", ["ledger.write('x')", "native.append('ledger-journal')"])
def test_a_live_write_that_would_go_to_a_copy_fails_the_rerun(project, write):
    project.write(
        "agent.py",
        f"""
        import os, native, redrive
        ledger = open("ledger", "a")
        save = redrive.tool(lambda: {write}, name="save")
        def agent(): save()
        redrive.record(agent, id="run")
        """,
    )

    def written():
        return "".join(file.read_text() for file in project.folder.glob("ledger*"))

    project.python("agent.py")
    assert "did not reach ledger" in project.redrive("rerun", "run", "--live-write=save", expect=2).stderr
    assert written() == "x"
    assert "Unguarded" in project.redrive("rerun", "run", "--live-write=save", "--repeat-unlogged").stderr
    assert written() == "xx"


@pytest.mark.parametrize(("more", "in_memory"), [("", 2), ("native.append('report')", 1)])
def test_from_python_a_live_write_has_the_callers_memory_unless_the_agent_needs_the_guard(
    project, more, in_memory
):
    project.write(
        "host.py",
        f"""
        import native, redrive
        saved = []
        save = redrive.tool(lambda: saved.append(native.append("ledger")), name="save")
        def agent():
            save(), ({more})
        redrive.rerun(redrive.record(agent), live_write=["save"])
        print(len(saved))
        """,
    )
    assert project.python("host.py").stdout == f"{in_memory}\n"
    assert (project.folder / "ledger").read_text() == "xx"
    assert not more or (project.folder / "report").read_text() == "x"


def test_a_rerun_may_make_its_store_but_not_change_the_folder_that_holds_it(project):
    project.write("agent.py", "import native\nnative.libc.chmod(b'.', 0o700)")
    project.redrive("record", "agent.py")
    project.redrive("export", "last", "-o", "run.redrive")
    project.folder.chmod(0o755)
    assert "throwaway copy" in project.redrive("rerun", "run.redrive", "--store=new/store").stderr
    assert project.folder.stat().st_mode & 0o777 == 0o755 and (project.folder / "new/store/runs").is_dir()


def test_native_code_can_write_in_a_folder_that_the_agent_made(project):
    project.write(
        "agent.py",
        """
        import os, tempfile, native
        os.makedirs("out/today")
        for folder in ("out/today", tempfile.mkdtemp()):
            native.append(f"{folder}/table")
            print(native.read(f"{folder}/table"))
        """,
    )
    (temporary := project.folder / "temporary").mkdir()
    project.redrive("record", "agent.py", env={"TMPDIR": str(temporary)})
    shutil.rmtree(project.folder / "out"), shutil.rmtree(next(temporary.iterdir()))
    assert (
        "copy: out/today/table." in project.redrive("replay", "last", env={"TMPDIR": str(temporary)}).stderr
    )
    assert not (project.folder / "out").exists() and not list(temporary.iterdir())


def test_resume_repeats_a_native_write_only_on_the_users_word(project):
    project.write(
        "agent.py",
        """
        import os, native, redrive
        @redrive.tool(effect="read")
        def crash():
            if not os.path.exists("crashed"):
                open("crashed", "w").close(), os.kill(os.getpid(), 9)
        native.append("ledger")
        redrive.tool(int, name="commit")()
        crash()
        """,
    )
    project.redrive("record", "agent.py", expect=-signal.SIGKILL)
    assert "a change to ledger" in project.redrive("resume", "last", expect=2).stderr
    assert (project.folder / "ledger").read_text() == "x"
    project.redrive("resume", "last", "--repeat-unlogged")
    assert (project.folder / "ledger").read_text() == "xx"


HOST = """
    import contextlib, io, mmap, socket, sys, native, redrive

    def agent():
        print("printed")
        native.libc.write(ledger.fileno(), b"x", 1)
        native.libc.write(connection.fileno(), b"x", 1)
        mapped[0] += 1
        return "done"

    with open("mapped", "wb+") as file:
        file.write(b"0"), file.flush()
        mapped = mmap.mmap(file.fileno(), 1)
    ledger, connection = open("ledger", "w"), socket.create_connection(("127.0.0.1", int(sys.argv[1])))
    run = redrive.record(agent)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        again = redrive.replay(run)
    print(again.result, repr(printed.getvalue()), *again.notes, sep="\\n")
    native.append("afterwards")
"""


def test_what_the_caller_has_open_is_out_of_reach_and_the_caller_stays_free(project, listener):
    project.write("host.py", HOST)
    said = project.python("host.py", port := listener.getsockname()[1]).stdout
    assert "done\n'printed\\n'\n" in said
    assert f"sending to 127.0.0.1:{port}" in said and "copy: ledger, mapped." in said
    assert [(project.folder / name).read_text() for name in ("ledger", "mapped", "afterwards")] == [
        "x",
        "1",
        "x",
    ]
    with listener.accept()[0] as connection:
        assert connection.recv(9) == b"x"


POOL = """
    import ctypes, functools, sys, redrive
    libc = ctypes.CDLL(None)

    @functools.cache
    def pool():
        "A native thread that lives on, and that ends once it has been asked."
        libc.sem_init(asked := ctypes.create_string_buffer(64), 0, 0)
        libc.sem_init(done := ctypes.create_string_buffer(64), 0, 0)
        libc.pthread_create(ctypes.byref(ctypes.c_ulong()), None, libc.sem_wait, asked)
        return asked, done, libc.getpid()

    def agent():
        _, done, pid = pool()
        # As a library does that hands its work to that thread, and waits for it.
        if pid != libc.getpid():
            libc.sem_wait(done)
        return "done"

    if __name__ == "__main__":
        run = redrive.record(agent)
        for again in (redrive.replay(run), redrive.rerun(run)):
            print(again.result, again.notes[-1])
        try:
            redrive.replay(run, agent=lambda: agent())
        except redrive.RedriveError as error:
            print(error)
"""


def test_a_fork_that_lacks_a_librarys_threads_does_not_hang(project):
    project.write("host.py", POOL)
    replayed, rerun, closure = project.python("host.py").stdout.splitlines()
    assert replayed == rerun and replayed.startswith("done It ran in a new interpreter")
    assert "pass in_process=True" in closure
    assert len(list((project.store / "runs").iterdir())) == 2


def test_a_replay_in_the_callers_process_says_that_it_is_unguarded(project):
    code = "import redrive; print(redrive.replay(redrive.record(int), in_process=True).notes)"
    assert "Unguarded. Native code" in project.python("-c", code).stdout


def test_a_server_at_the_top_level_takes_no_port(project, listener):
    port = listener.getsockname()[1]
    source = "import os, socket, redrive\nserver = socket.create_server(('', int(os.environ['port'])))"
    project.write("agent.py", f"{source}\ndef agent(): pass\nredrive.record(agent)")
    project.python("agent.py", env={"port": "0"})
    assert f"listening at port {port}" in project.redrive("replay", "last", env={"port": str(port)}).stderr


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_to_the_command_ends_the_replay_too(project, number):
    project.write(
        "agent.py",
        """
        import os, redrive
        if "slow" in os.environ:
            print(os.getpid(), flush=True)
            os.read(os.pipe()[0], 1)
        def agent(): pass
        redrive.record(agent)
        """,
    )
    project.python("agent.py")
    with project.start("-P", "-m", "redrive", "replay", "last", env={"slow": ""}) as command:
        assert int(command.stdout.readline()) != command.pid
        command.send_signal(number)
        # Its output ends only once the guarded process has.
        assert command.communicate(timeout=60)[0] == ""
    assert command.returncode == -number


def test_a_result_keeps_its_class_though_the_caller_never_runs_the_agents_module(project):
    project.write(
        "shop.py",
        """
        import dataclasses, decimal, native
        native.append("loaded")

        @dataclasses.dataclass
        class Order:
            price: decimal.Decimal
            def doubled(self): return self.price * 2

        def agent(): return Order(decimal.Decimal(4))
        """,
    )
    project.python("-c", "import redrive, shop; redrive.record(shop.agent)")
    code = "import redrive; order = redrive.replay('last').result; print(order, order.doubled())"
    assert project.python("-c", code).stdout == "Order(price=Decimal('4')) 8\n"
    assert (project.folder / "loaded").read_text() == "x"


def test_the_finalizer_of_a_replays_result_does_not_run_in_the_caller(project):
    project.write(
        "host.py",
        """
        import dataclasses, native, redrive

        @dataclasses.dataclass
        class Sandbox:
            name: str
            def __del__(self, append=native.append): append(self.name)

        id = redrive.record(Sandbox, "torn down").id
        print(redrive.replay(id).result)
        """,
    )
    assert project.python("host.py").stdout == "Sandbox(name='torn down')\n"
    assert (project.folder / "torn down").read_text() == "x"


def test_eval_compares_what_native_code_writes(project):
    source = """
        import native
        log = open("agent.log", "a")
        print("first", file=log, flush=True)
        for _ in range(1): native.append("tally")
        """
    project.write("agent.py", source)
    project.redrive("record", "--id", "run", "agent.py")
    project.edit("agent.py", "first", "second")
    assert project.redrive("eval", "run").stdout.startswith("same")
    project.edit("agent.py", "range(1)", "range(2)")
    said = project.redrive("eval", "run", expect=1).stdout
    assert said.startswith("differs") and "--ignore tally" in said


def test_a_live_write_stays_guarded_if_its_trial_replay_cannot_load(project):
    project.write(
        "host.py",
        """
        import os, native, redrive
        from redrive.engine.program import entry
        from redrive.engine.guard import client
        save = redrive.tool(lambda: None, name="save")
        def agent():
            save(), native.append("report")
        def find(*args, really=entry.find, **options):
            if client.is_supervised and not client.has_live_calls:
                raise redrive.RedriveError("The agent cannot be imported.")
            return really(*args, **options)
        run, entry.find = redrive.record(agent), find
        print(redrive.rerun(run, live_write=["save"]).outcome)
        """,
    )
    assert project.python("host.py").stdout == "ok\n" and (project.folder / "report").read_text() == "x"


def test_python_sees_what_was_changed_among_installed_packages(project):
    project.write(
        "agent.py",
        """
        import os, site, redrive
        os.makedirs(folder := site.getusersitepackages(), exist_ok=True)
        with open(f"{folder}/cache", "a") as file:
            file.write("x")
        assert open(f"{folder}/cache").read() and os.stat(f"{folder}/cache") and os.listdir(folder)
        def agent(): pass
        redrive.record(agent, id="run")
        """,
    )
    env = {"PYTHONUSERBASE": str(project.folder / "base")}
    project.python("agent.py", env=env)
    next(project.folder.rglob("cache")).unlink()
    project.redrive("replay", "run", "--strict", env=env)
    assert not list(project.folder.rglob("cache"))


AT_THE_VERY_END = """
import ctypes
from redrive.engine.guard import client

if client.is_supervised:
    libc, client.mailbox[100:104] = ctypes.CDLL(None), b"kept"
    text = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(client.mailbox)) + 100)
    libc.__cxa_atexit(libc.puts, text, None)
"""


@pytest.mark.skipif(
    platform.libc_ver()[0] != "glibc", reason="needs glibc, which can overwrite what is freed"
)
def test_the_memory_that_the_supervisor_writes_to_is_never_freed(project):
    """A finalizer may close a database late, and the notice of that would then corrupt the heap."""
    project.write("agent.py", AT_THE_VERY_END)
    project.redrive("record", "agent.py")
    assert project.redrive("replay", "last", env={"MALLOC_PERTURB_": "120"}, cold=True).stdout == "kept\n"
