"""SQLAlchemy on real servers: a replay needs none of them, and changes nothing there."""

import contextlib
import socket
from pathlib import Path

import pytest
import sqlalchemy as sa

from support.servers import PASSWORD, everything_logged

AGENTS = Path(__file__).parent / "agents"
SERVERS = {"pymysql": "mariadb", "pysqlite": None, "aiosqlite": None}
BLOCKING = {"asyncpg": "psycopg", "psycopg_async": "psycopg", "aiosqlite": "pysqlite"}


class SQLite:
    def __init__(self, folder):
        self._file = folder / "shop.db"

    def url_for(self, driver):
        return f"sqlite+{driver}:///{self._file}"

    @contextlib.contextmanager
    def running(self):
        yield
        self._file.unlink()


class Database:
    """A server and a driver for it."""

    def __init__(self, server, driver):
        self.server, self.running = server, server.running
        self.env = {"DATABASE_URL": server.url_for(driver)}
        self._engine = sa.create_engine(server.url_for(BLOCKING.get(driver, driver)), poolclass=sa.NullPool)

    def query(self, *statements):
        with self._engine.begin() as db:
            result = [db.exec_driver_sql(each) for each in statements][-1]
            return result.all() if result.returns_rows else None

    def empty_ledger(self):
        self.query("drop table if exists ledger", "create table ledger (n int)")

    def ledger(self):
        return [n for (n,) in self.query("select n from ledger order by n")]


@pytest.fixture
def database(request, project):
    driver = getattr(request, "param", "psycopg")
    name = SERVERS.get(driver, "postgres")
    return Database(request.getfixturevalue(name) if name else SQLite(project.folder), driver)


def on(*drivers):
    return pytest.mark.parametrize("database", drivers, indirect=True)


def calls(project, run="last"):
    return [each for each in project.events(run) if each["kind"] == "call" and each["type"] == "query"]


def in_order(printed):
    return [line for line in printed.splitlines() if not line.startswith("in any order")]


@on("psycopg", "psycopg_async", "psycopg2", "asyncpg", "pymysql", "pysqlite", "aiosqlite")
def test_core_and_the_orm(project, database):
    project.write("agent.py", (AGENTS / "sqlalchemy_shop.py").read_text())
    with database.running():
        bare = project.python("agent.py", env=database.env)
        recorded = project.redrive("record", "agent.py", env=database.env)
        assert in_order(recorded.stdout) == in_order(bare.stdout) and "saw no trouble" in recorded.stderr
        database.query("delete from refunds where cents > 5")
        before = database.query("select * from refunds order by id")
        assert project.redrive("replay", "last", env=database.env).stdout == recorded.stdout
        assert database.query("select * from refunds order by id") == before != []
    assert project.redrive("replay", "last").stdout == recorded.stdout
    logged = everything_logged(project)
    assert PASSWORD not in logged
    made = {(each["name"], each["effect"]) for each in calls(project)}
    assert {("sql select", "read"), ("sql insert", "write"), ("sql commit", "write")} <= made
    assert [each for each in calls(project) if not each["site"].startswith("agent.py:")] == []


@on("psycopg", "pysqlite")
def test_other_parameters_diverge_and_a_column_of_passwords_is_hidden(project, database):
    project.write(
        "agent.py",
        """
        import os, sqlalchemy as sa

        users = sa.Table("users", sa.MetaData(), sa.Column("age", sa.Integer), sa.Column("password", sa.Text))
        with sa.create_engine(os.environ["DATABASE_URL"]).begin() as db:
            print(len(db.execute(users.select()).all()))
            db.execute(users.insert().values(age=500, password="-".join(["an0ther", "Users", "w0rd"])))
        """,
    )
    with database.running():
        database.query(
            "create table users (age int, password text)", "insert into users values (1, 'a-Users-0wn-w0rd')"
        )
        project.redrive("record", "agent.py", env=database.env)
    assert "w0rd" not in ascii([each for each in project.events() if each["kind"] in ("call", "result")])
    assert project.redrive("replay", "last").stdout == "1\n"
    project.edit("agent.py", "500", "5000")
    assert "recorded 500, now 5000" in project.redrive("replay", "last", expect=1).stderr


RECORD_TWICE = """
    import asyncio, redrive, shared

    shared.set_up()
    runs = [redrive.record(agent) for agent in shared.BLOCKING for _ in range(2)]
    shared.kept.close()
    runs += asyncio.run(shared.serve())
    # Here the pool and the dialect are warm.
    assert redrive.replay(runs[0]).result == runs[0].result
    for run in runs:
        assert (run.outcome, run.notes) == ("ok", []), (run.error, run.notes)
        print(run.id, run.result)
"""
REPLAY_EACH = """
    import sys, redrive, shared

    for id in sys.argv[1:]:
        print(id, redrive.replay(id).result)
"""


@pytest.mark.parametrize(
    ("database", "other"),
    [("psycopg", "asyncpg"), ("pymysql", None), ("pysqlite", "aiosqlite")],
    indirect=["database"],
)
def test_what_tools_and_earlier_runs_did_with_the_engine_is_not_needed(project, database, other):
    project.write("shared.py", (AGENTS / "sqlalchemy_sharing.py").read_text())
    project.write("record.py", RECORD_TWICE if other else RECORD_TWICE.replace("runs += ", "# "))
    project.write("replay.py", REPLAY_EACH)
    env = database.env | {"ASYNC_URL": database.server.url_for(other) if other else "sqlite+aiosqlite://"}
    with database.running():
        recorded = project.python("record.py", env=env).stdout
    ids = [line.split()[0] for line in recorded.splitlines()]
    assert len(ids) == (12 if other else 8)
    assert project.python("replay.py", *ids, env=env).stdout == recorded


FAILING = """
    import asyncio, os, sys, sqlalchemy as sa
    from sqlalchemy.ext.asyncio import create_async_engine

    URL = sa.make_url(os.environ["DATABASE_URL"])
    IS_MYSQL = URL.drivername.startswith("mysql")
    DROP = "kill connection_id()" if IS_MYSQL else "select pg_terminate_backend(pg_backend_pid())"
    BAD = [URL.set(password="not-the-Pa55word-at-all"), URL.set(port=int(sys.argv[1]))]

    def say(error):
        print(type(error), error, getattr(error, "connection_invalidated", None))

    def dropped(db):
        for statement in (DROP, "select 1", *["select sleep(5)"] * IS_MYSQL):
            try:
                print(db.exec_driver_sql(statement).all())
            except sa.exc.DBAPIError as error:
                say(error)
                db.rollback()

    def blocking():
        options = {"connect_args": {"read_timeout": 0.3}} if IS_MYSQL else {}
        with sa.create_engine(URL, **options).connect() as db:
            dropped(db)
        for url in BAD[: 1 + IS_MYSQL]:
            try:
                sa.create_engine(url, **options).connect()
            except sa.exc.OperationalError as error:
                say(error)

    async def awaited():
        async with create_async_engine(URL).connect() as db:
            await db.run_sync(dropped)
            try:
                await asyncio.wait_for(db.exec_driver_sql("select pg_sleep(60)"), 0.1)
            except TimeoutError:
                print("no answer", db.invalidated)
        for url, patience in zip(BAD, (60, 0.1)):
            try:
                await asyncio.wait_for(create_async_engine(url).connect().start(), patience)
            except Exception as error:
                say(error)

    asyncio.run(awaited()) if "async" in URL.drivername else blocking()
"""


@on("psycopg", "psycopg_async", "psycopg2", "asyncpg", "pymysql")
def test_a_server_that_drops_the_connection_refuses_the_login_or_never_answers(project, database):
    project.write("agent.py", FAILING)
    with database.running(), socket.create_server(("127.0.0.1", 0)) as silent:
        recorded = project.redrive("record", "agent.py", silent.getsockname()[1], env=database.env)
    assert "saw no trouble" in recorded.stderr
    assert "True\n[(1,)]\n" in recorded.stdout and "agent" in recorded.stdout
    assert project.redrive("replay", "last").stdout == recorded.stdout
    assert "Pa55word" not in ascii([each for each in project.events() if each["kind"] != "start"])


KILLED = """
    import os, signal, sqlalchemy as sa, redrive

    @redrive.tool(effect="read")
    def die():
        if not os.path.exists("died"):
            open("died", "w").close()
            os.kill(os.getpid(), signal.SIGKILL)

    @redrive.tool
    def note():
        pass

    def add(n):
        db.execute(sa.text("insert into ledger values (:n)"), {"n": n})

    add_in_a_tool = redrive.tool(add)
    with sa.create_engine(os.environ["DATABASE_URL"]).connect() as db:
        add(1)
        db.commit()
        BEFORE
        note()
        die()
        add(3)
        db.commit()
"""


@on("psycopg", "pysqlite")
def test_a_resume_goes_on_between_transactions_and_never_within_one(project, database):
    cases = {
        "pass": None,
        "add_in_a_tool(2); db.rollback()": None,
        "add(2)": "a transaction was open",
        "add_in_a_tool(2)": "a transaction was open",
        "db.exec_driver_sql('create temporary table t (n int)'); db.commit()": "connection was open",
    }
    with database.running():
        for before, refusal in cases.items():
            database.empty_ledger()
            (project.folder / "died").unlink(missing_ok=True)
            project.write("agent.py", KILLED.replace("BEFORE", before))
            project.redrive("record", "agent.py", env=database.env, expect=-9)
            resumed = project.redrive("resume", "last", env=database.env, expect=2 if refusal else 0)
            assert (refusal or "") in resumed.stderr
            assert database.ledger() == ([1] if refusal else [1, 3]), before


def test_only_a_select_that_cannot_outlast_its_transaction_is_known_to_be_safe(project, database):
    project.write(
        "agent.py",
        """
        import os, sqlalchemy as sa

        engine = sa.create_engine(os.environ["DATABASE_URL"])
        with engine.connect() as db:
            for statement in ("select max(1)", "select pg_backend_pid()", "commit", "select 2"):
                db.exec_driver_sql(statement)
        with engine.execution_options(isolation_level="AUTOCOMMIT").connect() as db:
            db.exec_driver_sql("select 3")
        with engine.connect() as db:
            db.exec_driver_sql("select 4")
        """,
    )
    with database.running():
        project.redrive("record", "agent.py", env=database.env)
    assert [each["args"]["sql"] for each in calls(project) if each.get("safe")] == [
        "select max(1)",
        "select 4",
    ]


RACING = """
    import asyncio, os, sqlalchemy as sa
    from sqlalchemy.ext.asyncio import create_async_engine

    async def main():
        engine, order = create_async_engine(os.environ["DATABASE_URL"]), []

        async def look(n):
            async with engine.connect() as db:
                order.append(await db.scalar(sa.select(sa.literal(n))))

        await asyncio.gather(look(1), look(2))
        async with engine.begin() as db:
            await db.execute(sa.text("insert into ledger values (:n)"), {"n": sum(order)})
        await engine.dispose()
        print(sorted(order))

    asyncio.run(main())
"""


@on("asyncpg")
def test_explore_rerun_and_debug_need_no_server(project, database):
    project.write("agent.py", RACING)
    with database.running():
        database.empty_ledger()
        project.redrive("record", "--id", "a", "agent.py", env=database.env)
    assert "insert into ledger" in project.redrive("show", "a").stdout
    explored = project.redrive("explore", "a", "--runs", "30")
    assert "unanswered" not in explored.stdout + explored.stderr
    [insert] = [each for each in calls(project, "a") if each["name"] == "sql insert"]
    debugged = project.redrive("debug", "a", "--ex", f"goto {insert['seq']}", "--ex", "p sorted(order)")
    assert "[1, 2]" in debugged.stdout
    project.edit("agent.py", "asyncio.gather(look(1), look(2))", "look(2); await look(1)")
    assert project.redrive("rerun", "a").stdout.startswith("[1, 2]\n")


def test_what_is_not_captured_works_when_recorded_and_is_refused_on_replay(project, database):
    project.write(
        "agent.py",
        """
        import os, sqlalchemy as sa

        raw = sa.create_engine(os.environ["DATABASE_URL"]).raw_connection()
        print(raw.cursor().execute("select %s", [6]).fetchall())
        with raw.cursor().copy("copy (select 7) to stdout") as copy:
            print(list(copy.rows()))
        """,
    )
    with database.running():
        recorded = project.redrive("record", "agent.py", env=database.env)
    assert recorded.stdout == "[(6,)]\n[('7',)]\n" and "using .copy of a cursor" in recorded.stderr
    replayed = project.redrive("replay", "last", expect=1)
    assert replayed.stdout == "[(6,)]\n" and "Refused" in replayed.stderr


def test_sqlite_in_memory_is_the_agents_own_and_a_bad_row_fails_where_it_does_unrecorded(project):
    project.write(
        "agent.py",
        """
        import sqlalchemy as sa

        for url in ("sqlite://", "sqlite:///shop.db"):
            with sa.create_engine(url).connect() as db:
                try:
                    for row in db.exec_driver_sql("select json(column1) from (values (1), (2), (3), ('{'))"):
                        print(row)
                except sa.exc.OperationalError as error:
                    print(error)
        """,
    )
    recorded = project.redrive("record", "agent.py").stdout
    assert recorded == project.python("agent.py").stdout == project.redrive("replay", "last").stdout
    assert [each["name"] for each in calls(project)].count("sql select") == 1


def test_rows_that_a_tool_leaves_for_the_agent_to_flush_are_warned_of(project):
    project.write("shared.py", (AGENTS / "sqlalchemy_sharing.py").read_text())
    project.write(
        "agent.py",
        """
        import redrive, shared

        shared.set_up()
        redrive.tool(lambda: shared.kept.add(shared.Account(cents=5)), name="enrol")()
        shared.kept.commit()
        """,
    )
    env = {"DATABASE_URL": "sqlite:///shop.db", "ASYNC_URL": "sqlite+aiosqlite://"}
    assert (
        "enrol and the agent flush each other's rows" in project.redrive("record", "agent.py", env=env).stderr
    )
    project.redrive("replay", "last", expect=1)
    project.redrive("record", "--open", "enrol", "agent.py", env=env)
    project.redrive("replay", "last")


def test_a_commit_in_doubt_is_never_retried_without_its_transaction(project, database):
    project.write(
        "agent.py",
        """
        import os, signal, sqlalchemy as sa

        engine = sa.create_engine(os.environ["DATABASE_URL"])

        @sa.event.listens_for(engine, "connect")
        def die_after_a_commit(connection, record):
            if not os.path.exists("died"):
                open("died", "w").close()
                commit = connection.commit
                connection.commit = lambda: (commit(), os.kill(os.getpid(), signal.SIGKILL))

        for n in (1, 2):
            with engine.begin() as db:
                db.execute(sa.text("insert into ledger values (:n)"), {"n": n})
        """,
    )
    project.write("done.json", "null")
    with database.running():
        database.empty_ledger()
        project.redrive("record", "agent.py", env=database.env, expect=-9)
        resume = "resume", "last", "--resolve"
        seq = calls(project)[-1]["seq"]
        retried = project.redrive(*resume, f"{seq}=retry", env=database.env, expect=2)
        assert "a transaction was open" in retried.stderr and database.ledger() == [1]
        project.redrive(*resume, f"{seq}=done.json", env=database.env)
        assert database.ledger() == [1, 2]
