"""A run that was killed is finished once, and no write is made twice."""

import collections
import json
import os
import random
import re
import signal
import time

import pytest

KILLS = int(os.environ.get("REDRIVE_TEST_KILLS", "3"))
DIES = """
import os, sys
import redrive
from redrive.engine.run.calls import current_run

@redrive.tool(effect="read")
def die_once():
    if not os.path.exists("died"):
        open("died", "w").close()
        current_run().journal.commit()
        os.kill(os.getpid(), 9)

@redrive.tool
def pay(cents):
    print(cents, redrive.idempotency_key(), file=open("ledger", "a"), flush=True)
    if cents == 13 and not os.path.exists("died"):
        open("died", "w").close()
        os.kill(os.getpid(), 9)
    return f"paid {cents}"
"""


def killed(project, body, **options):
    project.write("agent.py", DIES + body)
    project.redrive("record", "--id", "cut", "agent.py", expect=-signal.SIGKILL, **options)
    return project.folder / "ledger"


def in_doubt(project):
    said = project.redrive("resume", "cut", expect=2).stderr
    return re.findall(r"event (\d+): pay with (.*) \(", said)


def test_a_write_in_doubt_takes_the_users_result(project):
    ledger = killed(project, "print(pay(5)); print(pay(13)); print(pay(7))")
    [(seq, args)], before = in_doubt(project), project.events("cut")
    assert args == '{"cents": 13}' and len(ledger.read_text().splitlines()) == 2
    project.write("result.json", '\ufeff"found in the bank"\r\n')
    assert "no call in doubt" in project.redrive("resume", "cut", "--resolve", "1=retry", expect=2).stderr
    done = project.redrive("resume", "cut", "--resolve", f"{seq}=result.json")
    assert done.stdout == "paid 5\nfound in the bank\npaid 7\n" == project.redrive("replay", "cut").stdout
    assert [line.split()[0] for line in ledger.read_text().splitlines()] == ["5", "13", "7"]
    assert project.events("cut")[: len(before)] == before
    assert "it has ended" in project.redrive("resume", "cut", expect=2).stderr


def test_a_retry_has_the_same_idempotency_key_and_another_call_has_another(project):
    ledger = killed(project, "pay(13); pay(13)")
    project.redrive("resume", "cut", "--resolve", f"{in_doubt(project)[0][0]}=retry")
    first, retry, other = ledger.read_text().splitlines()
    assert first == retry != other


def test_of_two_that_resume_one_wins(project):
    ledger = killed(project, "die_once(); pay(5)")
    both = [project.start("-m", "redrive", "resume", "cut") for _ in range(2)]
    for process in both:
        process.communicate()
    assert sorted(process.returncode for process in both) == [0, 2]
    assert len(ledger.read_text().splitlines()) == 1


def test_a_copy_takes_the_users_word(project):
    killed(project, "die_once()")
    project.redrive("export", "cut", "-o", "cut.redrive")
    assert "Import it" in project.redrive("resume", "cut.redrive", expect=2).stderr
    project.redrive("import", "cut.redrive", "--id", "copy")
    assert "--take-over" in project.redrive("resume", "copy", expect=2).stderr
    project.redrive("resume", "copy", "--take-over")


@pytest.mark.parametrize(
    ("old", "new"), [("pay(5)", "pay(6)"), ("pay(5); ", ""), ("pay(5); die_once(); pay(7)", "")]
)
def test_code_that_strays_from_the_log_touches_nothing(project, old, new):
    ledger = killed(project, "pay(5); die_once(); pay(7)")
    before = ledger.read_text(), project.events("cut")
    project.edit("agent.py", old, new)
    assert "diverged" in project.redrive("resume", "cut", expect=1).stderr
    assert (ledger.read_text(), project.events("cut")) == before


KEEPS_OPEN = """
import logging, sqlite3
logging.basicConfig(filename="log", filemode="w", level="INFO", format="%(message)s")
out, lines, db = open("out", "w", buffering=1), open("in", "rb", buffering=0), sqlite3.connect("db")
db.execute("create table t (n)")
db.executemany("insert into t values (?)", [(1,), (2,)])
db.commit()
rows = db.execute("select n from t")
for _ in range(2):
    print(lines.read(2), rows.fetchone(), file=out)
    logging.info("a round")
    die_once()
"""


def test_a_file_that_a_function_agents_module_opened_is_written_on(project):
    body = """
out = open("out", "w", buffering=1)
print("heading", file=out)
def agent():
    print("before", file=out), die_once(), print("after", file=out)
redrive.record(agent, id="cut")
"""
    project.write("agent.py", DIES + body)
    project.python("agent.py", expect=-signal.SIGKILL)
    project.redrive("resume", "cut")
    assert (project.folder / "out").read_text() == "heading\nbefore\nafter\n"


def test_files_and_databases_that_were_open_are_opened_again(project):
    project.write("in", "abcd")
    killed(project, KEEPS_OPEN)
    project.redrive("resume", "cut")
    assert (project.folder / "out").read_text() == "b'ab' (1,)\nb'cd' (2,)\n"
    assert (project.folder / "log").read_text() == "a round\n" * 2
    project.redrive("replay", "cut")


BEGINS = """
import sqlite3
db = sqlite3.connect("db")
for statement in "create table t (n); {}".split(";"):
    db.execute(statement)
die_once()
db.commit()
print(db.execute("select n from t").fetchall())
"""


def test_a_file_that_was_attached_is_attached_again(project):
    killed(
        project,
        BEGINS.format("attach 'other' as other; create table other.u (n)") + "db.execute('drop table u')",
    )
    project.redrive("resume", "cut")


def test_a_released_savepoint_is_no_open_transaction(project):
    killed(project, BEGINS.format("savepoint a; insert into t values (1); release savepoint a"))
    assert project.redrive("resume", "cut").stdout == "[(1,)]\n"


@pytest.mark.parametrize(
    ("body", "why"),
    [
        (KEEPS_OPEN.replace("db.commit()", ""), "a transaction on db was open"),
        (BEGINS.format("-- A comment\\ninsert into t values (1)"), "a transaction on db was open"),
        (BEGINS.format("savepoint a; insert into t values (1)"), "a transaction on db was open"),
        (BEGINS.format("savepoint a; savepoint b; release b"), "a transaction on db was open"),
        ("import subprocess\np = subprocess.Popen(['true']); die_once(); p.wait()", "process true was open"),
        (
            BEGINS.format("attach 'other' as other").replace('"db"', '":memory:"'),
            "with a file attached was open",
        ),
        (
            "import sqlite3\ndb = sqlite3.connect('db')\ndb.create_function('f', 0, int)\n"
            "rows = db.execute('select f()'); die_once(); rows.fetchall()",
            "statement returned are gone",
        ),
    ],
    ids=["transaction", "commented", "savepoint", "nested", "process", "attached", "function"],
)
def test_what_cannot_be_opened_again_is_refused(project, body, why):
    project.write("in", "abcd")
    killed(project, body)
    assert why in project.redrive("resume", "cut", expect=2).stderr
    assert json.loads(project.redrive("ls", "--json").stdout)["outcome"] == "incomplete"


STREAMS = """
@redrive.tool(effect="read")
def words():
    yield from "ab"

key = os.environ["SHOP_API_KEY"]
try:
    for word in words():
        die_once()
except ConnectionError:
    pay(key)
"""


def test_a_half_read_stream_breaks_and_a_secret_is_refilled_or_refused(project):
    env = {"SHOP_API_KEY": "canary-0f3a9b1c7d2e"}
    ledger = killed(project, STREAMS, env=env)
    assert "variable SHOP_API_KEY" in project.redrive("resume", "cut", expect=2).stderr
    project.redrive("resume", "cut", env=env)
    assert ledger.read_text().split()[0] == env["SHOP_API_KEY"]
    assert env["SHOP_API_KEY"] not in json.dumps(project.events("cut"))


BUSY = """
import os, random, sys, time
import anyio
import redrive

@redrive.tool
def pay(name):
    time.sleep(random.random() / 200)
    os.write(os.open("ledger", os.O_WRONLY | os.O_APPEND | os.O_CREAT), f"{name}\\n".encode())
    time.sleep(random.random() / 200)
    return name

@redrive.tool(effect="read")
async def look(name):
    await anyio.sleep(random.random() / 100)

async def work(name):
    for number in range(6):
        with anyio.fail_after(20):
            await look(name)
        await anyio.sleep(random.random() / 100)
        print(await anyio.to_thread.run_sync(pay, f"{name}{number}"), flush=True)

async def main():
    async with anyio.create_task_group() as group:
        for name in "abc":
            group.start_soon(work, name)
    time.sleep(0.05)

anyio.run(main, backend=sys.argv[1])
"""


@pytest.mark.parametrize("seed", range(KILLS))
def test_a_run_killed_at_a_random_point_makes_each_write_once(project, seed):
    rng, ledger = random.Random(seed), project.write("ledger", "")
    project.write("agent.py", BUSY)
    with project.start(
        "-m", "redrive", "record", "--id", "cut", "agent.py", ["trio", "asyncio"][seed % 2]
    ) as process:
        for _ in range(rng.randint(1, 14)):
            process.stdout.readline()
        time.sleep(rng.random() / 100)
        process.kill()
    events = project.events("cut")
    if events[-1]["kind"] == "end":
        pytest.skip("The machine was so busy that the run ended before it was killed.")
    answered = {each["call"] for each in events if each["kind"] == "result"}
    writes = {each["seq"]: each["args"]["name"] for each in events if each.get("effect") == "write"}
    doubts, resolve = {seq: name for seq, name in writes.items() if seq not in answered}, []
    assert set(ledger.read_text().split()) <= set(writes.values())
    if doubts:
        assert sorted(int(seq) for seq, _ in in_doubt(project)) == sorted(doubts)
    for seq, name in doubts.items():
        has_happened = name in ledger.read_text().split()
        resolve += [
            "--resolve",
            f"{seq}={project.write(name, json.dumps(name)) if has_happened else 'retry'}",
        ]
    done = project.redrive("resume", "cut", *resolve)
    made = collections.Counter(ledger.read_text().split())
    assert made == collections.Counter(done.stdout.split()) and set(made.values()) == {1} and len(made) == 18
    assert project.redrive("replay", "cut").stdout == done.stdout
    print(f"{len(doubts)} in doubt")
