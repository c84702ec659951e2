"""Moving the line between agent and world: --open, --tool and --ambient, and what doctor says of it."""

import json
import signal
import socket

import pytest

R15 = """
    import redrive

    NOTES = []

    @redrive.tool
    def note(text):
        NOTES.append(text)

    note("milk")
    print(NOTES)
"""


def test_r15_a_tool_that_changes_memory_is_named_and_open_cures_it(project):
    project.write("agent.py", R15)
    warning = "the tool note changed NOTES"
    recorded = project.redrive("record", "agent.py").stderr
    assert warning in recorded
    assert "--open note" in recorded
    assert warning in project.redrive("replay", "last", expect=1).stderr
    assert "saw no trouble" in project.redrive("record", "--open", "no*", "agent.py").stderr
    assert project.redrive("replay", "last").stdout == "['milk']\n"
    project.write("pyproject.toml", '[tool.redrive]\nopen = ["note"]\n')
    project.redrive("record", "agent.py")
    assert [event["type"] for event in project.events() if event.get("name") == "note"] == ["enter", "leave"]


def test_each_kind_of_change_is_seen_and_reading_is_not(project):
    project.write(
        "agent.py",
        """
        import redrive, sqlite3
        PRICES, total = {"tea": 1}, 0
        ORDERS, db, unread = {"a": [{"paid": False}]}, sqlite3.connect(":memory:"), sqlite3.connect("")

        class Ledger:
            rows = 0

            def enter(self):
                self.rows += 1

        @redrive.tool
        def settle():
            ORDERS["a"][0]["paid"] = True

        @redrive.tool
        def book(ledger):
            ledger.enter()

        @redrive.tool
        def store(connection):
            connection.cursor().execute("create table orders (id)")

        class Cart:
            def __init__(self):
                self.items = []

            @redrive.tool
            def add(self, item):
                self.items.append(item)

        @redrive.tool
        def count():
            global total
            total += 1

        @redrive.tool
        def fill(box):
            box["tea"] = 2

        @redrive.tool
        def only_reads(box):
            found = []
            found.append(PRICES["tea"] + box["tea"])
            return found

        def outer():
            seen = set()
            redrive.tool(lambda: seen.add(1), name="closes_over")()

        Cart().add("tea"), count(), fill({"tea": 1}), only_reads({"tea": 1}), outer()
        settle(), book(Ledger()), store(unread), store(db), db.execute("select 1")
        """,
    )
    project.redrive("record", "agent.py")
    texts = [event["text"].partition(",")[0] for event in project.events() if event.get("type") == "memory"]
    pairs = [("add", "self.items"), ("count", "total"), ("fill", "box"), ("closes_over", "seen")]
    pairs += [("settle", "ORDERS"), ("book", "ledger"), ("store", "an SQLite database in memory")]
    assert texts == [f"the tool {tool} changed {name}" for tool, name in pairs]


SHOP = """
    import os

    def refund(cents):
        os.mkdir(f"refunded-{cents}")
        return os.getpid()

    class Till:
        async def count(self):
            return os.getpid()
"""


def test_tool_makes_any_function_a_call(project):
    project.write("shop.py", SHOP)
    project.write(
        "agent.py",
        """
        import os, trio
        from shop import Till, refund

        def local():
            return os.getpid()

        print(refund(5), trio.run(Till().count), local())
        """,
    )
    tools = [f"--tool={spec}" for spec in ("shop:refund", "shop:Till.count", "agent:local", "shop:absent")]
    recorded = project.redrive("record", *tools, "agent.py")
    assert "shop:absent was never defined" in recorded.stderr
    assert [event["name"] for event in project.events() if event["kind"] == "call"] == [
        "refund",
        "count",
        "local",
    ]
    assert project.redrive("replay", "last").stdout == recorded.stdout
    assert "MODULE:NAME" in project.redrive("record", "--tool", "refund", "agent.py", expect=2).stderr


def test_a_tool_is_a_call_while_its_own_module_is_imported(project):
    native = "import ctypes\ndef mark(name): return ctypes.CDLL(None).mkdir(name.encode(), 0o700)\n"
    method = "class Till:\n    def open(self): return mark('opened')\n"
    project.write("shop.py", f"{native}{method}print(mark('marked'), Till().open())")
    project.write("agent.py", "import shop\nprint(shop.mark('later'))")
    project.redrive("record", "--tool=shop:mark", "--tool=shop:Till.open", "agent.py")
    calls = [each["name"] for each in project.events() if each["kind"] == "call" and "inner" not in each]
    assert calls == ["mark", "open", "mark"]
    made = [project.folder / name for name in ("marked", "opened", "later")]
    for folder in made:
        folder.rmdir()
    for flags in (), ("--as-recorded",):
        assert project.redrive("replay", "last", *flags).stdout == "0 0\n0\n"
    assert not any(folder.exists() for folder in made)


def test_tools_from_python_hold_for_that_run_alone(project):
    project.write("shop.py", SHOP)
    project.write(
        "host.py",
        """
        import redrive
        from shop import refund

        def agent(cents):
            return refund(cents)

        if __name__ == "__main__":
            print(len(redrive.record(agent, 1, id="with", tools=["shop:refund"]).calls("refund")))
            print(len(redrive.record(agent, 2).calls("refund")))
        """,
    )
    assert project.python("host.py").stdout == "1\n0\n"
    project.redrive("replay", "with")


def test_an_ambient_module_is_neither_logged_nor_let_out_on_replay(project, server):
    project.write(
        "metrics.py",
        """
        import httpx, os, time

        def report():
            print("reported at", time.time())
            try:
                httpx.post(URL)
            except httpx.ConnectError:
                pass
        """,
    )
    project.write("agent.py", f"import metrics\nmetrics.URL = '{server.url}/echo'\nmetrics.report()\n")
    project.redrive("record", "--ambient", "metrics", "agent.py")
    assert not [event for event in project.events() if event["kind"] in ("call", "read")]
    assert "reported at" in project.redrive("replay", "last").stdout
    assert len(server.requests) == 1


def test_doctor_lists_each_problem_with_its_fix(project):
    project.write("agent.py", R15)
    report = project.redrive("doctor", "agent.py", expect=1).stdout
    assert "has 2 problems" in report
    assert "--open note" in report
    assert "diverged at event" in report
    cured = json.loads(project.redrive("doctor", "--json", "--id", "ok", "--open", "note", "agent.py").stdout)
    assert cured == {"run": "ok", "replayable": True, "problems": [], "patched": cured["patched"]}
    assert "absent.py" in project.redrive("doctor", "absent.py", expect=2).stderr
    project.redrive("doctor", "--id", "ok", "agent.py", expect=2)


def test_sigterm_loses_no_event(project):
    project.write(
        "agent.py",
        "import os, random, time\nprint(random.random())\nos.kill(os.getpid(), 15)\ntime.sleep(60)",
    )
    project.redrive("record", "agent.py", expect=-signal.SIGTERM)
    assert "read" in [event["kind"] for event in project.events()]


HOST = """
    import queue, socket, sys, threading, time, redrive

    lock, reentrant, jobs, done = threading.Lock(), threading.RLock(), queue.Queue(), []

    @redrive.tool
    def slow():
        time.sleep(0.01)

    def locked():
        with lock, reentrant:
            slow()

    def contend():
        threads = [threading.Thread(target=locked) for _ in range(3)]
        [thread.start() for thread in threads], [thread.join() for thread in threads]

    def hand_over():
        jobs.put(1)

    def send():
        connection.sendall(b"x")

    if __name__ == "__main__":
        agent = globals()[sys.argv[1]]
        listener = socket.create_server(("127.0.0.1", 0))
        connection = socket.create_connection(listener.getsockname())
        if agent is hand_over:
            threading.Thread(target=lambda: done.extend(iter(jobs.get, None)), daemon=True).start()
            while not jobs.not_empty._waiters:
                time.sleep(0.01)
        print(redrive.record(agent).notes)
        try:
            print(redrive.replay("last").notes)
        except redrive.Diverged as report:
            print(report)
        connection.close()
        print(listener.accept()[0].recv(9), jobs.unfinished_tasks)
"""


def test_locks_made_before_the_first_run_give_the_baton_back(project):
    project.write("host.py", HOST)
    assert project.python("host.py", "contend").stdout == "[]\n[]\nb'' 0\n"


@pytest.mark.parametrize(("agent", "world"), [("hand_over", "b'' 1"), ("send", "b'x' 0")])
def test_what_the_host_has_open_is_a_leak_and_is_not_used_again(project, agent, world):
    project.write("host.py", HOST)
    notes, *report, last = project.python("host.py", agent).stdout.splitlines()
    assert "is not recorded" in notes
    assert "Refused" in report[1]
    assert last == world


def test_requests_to_an_ambient_host_are_neither_logged_nor_sent_on_replay(project, server):
    project.write(
        "agent.py",
        f"""
        import aiohttp, asyncio, httpx, os, requests, urllib.request
        URL = "{server.url}/echo"

        async def report():
            async with httpx.AsyncClient() as client, aiohttp.ClientSession() as session:
                (await client.post(URL, json=[id(client)])).raise_for_status()
                async with session.post(URL, json=[id(session)], raise_for_status=True) as response:
                    await response.read()

        asyncio.run(report())
        httpx.post(URL, json=[id(os)]).raise_for_status()
        requests.post(URL, json=[id(os)]).raise_for_status()
        print(urllib.request.urlopen(URL, b"[]").status)
        """,
    )
    assert "saw no trouble" in project.redrive("record", "--ambient", "127.0.*", "agent.py").stderr
    assert "call" not in [event["kind"] for event in project.events()]
    assert project.redrive("replay", "last").stdout == "200\n"
    assert len(server.requests) == 5


def test_a_replay_sizes_its_pools_by_the_recordings_processors(project):
    project.write("agent.py", "import os\nprint(os.cpu_count())")
    project.write(
        "bigger/sitecustomize.py", "import os\ndef cpu_count(): return 96\nos.cpu_count = cpu_count"
    )
    project.redrive("record", "agent.py", env={"PYTHONPATH": "bigger"})
    assert project.redrive("replay", "last").stdout == "96\n"


def test_a_frameworks_tool_may_return_what_only_prints(project):
    code = """
        from redrive.engine.tools.dispatch import tool_call
        with tool_call("search", "write", dict) as call:
            found = call.ask(lambda: {"rows": [object(), 1]})
        print(found, found["rows"][0])
        found["rows"][0].__doc__
    """
    project.write("agent.py", code)
    recorded = project.redrive("record", "agent.py")
    assert "the object at value.rows[0] cannot be logged" in recorded.stderr
    assert project.redrive("replay", "last").stdout == recorded.stdout
    project.edit("agent.py", "__doc__", "title")
    assert "using the object that could not be logged" in project.redrive("replay", "last", expect=1).stderr


TABLES = """
    import functools, os

    REGISTERED = []

    def register(fn):
        REGISTERED.append(fn)
        return functools.wraps(fn)(lambda *args: fn(*args))

    @register
    def wrapped(cents):
        return os.getpid()

    def make(fee):
        def closure(cents, *, extra=1):
            return cents + fee + extra, os.getpid()
        return closure

    closure = make(2)

    async def waits(cents):
        return os.getpid()

    def yields(cents):
        yield os.getpid()

    async def streams(cents):
        yield os.getpid()

    class Till:
        def count(self, cents):
            return super().__class__.__name__, os.getpid()

    TOOLS = ({"closure": closure}["closure"], waits, yields, streams, Till().count, *REGISTERED)
"""


def test_tool_holds_for_references_that_a_module_took_as_it_loaded(project):
    project.write("shop.py", TABLES)
    project.write(
        "agent.py",
        """
        import inspect, trio
        from shop import TOOLS, wrapped

        async def main():
            for tool in (*TOOLS, wrapped):
                if inspect.isasyncgenfunction(tool):
                    print([each async for each in tool(5)])
                elif inspect.iscoroutinefunction(tool):
                    print(await tool(5))
                else:
                    print(list(tool(5)) if inspect.isgeneratorfunction(tool) else tool(5))
            print(inspect.signature(TOOLS[0]))

        trio.run(main)
        """,
    )
    names = ["closure", "waits", "yields", "streams", "Till.count", "wrapped"]
    recorded = project.redrive("record", *(f"--tool=shop:{name}" for name in names), "agent.py")
    assert recorded.stdout.startswith("(8, ")
    assert recorded.stdout.endswith("(cents, *, extra=1)\n")
    calls = [event["name"] for event in project.events() if event["kind"] == "call"]
    assert calls == ["closure", "waits", "yields", "streams", "count", "wrapped", "wrapped"]
    assert project.redrive("replay", "last").stdout == recorded.stdout


def test_a_replay_has_the_port_that_the_kernel_chose_and_does_not_listen_on_it(project):
    project.write(
        "agent.py",
        """
        import asyncio

        async def main():
            async with await asyncio.start_server(print, "127.0.0.1", 0) as server:
                print(server.sockets[0].getsockname()[1])

        asyncio.run(main())
        """,
    )
    recorded = project.redrive("record", "agent.py")
    assert "saw no trouble" in recorded.stderr
    with socket.create_server(("127.0.0.1", int(recorded.stdout))):
        assert project.redrive("replay", "last").stdout == recorded.stdout
