"""gRPC's clients against a real server, with TLS and a token."""

import contextlib
import re
import signal
import sys
import textwrap
from pathlib import Path

import pytest

from support.servers import PASSWORD, Certificates, everything_logged, free_port, running

AGENTS = Path(__file__).parent / "agents"
OTHER_KEY = "another-made-up-Key-42"
HEAD = """
import asyncio, os, sys, threading, grpc, redrive
from shop_protocol import Order, Stub, credentials

shop = Stub(channel := grpc.secure_channel(os.environ["SHOP"], credentials()))

def connect():
    return Stub(grpc.aio.secure_channel(os.environ["SHOP"], credentials()))

def orders(*texts):
    return [Order(text=text) for text in texts]
"""


class Shop:
    def __init__(self, folder):
        self.port, self.certificates, self._ledger = free_port(), Certificates(folder), folder / "ledger"
        self._ledger.touch()
        # Nothing in the names of these variables says that they hold credentials.
        self.env = {"SHOP": f"localhost:{self.port}", "SHOP_LOGIN": PASSWORD, "SHOP_OTHER": OTHER_KEY}
        self.env["SHOP_AUTHORITY"] = str(self.certificates.authority)

    @contextlib.contextmanager
    def running(self):
        files = self.certificates.key, self.certificates.certificate
        command = [sys.executable, AGENTS / "shop_server.py", self.port, *files, PASSWORD, self._ledger]
        with running(command, self.port):
            yield self

    def ledger(self):
        return self._ledger.read_text().split()


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with Shop(tmp_path_factory.mktemp("shop")).running() as shop:
        yield shop


@pytest.fixture
def project(project):
    project.write("shop_protocol.py", (AGENTS / "shop_protocol.py").read_text())
    return project


def write(project, text, name="agent.py"):
    project.write(name, HEAD + textwrap.dedent(text))


def record(project, shop, *args):
    recording = project.redrive("record", *args, env=shop.env)
    assert "saw no trouble" in recording.stderr, recording.stderr
    return recording.stdout


def without_chance(text):
    """What is left once random numbers, the order of a map and the words for a deadline are taken out."""
    return re.sub(r"\d+\.\d+(e-\d+)?|\[('\w', ){7}'\w'\]|(?<=DEADLINE_EXCEEDED).*", "", text)


@pytest.mark.parametrize("name", ["grpc_threads", "grpc_tasks"])
def test_each_client_behaves_as_unrecorded_and_replays_with_the_server_up_or_stopped(project, tmp_path, name):
    project.write("agent.py", (AGENTS / f"{name}.py").read_text())
    with Shop(tmp_path).running() as shop:
        bare, printed = project.python("agent.py", env=shop.env).stdout, record(project, shop, "agent.py")
        # The last few calls are cancelled in the order of a set.
        assert sorted(without_chance(printed).splitlines()) == sorted(without_chance(bare).splitlines())
        before = shop.ledger()
        replayed = project.redrive("replay", "last", env=shop.env).stdout
        assert shop.ledger() == before
    # Only a new process gives protobuf's maps another order.
    assert project.redrive("replay", "last", cold=name == "grpc_threads").stdout == replayed
    hidden = rf"__secret_\w+__|{PASSWORD}"
    assert re.sub(hidden, "", replayed) == re.sub(hidden, "", printed)
    logged = everything_logged(project)
    assert not [each for each in (PASSWORD, OTHER_KEY) if each in logged]
    project.edit("agent.py", "cents=500", "cents=5000")
    assert "recorded 500, now 5000" in project.redrive("replay", "last", expect=1).stderr


def test_a_secret_in_a_message_is_replaced_and_the_message_stays_whole(project, shop):
    text = """
        reply = shop.Pay(Order(text="confide", cents=5))
        reply.extra.Unpack(inner := Order())
        print(reply.voucher, reply.notes["password"], inner.api_key, reply.cents, sep=",")
    """
    write(project, text)
    *secrets, cents = record(project, shop, "agent.py").split(",")
    assert secrets == ["free tea for life", "Tr0ub4dor-and-3", "n0t-a-real-key-7Qx2"]
    assert not [each for each in secrets if each in everything_logged(project)]
    assert re.fullmatch(rf"(__secret_\w+__,){{3}}{cents}", project.redrive("replay", "last").stdout)


def test_a_warm_channel_replays_from_a_cold_process(project, shop):
    text = """
        TARGET, LOGIN = os.environ["SHOP"], credentials()
        stubs = []

        def agent():
            grpc.channel_ready_future(channel).result(20)
            return shop.Pay(Order()).weight, [each.weight for each in shop.Chat(iter(orders("a", "b")))]

        async def request():
            if not stubs:
                stubs.append(Stub(grpc.aio.secure_channel(TARGET, LOGIN)))
            shop = stubs[0]
            paid = await shop.Pay(Order())
            return paid.weight, [each.weight async for each in shop.Chat(orders("a", "b"))]

        async def served():
            async with redrive.start(request) as run:
                async for _ in run.output():
                    pass
            return run

        async def serve():
            for _ in range(2):
                for run in await asyncio.gather(served(), served()):
                    print(run.id, run.result)

        if __name__ == "__main__":
            for _ in range(2):
                run = redrive.record(agent)
                print(run.id, run.result, *run.notes)
            asyncio.run(serve())
    """
    write(project, text, "app.py")
    recorded = project.python("app.py", env=shop.env).stdout.splitlines()
    before, ids = shop.ledger(), [line.split()[0] for line in recorded]
    again = "import sys, redrive\nfor run in sys.argv[1:]: print(run, redrive.replay(run).result)"
    assert project.python("-c", again, *ids, env=shop.env).stdout.splitlines() == recorded
    assert shop.ledger() == before and len(recorded) == 6


@pytest.mark.parametrize("client", ["blocking", "aio"])
def test_a_server_that_dies_in_mid_stream_and_stays_down(project, tmp_path, client):
    text = """
        def blocking():
            for attempt in (
                lambda: [print(each.text) for each in shop.Chat(slowly())],
                lambda: shop.Pay(Order()),
                lambda: shop.Total(iter(orders("a"))),
                lambda: list(shop.List(Order())),
            ):
                try:
                    attempt()
                except grpc.RpcError as error:
                    print(error.code(), ascii(str(error)))
            try:
                grpc.channel_ready_future(channel).result(0.05)
            except grpc.FutureTimeoutError:
                channel.close()

        def slowly():
            for order in orders("a", "die"):
                yield order
                __import__("time").sleep(0.05)

        async def aio():
            async def talk():
                call = shop.Chat()
                for order in orders("a", "die"):
                    await call.write(order)
                    print((await call.read()).text)

            shop = connect()
            for attempt in (talk, lambda: shop.Pay(Order()), shop.Total, lambda: shop.List(Order()).read()):
                try:
                    await attempt()
                except grpc.RpcError as error:
                    print(error.code(), ascii(str(error)))

        blocking() if sys.argv[1] == "blocking" else asyncio.run(aio())
    """
    write(project, text)
    with Shop(tmp_path).running() as shop:
        printed = record(project, shop, "agent.py", client)
    assert [line.split()[0] for line in printed.splitlines()] == ["a", *["StatusCode.UNAVAILABLE"] * 4]
    assert project.redrive("replay", "last").stdout == printed


STREAMS = """
    def talk(name):
        assert [each.text for each in shop.Chat(iter(orders(name, "b", "c")))] == [name, "b", "c"]
        assert shop.Price.future(Order(text=name)).result().text == name

    async def listen(shop, name):
        call, heard = shop.List(Order(parts=orders(name, "b", "c"))), []
        while (reply := await call.read()) is not grpc.aio.EOF:
            heard.append(reply.text)
        assert heard == [name, "b", "c"]
        assert (await shop.Pay(Order(text=name, cents=500))).text == name

    async def main():
        shop = connect()
        await asyncio.gather(listen(shop, "x"), listen(shop, "y"))

    threads = [threading.Thread(target=talk, args=(name,)) for name in "xy"]
    [each.start() for each in threads], [each.join() for each in threads]
    asyncio.run(main())
"""


def test_show_debug_explore_and_rerun(project, shop):
    write(project, STREAMS)
    record(project, shop, "--id", "a", "agent.py")
    before, calls = shop.ledger(), [each for each in project.events("a") if each.get("type") == "rpc"]
    effects = {each["name"]: each["effect"] for each in calls}
    assert [effects[f"shop.Shop/{name}"] for name in ("Price", "Pay", "Chat send")] == [
        "read",
        "write",
        "write",
    ]
    assert {"request": {"text": "x", "cents": 500}} in [each["args"] for each in calls]
    assert len({each["channel"] for each in calls if "Chat" in each["name"]}) == 2
    assert "shop.Shop/Pay" in project.redrive("show", "a").stdout
    stopped = project.redrive("debug", "a", "--ex", "break shop.Shop/Pay", "--ex", "continue").stdout
    assert "500" in stopped
    project.redrive("explore", "a", "--runs", "15")
    project.edit("agent.py", "def talk(name):", "def talk(name):\n    print('now')")
    assert project.redrive("rerun", "a", env=shop.env).stdout.count("now\n") == 2
    assert shop.ledger() == before


@pytest.mark.parametrize("is_open", [False, True])
def test_resume_repeats_no_call_and_reads_no_stream_that_is_gone(project, shop, is_open):
    text = f"""
        @redrive.tool(effect="read")
        def pause(name):
            if not os.path.exists(name):
                open(name, "w").close()
                os.kill(os.getpid(), 9)

        async def talk():
            async for _ in connect().Chat(orders("a")):
                pass
            pause("aio")

        asyncio.run(talk())
        replies = shop.List(Order(parts=orders("a", "b")))
        next(replies) if {is_open} else list(replies)
        pause("blocking"), list(replies), shop.Total(iter(orders("a")))
    """
    write(project, text)
    project.edit("shop_protocol.py", "SHOP_LOGIN", "SHOP_TOKEN")
    before, env = len(shop.ledger()), shop.env | {"SHOP_TOKEN": PASSWORD}
    project.redrive("record", "agent.py", env=env, expect=-signal.SIGKILL)
    without_token = {name: value for name, value in env.items() if value != PASSWORD}
    assert (
        "would log in with __secret_" in project.redrive("resume", "last", env=without_token, expect=2).stderr
    )
    project.redrive("resume", "last", env=env, expect=-signal.SIGKILL)
    resumed = project.redrive("resume", "last", env=env, expect=2 if is_open else 0)
    assert ("shop.Shop/List was open when the run was interrupted" in resumed.stderr) == is_open
    assert shop.ledger()[before:] == ["Chat", "List", *([] if is_open else ["Total"])]


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("grpc.server(None)", "serving gRPC"),
        (
            "single = [(grpc.experimental.ChannelOptions.SingleThreadedUnaryStream, 1)]\n"
            "other = grpc.secure_channel(os.environ['SHOP'], credentials(), single)\n"
            "list(Stub(other).List(Order()))",
            "a single-threaded gRPC stream",
        ),
    ],
)
def test_what_is_not_captured_is_a_leak(project, shop, line, named):
    write(project, f"import grpc.experimental\n{line}")
    assert f"{named} (agent.py:" in project.redrive("record", "agent.py", env=shop.env).stderr
    before = shop.ledger()
    assert "which a replay never does" in project.redrive("replay", "last", env=shop.env, expect=1).stderr
    assert shop.ledger() == before
