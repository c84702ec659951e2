"""pymongo against a real MongoDB: a replica set of one, with a password and TLS."""

import contextlib
import signal
import time
from pathlib import Path

import pymongo
import pytest

from support.servers import PASSWORD, Certificates, everything_logged, free_port, program, running

AGENTS = Path(__file__).parent / "agents"
HEAD = """
    import asyncio, os, sys, threading, bson, pymongo, redrive

    client = pymongo.MongoClient(os.environ["MONGO_URL"], appname="agent", retryReads=False)
    db = client.test
"""


class Mongo:
    def __init__(self, folder):
        self.folder, self.port, self.certificates = folder, free_port(), Certificates(folder)
        self._address = f"localhost:{self.port}/?directConnection=true"
        self._address += f"&tlsCAFile={self.certificates.authority}"
        self.env = {"MONGO_URL": f"mongodb://agent:{PASSWORD}@{self._address}"}

    @contextlib.contextmanager
    def running(self):
        (key := self.folder / "members").write_text("madeUpKeyOfTheSet")
        key.chmod(0o600)
        command = [program("mongod"), "--dbpath", self.folder, "--port", self.port, "--nounixsocket"]
        command += ["--replSet", "set", "--keyFile", key, "--tlsMode", "requireTLS"]
        command += ["--tlsCertificateKeyFile", self.certificates.both]
        command += ["--tlsCAFile", self.certificates.authority, "--tlsAllowConnectionsWithoutCertificates"]
        with running([*command, "--setParameter", "enableTestCommands=1"], self.port) as process:
            with pymongo.MongoClient(f"mongodb://{self._address}") as first:
                members = [{"_id": 0, "host": f"localhost:{self.port}"}]
                first.admin.command("replSetInitiate", {"_id": "set", "members": members})
                while not first.admin.command("hello")["isWritablePrimary"]:
                    time.sleep(0.02)
                first.admin.command("createUser", "agent", pwd=PASSWORD, roles=["root"])
            with pymongo.MongoClient(self.env["MONGO_URL"]) as self.client:
                yield self
            # A member of a set takes its time to shut down.
            process.kill()

    def state(self):
        names = set(self.client.list_database_names()) - {"admin", "config", "local"}
        return {name: self.client[name].command("dbHash")["md5"] for name in names}

    def connections(self):
        return self.client.admin.command("serverStatus")["connections"]["totalCreated"]


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    with Mongo(tmp_path_factory.mktemp("mongo")).running() as mongo:
        yield mongo


@pytest.fixture
def mongo(shared_server):
    shared_server.client.drop_database("test")
    return shared_server


def record(project, mongo, *args, **options):
    recording = project.redrive("record", *args, env=mongo.env, **options)
    assert "saw no trouble" in recording.stderr, recording.stderr
    return recording


def calls(project, run="last"):
    return [event for event in project.events(run) if event["kind"] == "call"]


def test_each_client_replays_with_the_server_up_or_stopped(project, tmp_path):
    names, printed = ("mongo_threads", "mongo_tasks"), {}
    with Mongo(tmp_path).running() as mongo:
        for name in names:
            project.write(f"{name}.py", (AGENTS / f"{name}.py").read_text())
            printed[name] = record(project, mongo, "--id", name, f"{name}.py").stdout
            before = mongo.state()
            assert project.redrive("replay", name, env=mongo.env).stdout == printed[name]
            assert mongo.state() == before and PASSWORD not in everything_logged(project, name)
        assert mongo.client.shop.orders.count_documents({}) == 5
        assert mongo.client.async_shop.orders.count_documents({"paid": True}) == 4
    for name in names:
        assert project.redrive("replay", name).stdout == printed[name]
    effects = {(call["name"], call["effect"]) for call in calls(project, names[0]) if call["type"] == "query"}
    reads = {"find", "get_more", "find_one", "aggregate", "command", "watch", "count_documents"}
    writes = {"insert_one", "bulk_write", "aggregate", "commit_transaction", "create_index"}
    assert {(f"mongo {name}", "read") for name in reads} <= effects
    assert {(f"mongo {name}", "write") for name in writes} <= effects
    project.edit("mongo_tasks.py", "500", "5000")
    assert "recorded 500, now 5000" in project.redrive("replay", names[1], expect=1).stderr
    project.edit("mongo_threads.py", "^item", "^other")
    assert "^other" in project.redrive("replay", names[0], expect=1).stderr


def test_a_warm_client_replays_from_a_cold_process_and_starts_no_monitor(project, mongo):
    project.write(
        "app.py",
        HEAD
        + """
    served = pymongo.AsyncMongoClient(os.environ["MONGO_URL"])

    def agent():
        db.notes.insert_one(note := {"other": bson.ObjectId()})
        return note, db.notes.count_documents({})

    async def request():
        await served.test.notes.insert_one(note := {})
        return note, await served.test.notes.find().to_list()

    async def one_request():
        async with redrive.start(request) as run:
            async for _ in run.output():
                pass
        return run

    async def serve():
        for _ in range(2):
            for run in await asyncio.gather(one_request(), one_request()):
                print(run.id, run.result, redrive.load(run.id).notes)

    if __name__ == "__main__":
        for _ in range(2):
            run = redrive.record(agent)
            print(run.id, run.result, run.notes)
        asyncio.run(serve())
    """,
    )
    recorded = project.python("app.py", env=mongo.env).stdout.splitlines()
    project.write(
        "again.py",
        """
        import sys, threading, redrive

        for run in sys.argv[1:]:
            print(run, redrive.replay(run, in_process=True).result, [])
        assert not [each for each in threading.enumerate() if each.name.startswith("pymongo")]
        """,
    )
    before = mongo.state(), mongo.connections()
    ids = [line.split()[0] for line in recorded]
    assert project.python("again.py", *ids, env=mongo.env).stdout.splitlines() == recorded
    project.redrive("replay", ids[-1], env=mongo.env)
    assert (mongo.state(), mongo.connections()) == before and len(recorded) == 6


def test_a_server_that_drops_the_connection_or_never_answers(project, mongo):
    project.write(
        "agent.py",
        HEAD
        + """
    db.notes.insert_many([{"n": n} for n in range(4)])
    for how in ({"closeConnection": True}, {"blockConnection": True, "blockTimeMS": 2000}):
        cursor = db.notes.find(batch_size=2)
        data = {"failCommands": ["getMore"], "appName": "agent", **how}
        client.admin.command("configureFailPoint", "failCommand", mode={"times": 1}, data=data)
        try:
            with pymongo.timeout(None if "closeConnection" in how else 0.2):
                for note in cursor:
                    print(note["n"])
        except pymongo.errors.PyMongoError as error:
            print(type(error).__name__, error.timeout, cursor.alive, error)
    """,
    )
    printed = record(project, mongo, "agent.py").stdout
    words = [line.split()[:3] for line in printed.splitlines()]
    dropped, silent = ["AutoReconnect", "False", "False"], ["NetworkTimeout", "True", "False"]
    assert words == [["0"], ["1"], dropped, ["0"], ["1"], silent]
    assert project.redrive("replay", "last").stdout == printed


RACE = (
    HEAD
    + """
    asked = []

    def take(name):
        if not db.seats.find_one({"_id": 1}):
            asked.append(name)
            db.tickets.insert_one({"name": name})
        print(len(list(db.prices.find(batch_size=2))))

    db.prices.insert_many([{"n": n} for n in range(5)])
    changes = db.tickets.watch(max_await_time_ms=20)
    threads = [threading.Thread(target=take, args=(name,)) for name in "ab"]
    [each.start() for each in threads]
    assert next(changes)["fullDocument"]["name"] in asked
    [each.join() for each in threads]
    with client.start_session() as session, session.start_transaction():
        db.seats.insert_one({"_id": 1, "password": "Tr0ub4dor-and-3"}, session=session)
    """
)


def test_show_debug_explore_and_rerun(project, mongo):
    project.write("agent.py", RACE)
    record(project, mongo, "--id", "a", "agent.py")
    before = mongo.state(), mongo.connections()
    shown = project.redrive("show", "a").stdout
    assert "mongo insert_one" in shown and "test.tickets" in shown and "Tr0ub4dor" not in shown
    assert (
        "test.seats"
        in project.redrive("debug", "a", "--ex", "break mongo find_one", "--ex", "continue").stdout
    )
    project.redrive("explore", "a", "--runs", "15")
    project.edit("agent.py", "def take(name):", "def take(name):\n    print('now')")
    assert project.redrive("rerun", "a", env=mongo.env).stdout.count("now\n") == 2
    assert (mongo.state(), mongo.connections()) == before


KILLED = """
    @redrive.tool(effect="read")
    def pause():
        if not os.path.exists("killed"):
            open("killed", "w").close()
            os.kill(os.getpid(), 9)

    db.notes.insert_many([{"n": n} for n in range(4)])
"""


@pytest.mark.parametrize(
    ("rest", "gone"),
    [
        ("pause()\nwith pymongo.timeout(20): db.notes.insert_one({'n': 4})", None),
        (
            "cursor = db.notes.find(batch_size=2); next(cursor)\n"
            "db.other.insert_one({}); pause(); list(cursor); db.notes.insert_one({'n': 4})",
            "cursor",
        ),
        (
            "with client.start_session() as its, its.start_transaction():\n"
            "    db.notes.delete_many({}, session=its); pause(); db.notes.insert_one({'n': 4}, session=its)",
            "transaction",
        ),
        (
            "with client.start_session() as its, its.start_transaction():\n"
            "    redrive.tool(lambda: db.notes.delete_many({}, session=its), name='clear')(); pause()",
            "transaction",
        ),
    ],
    ids=["nothing open", "cursor", "write in a transaction", "commit of a tool's write"],
)
def test_resume_repeats_no_write_and_finishes_nothing_that_is_gone(project, mongo, rest, gone):
    project.write("agent.py", HEAD + KILLED + "".join(f"    {line}\n" for line in rest.splitlines()))
    project.redrive("record", "agent.py", env=mongo.env, expect=-signal.SIGKILL)
    # Or the killed transaction would hold its locks for a minute.
    mongo.client.admin.command("killAllSessions", [])
    resumed = project.redrive("resume", "last", env=mongo.env, expect=2 if gone else 0)
    assert gone is None or f"a MongoDB {gone} was open when the run was interrupted" in resumed.stderr
    assert mongo.client.test.notes.distinct("n") == list(range(4 if gone else 5))
    assert mongo.client.test.notes.count_documents({}) == (4 if gone else 5)
    # Each process has random bytes of its own, or ids that are made in one second could collide.
    assert len({each.binary[4:9] for each in mongo.client.test.notes.distinct("_id")}) == (1 if gone else 2)


def test_a_password_that_only_its_use_gives_away_is_hidden(project, mongo):
    head, _, tail = mongo.env["MONGO_URL"].partition(PASSWORD)
    env = {"WORDS": PASSWORD, "HEAD": head, "TAIL": tail}
    for login in ("f'{head}{words}{tail}'", "'mongodb://' + tail[1:], username='agent', password=words"):
        text = f"""
            import os, pymongo

            head, words, tail = (os.environ[name] for name in ("HEAD", "WORDS", "TAIL"))
            print(pymongo.MongoClient({login}).test.notes.count_documents({{}}))
        """
        project.write("agent.py", text)
        assert project.redrive("record", "agent.py", env=env).stdout == "0\n"
        assert PASSWORD not in everything_logged(project)
        assert project.redrive("replay", "last").stdout == "0\n"


def test_an_older_run_still_compares_an_id_by_its_state(project):
    text = """
        import bson, redrive
        from redrive.engine.events import rules

        @redrive.tool
        def cancel(order):
            return "cancelled"

        def agent():
            return cancel(bson.ObjectId(b"twelve bytes"))

        if __name__ == "__main__":
            rules.CAPTURE_RULES = rules.Since.REAL_STACKS - 1
            redrive.record(agent)
    """
    project.write("app.py", text)
    project.python("app.py")
    assert b"twelve bytes".hex() not in everything_logged(project)
    project.redrive("replay", "last")


def test_what_has_no_adapter_is_a_leak(project, mongo):
    project.write("agent.py", HEAD + "    print(client.topology_description.topology_type_name)")
    assert "topology_description (agent.py:" in project.redrive("record", "agent.py", env=mongo.env).stderr
    assert "which a replay never does" in project.redrive("replay", "last", expect=1).stderr
