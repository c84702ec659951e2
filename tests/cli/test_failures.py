"""A recording that is killed, and a log that fails."""

import json
import random
import resource
import signal
import time

import pytest

import redrive

PAYER = """\
import os, random, sys, trio, redrive

@redrive.tool
async def pay(worker, number):
    await trio.sleep(random.random() / 500)
    with open("ledger", "a") as ledger:
        ledger.write(f"{worker} {number}\\n")
    await trio.sleep(random.random() / 500)
    return os.urandom(2000).hex()

@redrive.tool(effect="read")
def look(number):
    open("looked", "a").write(".")
    return number

async def work(worker):
    for number in range(int(sys.argv[1])):
        with trio.move_on_after(0.001):
            await trio.sleep(random.random() / 500)
        print(worker, await trio.to_thread.run_sync(look, number), len(await pay(worker, number)), flush=True)

async def main():
    async with trio.open_nursery() as nursery:
        for worker in "abc":
            nursery.start_soon(work, worker)

trio.run(main)
"""


def world(project):
    return [(project.folder / name).read_text() for name in ("ledger", "looked")]


@pytest.mark.parametrize("seed", range(5))
def test_kill_9(project, seed):
    project.write("agent.py", PAYER)
    chance = random.Random(seed)
    with project.start("-m", "redrive", "record", "agent.py", 10**6) as process:
        printed = "".join(process.stdout.readline() for _ in range(chance.randint(1, 60)))
        time.sleep(chance.random() / 100)
        process.kill()
        printed += process.stdout.read()
    before = world(project)
    run = redrive.load("last", store=project.store)
    assert run.outcome == "incomplete"
    logged = {f"{call.args['worker']} {call.args['number']}" for call in run.calls("pay")}
    assert set(before[0].splitlines()) <= logged

    replayed = project.redrive("replay", "last")
    assert "is incomplete, and was replayed as far as it goes" in replayed.stderr
    assert printed.startswith(replayed.stdout) or replayed.stdout.startswith(printed)
    # Each worker's last result may be committed, and yet lie behind a step that is not.
    assert len(replayed.stdout.splitlines()) >= len(printed.splitlines()) - 3
    assert world(project) == before


def test_a_write_in_doubt_shows_everywhere(project):
    project.write(
        "agent.py",
        """\
        import os, redrive
        @redrive.tool
        def pay(cents):
            os.kill(os.getpid(), 9)
        pay(5)
        """,
    )
    project.redrive("record", "agent.py", expect=-signal.SIGKILL)
    assert "incomplete, 1 in doubt" in project.redrive("ls", "--in-doubt").stdout
    assert "[WRITE] [IN DOUBT] pay(cents=5)" in project.redrive("show", "last").stdout
    assert "In doubt: the write pay at event 1" in project.redrive("replay", "last").stderr
    run = redrive.load("last", store=project.store)
    assert [(call.status, call.args) for call in run.calls()] == [("in_doubt", {"cents": 5})]
    with pytest.raises(redrive.RedriveError, match="no result: it is incomplete"):
        _ = run.result


TOO_LARGE = """\
import sys, redrive
print(redrive.tool(lambda: 1, name="first")())
print(len(redrive.tool(lambda: [bytes(1 << 20)] * 600, name="dump")()))
print("went on", file=sys.stderr)
print(redrive.tool(lambda: "looked", effect="read")())
print(redrive.tool(lambda: "paid", name="pay")())
"""


def test_a_result_beyond_the_logs_limit_costs_only_itself(project):
    project.write("agent.py", TOO_LARGE)
    done = project.redrive("record", "--on-log-error=refuse_writes", "agent.py")
    assert done.stdout == "1\n600\nlooked\npaid\n"
    warning, went_on, *_ = done.stderr.splitlines()
    assert "not fully replayable" in warning and "what dump(...) returned" in warning
    assert went_on == "went on"
    assert json.loads(project.redrive("ls", "--json").stdout)["calls"] == 4
    assert "using the list that could not be logged" in project.redrive("replay", "last", expect=1).stderr


def disk_of(size):
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))}


def test_a_full_disk_makes_a_gap(project):
    project.write("agent.py", PAYER)
    done = project.redrive("record", "agent.py", 50, **disk_of(200_000))
    assert len(done.stdout.splitlines()) == 150
    assert done.stderr.count("has a gap") == 1
    before = world(project)
    replayed = project.redrive("replay", "last", expect=1)
    assert replayed.stdout and done.stdout.startswith(replayed.stdout)
    assert "has a gap" in replayed.stderr
    assert world(project) == before


def test_on_a_full_disk_refuse_writes_leaves_no_write_unlogged(project):
    project.write("agent.py", PAYER)
    options = ("--on-log-error", "refuse_writes", "agent.py", 50)
    assert "was not run" in project.redrive("record", *options, expect=1, **disk_of(200_000)).stderr
    calls = redrive.load("last", store=project.store).calls("pay")
    logged = {f"{call.args['worker']} {call.args['number']}" for call in calls}
    assert set(world(project)[0].splitlines()) <= logged


@pytest.mark.parametrize("size", [None, 0, 10_000])
def test_a_store_that_cannot_be_written_does_not_stop_the_agent(project, size):
    project.write("agent.py", "import redrive; print(redrive.tool(lambda: 'paid')())")
    # A file in the way stops even root, as permissions would not.
    if size is None:
        project.store.touch()
    limits = {} if size is None else disk_of(size)
    done = project.redrive("record", "agent.py", **limits)
    assert done.stdout == "paid\n"
    warning, closing = done.stderr.splitlines()
    assert "this run is not logged" in warning
    assert "nothing was recorded" in closing
    refused = project.redrive("record", "--on-log-error", "refuse_writes", "agent.py", expect=1, **limits)
    assert refused.stdout == ""
