"""Against real databases, a replay needs no server and changes no row."""

import contextlib
import sqlite3
from pathlib import Path

import psycopg
import pytest

AGENTS = Path(__file__).parent / "agents"


def query(postgres, sql):
    with psycopg.connect(postgres.url) as db:
        cursor = db.execute(sql)
        return cursor.description and cursor.fetchall()


@pytest.mark.parametrize(
    "name", ["psycopg_direct", "psycopg2_direct", "psycopg_pools", "asyncpg_direct", "asyncpg_pools"]
)
def test_postgres(name, project, postgres):
    project.write("agent.py", (AGENTS / f"{name}.py").read_text())
    env = {"DATABASE_URL": postgres.url}
    with postgres.running():
        query(postgres, "drop table if exists refunds; create table refunds (id serial, cents int not null)")
        recording = project.redrive("record", "agent.py", env=env)
        assert "not fully replayable" not in recording.stderr
        state = "select *, (select last_value from refunds_id_seq) from refunds order by id"
        rows = query(postgres, state)
        assert 500 in [row[1] for row in rows]
        assert project.redrive("replay", "last", env=env).stdout == recording.stdout != ""
        assert query(postgres, state) == rows
    assert project.redrive("replay", "last").stdout == recording.stdout
    if name.endswith("direct"):
        project.edit("agent.py", "500", "5000")
        assert "recorded 500, now 5000" in project.redrive("replay", "last", expect=1).stderr


def test_a_connection_from_before_the_run_is_a_leak(project, postgres):
    project.write(
        "host.py",
        """
        import sys, psycopg, redrive

        with psycopg.connect(sys.argv[1]) as db:
            run = redrive.record(lambda: db.execute("select 1").fetchone())
            print(run.result, run.notes)
            try:
                redrive.replay(run)
            except redrive.Diverged as report:
                print(report)
        """,
    )
    with postgres.running():
        printed = project.python("host.py", postgres.url).stdout
    assert printed.startswith("(1,) ['a query on a connection that the agent did not open")
    assert "Refused" in printed


def test_sqlite(project):
    project.write(
        "agent.py",
        """
        import sqlite3

        with sqlite3.connect("shop.db") as db:
            db.execute("insert into refunds values (5)")
            print(db.execute("select sum(cents) from refunds").fetchone())
        """,
    )
    with contextlib.closing(sqlite3.connect(project.folder / "shop.db")) as db:
        db.executescript("create table refunds (cents); insert into refunds values (1)")
        assert project.redrive("record", "agent.py").stdout == "(6,)\n"
        assert project.redrive("replay", "last").stdout == "(6,)\n"
        assert db.execute("select * from refunds").fetchall() == [(1,), (5,)]
    calls = [(event["name"], event["effect"]) for event in project.events() if event["kind"] == "call"]
    assert {("sqlite insert", "write"), ("sqlite select", "read")} <= set(calls)


def test_an_sqlite_file_named_memory_is_on_disk(project):
    project.write(
        "agent.py",
        """
        import sqlite3

        for name in ("file:memory?mode=rwc", "file:shop?mode=memory", "file::memory:?cache=shared"):
            with sqlite3.connect(name, uri=True) as db:
                db.execute("create table refunds (cents)")
        """,
    )
    project.redrive("record", "agent.py")
    assert [event["name"] for event in project.events() if event["kind"] == "call"] == [
        "sqlite create",
        "sqlite commit",
    ]
    project.redrive("replay", "last")


REACHING = """
    import sqlite3

    def in_memory():
        db = sqlite3.connect(":memory:")
        db.executescript("create table t (n); insert into t values ('; attach x as y')")
        db.execute("attach ':memory:' as m")
        return db

    early = in_memory()
    early.execute("attach database /* as it may be */ ? as f", ["early.db"])
    early.executescript("create table if not exists f.u (n); insert into f.u values (1)")

    def agent():
        db = in_memory()
        db.execute("vacuum into 'vacuumed.db'")
        db.backup(sqlite3.connect("backup.db"))
        db.executescript("-- The file:\\n ATTACH 'attached.db' AS f; create table f.u as select * from t")
        return db.execute("select * from u").fetchall(), early.execute("select * from u").fetchall()

    def by_cursor():
        in_memory().cursor().execute("attach 'attached.db' as f").execute("drop table u")

    if __name__ == "__main__":
        import redrive
        print(redrive.record(agent, id="agent").result, redrive.record(by_cursor).notes[0])
"""


def test_what_a_database_in_memory_does_to_files_is_done_once(project, files_in):
    project.write("host.py", REACHING)
    said = project.python("host.py").stdout
    assert said.startswith("([('; attach x as y',)], [(1,)]) reaching a file from a cursor")
    writes = [each["name"] for each in project.events("agent") if each.get("effect") == "write"]
    assert writes == ["sqlite vacuum", "sqlite backup", "sqlite attach"]
    before = files_in(project.folder)
    project.redrive("replay", "agent")
    project.python("-c", "import redrive; redrive.replay('agent', in_process=True)")
    assert files_in(project.folder) == before


def test_connecting_and_looping_go_as_they_do_unrecorded(project):
    project.write(
        "agent.py",
        """
        import sqlite3

        class Mine(sqlite3.Connection):
            pass

        for args, options in [((5, 0, None, True, Mine), {}), ((5,), {"timeout": 5})]:
            try:
                print(isinstance(sqlite3.connect("shop.db", *args, **options), Mine))
            except TypeError as error:
                print(error)
        db = sqlite3.connect("shop.db")
        try:
            for row in db.execute("select json(column1) from (values ('1'), ('2'), ('3'), ('{'))"):
                print(row)
        except sqlite3.Error as error:
            print(error)
        db.create_function("shout", 1, print)
        next(db.execute("select shout(column1) from (values (1), (2), (3), (4))"))
        """,
    )
    recorded = project.redrive("record", "agent.py").stdout
    assert recorded == project.python("agent.py").stdout == project.redrive("replay", "last").stdout


def test_a_statement_at_the_top_level_is_not_sent_again(project, postgres):
    project.write(
        "host.py",
        """
        import os, psycopg, redrive
        psycopg.connect(os.environ["DATABASE_URL"], autocommit=True).execute("insert into boots values (1)")
        def agent(): pass
        redrive.record(agent)
        """,
    )
    with postgres.running():
        query(postgres, "create table boots (n int)")
        project.python("host.py", env={"DATABASE_URL": postgres.url})
        project.redrive("rerun", "last", env={"DATABASE_URL": postgres.url}, expect=2)
        assert query(postgres, "select * from boots") == [(1,)]


def test_what_is_not_captured_still_works_when_recording(project, postgres):
    project.write(
        "agent.py",
        """
        import sys, psycopg

        with psycopg.connect(sys.argv[1]) as db, db.cursor().copy("copy (select 7) to stdout") as copy:
            print(list(copy.rows()))
        """,
    )
    with postgres.running():
        recording = project.redrive("record", "agent.py", postgres.url)
    assert recording.stdout == "[('7',)]\n"
    assert "using .copy of postgres" in recording.stderr
    assert "Refused" in project.redrive("replay", "last", expect=1).stderr


def test_fetchmany_treats_a_size_below_one_as_this_python_does(project):
    project.write(
        "agent.py",
        """
        import sqlite3
        for size in (0, -1):
            try:
                print(sqlite3.connect("shop.db").execute("values (1), (2)").fetchmany(size))
            except ValueError as error:
                print(error)
        """,
    )
    recorded = project.redrive("record", "agent.py").stdout
    assert recorded == project.python("agent.py").stdout == project.redrive("replay", "last").stdout
