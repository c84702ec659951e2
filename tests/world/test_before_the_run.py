"""What an agent's module opens and does at its top level, before `redrive.record`, happens only once."""

import contextlib
import sqlite3

HOST = """
    import csv, logging.handlers, os, shutil, sqlite3, sys, tempfile, redrive
    from pathlib import Path

    shutil.rmtree("work", ignore_errors=True)
    Path("work").mkdir()
    Path("shop.db").unlink(missing_ok=True)
    db = sqlite3.connect("shop.db")
    db.row_factory = sqlite3.Row
    db.execute("create table refunds (cents)")
    cursor, memory = db.cursor(), sqlite3.connect(":memory:")
    ledger, blob, fd = open("ledger.txt", "w"), open("blob", "ab"), os.open("raw", os.O_WRONLY | os.O_CREAT)
    log = logging.getLogger("shop")
    log.addHandler(logging.handlers.RotatingFileHandler("agent.log", maxBytes=9, backupCount=1))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "note").write_text("its own")
        assert Path(folder, "note").read_text() == "its own"
    assert not os.path.exists(folder)

    def agent():
        with db:
            db.execute("insert into refunds values (500)")
        print("paid", file=ledger, flush=True)
        csv.writer(ledger, lineterminator="\\n").writerow([1, 2])
        blob.write(b"\\xff")
        Path("work/done").touch()
        log.warning("one long line"), log.warning("and another")
        rows = db.execute("select * from refunds")
        return [row["cents"] for row in rows], memory.execute("select 1").fetchone()

    def with_cursor():
        cursor.execute("insert into refunds values (7)").connection.commit()

    def with_descriptor():
        os.write(fd, b"x")

    if __name__ == "__main__":
        for each in (agent, with_cursor, with_descriptor):
            run = redrive.record(each, id=each.__name__)
            try:
                print(run.result, len(run.notes), redrive.replay(run).result == run.result)
            except redrive.Diverged as report:
                print(str(report).splitlines()[1].partition(",")[0].strip())
"""


def test_files_and_databases_from_before_the_run_are_changed_once(project, files_in):
    project.write("host.py", HOST)
    assert project.python("host.py").stdout.splitlines() == [
        "([500], (1,)) 0 True",
        "Refused: using an SQLite cursor from outside the run",
        "Refused: writing to a descriptor from outside the run",
    ]
    with contextlib.closing(sqlite3.connect(project.folder / "shop.db")) as db:
        assert db.execute("select * from refunds").fetchall() == [(500,), (7,)]
    before = files_in(project.folder)
    assert {
        path.name: content for path, (content, _) in before.items() if path.suffix not in (".db", ".py")
    } == {
        "ledger.txt": b"paid\n1,2\n",
        "blob": b"\xff",
        "raw": b"x",
        "done": b"",
        "agent.log": b"and another\n",
        "agent.log.1": b"one long line\n",
    }
    # A new process runs the top level again.
    project.redrive("replay", "agent")
    assert files_in(project.folder) == before


SETTINGS = """
    import sys, pydantic, pydantic_settings, redrive

    class Database(pydantic.BaseModel):
        host: str
        login: pydantic.SecretStr

    class Settings(pydantic_settings.BaseSettings):
        model_config = {"env_prefix": "shop_", "env_nested_delimiter": "__"}
        region: str
        pin: pydantic.SecretStr | None = None
        database: Database

    early = Settings()

    def agent():
        settings = Settings()
        print(settings, early)
        print(len(settings.pin.get_secret_value()), file=sys.stderr)

    if __name__ == "__main__":
        redrive.record(agent)
"""


def test_settings_classes_replay_without_their_variables(project):
    project.write("host.py", SETTINGS)
    secrets = {"SHOP_PIN": "q7z3", "SHOP_DATABASE__LOGIN": "k5-" + "z3" * 8}
    env = {"SHOP_REGION": "eu", "SHOP_DATABASE__HOST": "db", "UNRELATED": "nobody's business", **secrets}
    recorded = project.python("host.py", env=env)
    assert recorded.stderr == "4\n"
    assert project.redrive("replay", "last").stdout == recorded.stdout
    logged = project.redrive("show", "last", "--json").stdout
    assert [value for value in (*secrets.values(), env["UNRELATED"]) if value in logged] == []


WARM = """
    import functools, sqlite3, jinja2, redrive
    templates = jinja2.Environment(loader=jinja2.FileSystemLoader("."))
    connect = functools.cache(lambda: sqlite3.connect("shop.db"))

    def agent():
        print(templates.get_template("prompt").render(n=connect().execute("select 1").fetchone()[0]))

    if __name__ == "__main__":
        cold, warm = redrive.record(agent), redrive.record(agent, id="warm")
        connect.cache_clear()
        redrive.replay(cold, in_process=True)
        connect().execute("create table lost (rows)")
"""


def test_what_an_earlier_run_left_in_a_cache(project):
    project.write("host.py", WARM)
    project.write("prompt", "Ticket {{ n }}")
    host = project.python("host.py", expect=1)
    assert host.stdout == "Ticket 1\n" * 3
    assert "A replay made this connection, so it does not reach shop.db" in host.stderr
    (project.folder / "prompt").unlink()
    assert project.redrive("replay", "warm").stdout == "Ticket 1\n"


def test_sets_of_objects_that_were_made_before_the_run(project):
    project.write(
        "staff.py",
        """
        class Worker:
            def __init__(self, number): self.number = number

        STAFF = [Worker(number) for number in range(20)]

        def agent():
            return [[each.number for each in set(some)] for some in (STAFF, map(Worker, range(20)))]
        """,
    )
    program = """
        import redrive, staff
        early = set(staff.STAFF[:10])
        for id in "ab": redrive.record(staff.agent, id=id)
        assert all(each in early for each in staff.STAFF[:10])
        """
    project.python(project.write("main.py", program), cold=True)
    for id in "ab":
        assert "faithfully" in project.redrive("replay", id, cold=True).stderr
