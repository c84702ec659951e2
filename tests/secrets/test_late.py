"""A secret that is recognised late leaves the store before the agent goes on, and the run still replays."""

import asyncio
import base64
import errno
import gzip
import json
import os
import random
import shlex
import signal
import subprocess
import threading
import time

import pytest

import redrive as library
from redrive.engine.run.calls import current_run
from redrive.engine.secrets.logged import late_secrets
from redrive.engine.secrets.logged.text_filter import TextFilter
from redrive.scheduler.task import acting_as
from redrive.store.disk import datafile
from redrive.store.runs import Store
from redrive.store.writing import sink
from redrive.store.writing.writer import LogWriter
from support.exports import redrive, verify
from support.leaks import leaks

HIDDEN = "__secret_api_key__"
# What the world holds. No source file has it, and nothing about it says that it is a secret.
world = {}


@pytest.fixture(autouse=True)
def token(tmp_path):
    world.clear()
    world.update(token=os.urandom(16).hex(), store=tmp_path / "store", looks=[])
    return world["token"]


@library.tool
def log_in():
    return world["token"]


@library.tool(effect="read")
def fetch(headers):
    """Its body runs just after the door that reveals the secret."""
    with acting_as(None):
        world["looks"].append(leaks(world["store"], world["token"]))
    return "found"


@library.tool
def commit(*_):
    pass


def use(token):
    commit()
    fetch({"api_key": token})
    return token


def recorded(agent, *args, **options):
    """The secret was on disk, was gone when the agent went on, and stayed away."""
    run = library.record(agent, *args, store=world["store"], **options)
    _ = run.result
    assert world["looks"] == [[]] and leaks(world["store"], world["token"]) == []
    return run


def replayed(run, agent):
    return library.replay(run.id, store=world["store"], agent=agent, in_process=True).result


def marks(run):
    return [event.events for event in run.events() if event.kind == "mark" and event.type == "amended"]


def signs_in():
    return use(log_in())


def test_it_is_gone_at_once_and_the_log_says_so(monkeypatch, tmp_path):
    redrive("keygen", key := tmp_path / "key")
    monkeypatch.setenv("REDRIVE_SIGNING_KEY", str(key))
    run = recorded(signs_in)
    assert marks(run) == [[2]] and replayed(run, signs_in) == HIDDEN
    proof = verify(run.id, "--store", world["store"], "--key", f"{key}.pub")
    assert (proof["verdict"], proof["amended"]) == ("signed", [{"seq": 5, "events": [2], "original": None}])
    assert (
        "\nAmended: a secret was taken out of event 2"
        in redrive("verify", run.id, "--store", world["store"]).text
    )
    assert (
        "AMENDED: a secret was taken out of event 2"
        in redrive("show", run.id, "--store", world["store"]).text
    )
    assert sorted(os.listdir(world["store"] / "runs" / run.id)) == ["data.mdb", "lock", "signature", "state"]
    assert os.listdir(world["store"] / "staging") == []


@library.tool
def in_chunks(size):
    text = f"Here: {world['token']}."
    yield from (text[at : at + size] for at in range(0, len(text), size))


@library.tool
def in_dicts():
    yield from ({"type": "delta", "text": text} for text in in_chunks.__wrapped__(5))


@library.tool
def in_events():
    lines = (
        f"data: {json.dumps({'id': 'chat-0001', 'text': text})}\n\n" for text in in_chunks.__wrapped__(5)
    )
    body = "".join(lines).encode()
    yield from (body[at : at + 37] for at in range(0, len(body), 37))


@library.tool
def wrapped(how):
    return WRAPPINGS[how][0](f"Here: {world['token']}.".encode())


@library.tool
def in_packed_chunks():
    data = gzip.compress(f"Here: {world['token']}.".encode())
    yield from (data[at : at + 20] for at in range(0, len(data), 20))


WRAPPINGS = {
    "base64": (base64.b64encode, base64.b64decode),
    "lines": (
        lambda data: base64.encodebytes(b" " * 40 + data),
        lambda data: base64.decodebytes(data).strip(),
    ),
    "gzip": (gzip.compress, gzip.decompress),
    "both": (
        lambda data: base64.b64encode(gzip.compress(data)),
        lambda data: gzip.decompress(base64.b64decode(data)),
    ),
}


def from_a_pipe():
    with subprocess.Popen(["cat", "note"], stdout=subprocess.PIPE, bufsize=0) as process:
        return b"".join(iter(lambda: process.stdout.read(1), b"")).decode()


def from_a_file(size):
    with open("note", "rb", buffering=0) as file:
        return b"".join(iter(lambda: file.read(size), b"")).decode()


def echoed(size):
    pieces = list(in_chunks(size))
    for piece in pieces:
        print(piece, end="", flush=True)
        commit()
    return "".join(pieces)


WAYS = {
    "printed in pieces": lambda: echoed(9),
    "printed a letter at a time": lambda: echoed(1),
    "two chunks": lambda: "".join(in_chunks(20)),
    "a chunk a letter": lambda: "".join(in_chunks(1)),
    "deltas": lambda: "".join(each["text"] for each in in_dicts()),
    "events": lambda: "".join(
        json.loads(each[5:])["text"] for each in b"".join(in_events()).splitlines() if each
    ),
    "pipe": from_a_pipe,
    "file": lambda: from_a_file(16),
    "a read a letter": lambda: from_a_file(1),
    "packed chunks": lambda: gzip.decompress(b"".join(in_packed_chunks())).decode(),
    **{how: lambda how=how: WRAPPINGS[how][1](wrapped(how)).decode() for how in WRAPPINGS},
}


def meets_others(number):
    """After these the run has a filter."""
    for each in range(number):
        commit({"Authorization": f"Bearer other{each}x9Qv{each}w7Lk2Zp4"})


def gets_it(way, others):
    meets_others(others)
    text = WAYS[way]()
    meets_others(others * 8)
    return use(text.removeprefix("Here: ").removesuffix("."))


@pytest.mark.parametrize("others", [0, 5])
@pytest.mark.parametrize("way", WAYS)
def test_it_is_found_however_it_came(way, others, token, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "note").write_text(f"Here: {token}.")
    run = recorded(gets_it, way, others)
    assert leaks(world["store"], token[:12], token[-12:]) == []
    assert replayed(run, gets_it) == HIDDEN


def names_things_after_it(given):
    token = log_in()
    library.value(f"flag {token}", lambda: True)
    library.tag(token, token)
    (thread := threading.Thread(target=library.step(commit, name=f"step {token}"), name=token)).start()
    thread.join()
    commit()
    with acting_as(None):
        redrive("ls", "--store", world["store"])
        assert leaks(world["store"] / "index", world["token"]) or world["looks"]  # Or it is the replay.
    use(token)
    return library.value(f"flag {token}", lambda: given == token)


def test_it_leaves_every_field_and_the_index(token):
    run = recorded(names_things_after_it, token, tags={"who": token})
    assert run.tags == {"who": HIDDEN, HIDDEN: HIDDEN}
    assert replayed(run, names_things_after_it) is True


def test_it_leaves_a_served_run():
    async def serves():
        return signs_in()

    run = asyncio.run(library.arecord(serves, store=world["store"]))
    assert world["looks"] == [[]] and marks(run) and leaks(world["store"], world["token"]) == []
    assert replayed(run, serves) == HIDDEN


def test_a_tools_body_may_reveal_it():
    run = recorded(lambda: library.tool(lambda token: use(token) and None, name="outer")(log_in()))
    assert [call.name for call in run.calls()] == ["log_in", "outer", "commit", "fetch"]


def test_an_answer_that_was_waiting_does_not_bring_it_back():
    @library.tool(effect="read")
    async def early():
        await asyncio.sleep(0)
        return world["token"]

    async def agent():
        task = asyncio.ensure_future(early())
        run, real = current_run(), current_run().source.next_admission

        def learning_first(busy):
            if admission := real(busy):
                run.secrets.hide(world["token"], "token")
            return admission

        run.source.next_admission = learning_first
        await task

    run = library.record(agent, store=world["store"])
    assert run.calls("early")[0].result.startswith("__secret_token_") and not marks(run)


def test_it_leaves_a_log_that_has_stopped_and_the_reason_why(monkeypatch, tmp_path):
    def agent():
        token, journal = log_in(), current_run().journal
        with acting_as(None):
            journal.fail(f"no room for {token}")
        use(token)

    redrive("keygen", key := tmp_path / "key")
    monkeypatch.setenv("REDRIVE_SIGNING_KEY", str(key))
    proof = verify(recorded(agent).id, "--store", world["store"])
    assert f"no room for {HIDDEN}" in proof["text"] and proof["signer"] and proof["amended"]


def test_a_reader_reads_on_in_the_log_that_it_opened():
    def agent():
        token = log_in()
        with acting_as(None):
            world["log"] = Store(world["store"]).open("last")
        use(token)

    recorded(agent)
    with world["log"] as log:
        assert [event.kind for event in log.events()] == ["start", "call", "result"]


def no_room(*_, **__):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_with_no_room_for_a_second_copy_the_only_one_is_overwritten(monkeypatch):
    monkeypatch.setattr(sink, "sweep", no_room)
    run = recorded(signs_in)
    assert run.outcome == "ok" and replayed(run, signs_in) == HIDDEN


def test_with_less_room_than_that_events_are_lost_and_that_is_said(monkeypatch, caplog):
    def agent():
        token, write = log_in(), datafile.DataFile.write
        commit()
        monkeypatch.setattr(
            datafile.DataFile, "write", lambda *args: no_room() if args[2].events > 2 else write(*args)
        )
        fetch({"api_key": token})

    run = recorded(agent)
    assert (run.outcome, len(run.events())) == ("gap", 2)
    assert "events were dropped to take a credential out of them: No space" in caplog.text


def test_secrets_that_were_never_logged_do_not_each_cost_a_reading(monkeypatch):
    chance, readings, events = random.Random(1), [], LogWriter.events

    @library.tool(effect="read")
    def page(headers):
        # Few enough to leave the filter nearly empty. A full one errs, as often as the hash seed has it.
        return " ".join(chance.randbytes(12).hex() for _ in range(5))

    def agent():
        for _ in range(20):
            page({})
        for number in range(200):
            secret = f"Bearer {chance.randbytes(8).hex()}" if number % 2 else chance.randbytes(5).hex() + "x"
            page({"Authorization" if number % 2 else "password": secret})

    monkeypatch.setattr(late_secrets, "_MOST", 10_000)
    monkeypatch.setattr(LogWriter, "events", lambda *args: readings.append(1) or events(*args))
    assert not marks(library.record(agent, store=world["store"]))
    assert 0 < len(readings) < 10


def test_the_filter_misses_nothing():
    chance, made, texts = random.Random(2), TextFilter(), []
    for _ in range(60):
        alphabet = chance.choice([b"abcdef012345", b"abcXYZ019 ,\\n%2F-_", bytes(range(256))])
        texts.append(bytes(chance.choices(alphabet, k=chance.randrange(12, 3000))))
        made.add(texts[-1])
        for text in chance.choices(texts, k=20):
            start = chance.randrange(len(text) - 11)
            assert made.may_hold(text[start : start + chance.randrange(12, 200)])
    made.add(rb"one\nhunter22, %20s3cr3t!x")
    assert made.may_hold(b"hunter22") and made.may_hold(b"s3cr3t!x") and not made.may_hold(b"hunter23")


AGENT = """
    import os, sys, redrive

    @redrive.tool
    def log_in(number):
        open("issued", "a").write((token := os.urandom(16).hex()) + "\\n")
        return token

    @redrive.tool(effect="read")
    def fetch(headers):
        open("used", "a").write(headers["Authorization"].split()[1] + "\\n")
        print(flush=True)

    @redrive.tool(effect="read")
    def pause():
        if os.path.exists("die"):
            os.kill(os.getpid(), 9)

    for number in range(int(sys.argv[1])):
        token = log_in(number)
        pause()
        fetch({"Authorization": "Bearer " + token})
"""


@pytest.fixture
def agent(project):
    project.hurried().write("agent.py", AGENT)
    return lambda name: (project.folder / name).read_text().split()


@pytest.mark.parametrize("seed", range(4))
def test_no_kill_strands_one_that_the_agent_has_used(project, agent, seed):
    chance = random.Random(seed)
    with project.start("-P", "-m", "redrive", "record", "agent.py", 1000) as process:
        for _ in range(chance.randrange(1, 6)):
            process.stdout.readline()
        time.sleep(chance.random() / 50)
        process.send_signal([signal.SIGTERM, signal.SIGKILL][seed % 2])
    assert agent("used") and leaks(project.store, *agent("used")) == []
    assert len(verify("last", "--store", project.store)["amended"]) >= len(agent("used"))


KILLER = """
    import os, sys, redrive, runpy

    def trace(frame, event, _):
        global lines
        if frame.f_code.co_qualname in ("Sink._replace", "DataFile.extend"):
            if event == "line" and (lines := lines - 1) < 0:
                os.kill(os.getpid(), 9)
            return trace

    lines, sys.argv = int(sys.argv[1]), ["agent.py", "1"]
    def agent():
        sys.settrace(trace)
        runpy.run_path("agent.py")
    redrive.record(agent)
"""


@pytest.mark.parametrize(("lines", "is_replaced"), [(0, False), (12, False), (20, False), (28, True)])
def test_a_kill_in_the_middle_leaves_it_only_in_a_run_that_says_where(project, agent, lines, is_replaced):
    project.python(project.write("killer.py", KILLER), lines, expect=-9)
    [token], store = agent("issued"), ["--store", project.store]
    assert leaks(project.store / "staging", token) == [] and not (project.folder / "used").exists()
    assert bool(leaks(project.store, token)) != is_replaced
    assert ("To finish: redrive scrub" in verify("last", *store)["text"]) != is_replaced
    redrive("export", "last", *store, "-o", bundle := project.folder / "run.redrive")
    redrive("scrub", "last", *store)
    assert leaks(bundle, token) == leaks(project.store, token) == []
    assert len(verify("last", *store)["amended"]) == 1


def test_it_leaves_a_resumed_run(project, agent):
    die = project.write("die", "")
    project.redrive("record", "agent.py", 1, expect=-9)
    assert leaks(project.store, *agent("issued"))
    die.unlink()
    project.redrive("resume", "last")
    assert agent("used") == agent("issued") and leaks(project.store, *agent("used")) == []
    project.redrive("replay", "last", "--strict")


def test_a_rerun_says_how_to_take_it_out_of_its_parent(project, agent):
    project.edit("agent.py", "fetch({", "False and fetch({")
    project.redrive("record", "--id", "parent", "agent.py", 1)
    project.edit("agent.py", "False and ", "")
    told = project.redrive("rerun", "parent", "--id", "child", "--live", "fetch").stderr
    assert leaks(project.store / "runs" / "child", *agent("issued")) == []
    assert "run parent holds a credential in clear" in told and agent("issued")[0] not in told
    fix = shlex.split(told.partition("To take it out: ")[2].splitlines()[0])[1:]
    redrive(*fix)
    assert leaks(project.store, *agent("issued")) == []
    assert "scrubbed already" in redrive(*fix, expect=2).text


def test_a_known_secret_in_the_name_of_a_read_is_hidden_on_both_sides(project, token):
    project.hurried().write(
        "agent.py",
        f"""
        import os, redrive
        API_KEY = "{token[::-1]}"
        print(os.path.exists(os.environ["SHOP_KEY"]), redrive.value(f"flag {{API_KEY}}", lambda: 1))
        """,
    )
    project.redrive("record", "agent.py", env={"SHOP_KEY": token})
    assert leaks(project.store, token, token[::-1]) == []
    assert "replayed faithfully" in project.redrive("replay", "last", "--strict").stderr
