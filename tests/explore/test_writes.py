"""A schedule that writes something else is a finding, and one that only writes in another order is not."""

import asyncio
import datetime
import json
import logging
import os
import pathlib

import httpx
import pytest

import redrive
from redrive.engine.explore.sameness import says_the_same
from redrive.engine.sources.reorder.recorded_calls import GeneratedValues


@redrive.tool(effect="read")
async def after(seconds, value):
    await asyncio.sleep(seconds)
    return value


@redrive.tool
async def send(text, note=""):
    await asyncio.sleep(0)


@redrive.tool
async def put(key, value):
    await asyncio.sleep(0)


@redrive.tool(effect="read")
async def get(key):
    return len(key)


async def in_turn(*steps):
    """When recorded, each step follows the one before. Nothing else makes it so."""

    async def take(number, step):
        await after(0.06 * number, number)
        if asyncio.iscoroutine(result := step()):
            await result

    await asyncio.gather(*(take(*each) for each in enumerate(steps)))


async def arrivals():
    names = []
    await in_turn(lambda: names.append("tea"), lambda: names.append("mug"))
    return names


@pytest.fixture
def explore(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def explore(agent, *args, **options):
        run = redrive.record(agent, *args, store=tmp_path / "store", backend="asyncio")
        assert run.outcome == "ok", run.error
        report = redrive.explore(
            run, store=tmp_path / "store", **{"seed": 0, "runs": 12, "jobs": 1, **options}
        )
        assert [each.unconfirmed for each in report.failures if each.unconfirmed] == []
        return report

    return explore


async def sends(how):
    first, second = await arrivals()
    match how:
        case "the first":
            await send("order", first)
        case "only tea" if first == "tea":
            await send(first)
        case "only mug" if first == "mug":
            await send(first)
        case "each":
            await send(first), await send(second)
        case "in pairs":
            await send("order", first)
            await send("order", "tea" if first == "mug" else "cup")
        case "a list":
            await send(f"Ordered at {datetime.datetime.now()}: {first}, {second}")


@pytest.mark.parametrize(
    ("how", "kind", "said"),
    [
        ("the first", "different write", 'note: recorded "tea", now "mug"'),
        ("only tea", "missing write", "send(...) was not made"),
        ("only mug", "new write", "which the recording never made"),
    ],
)
def test_another_write_is_a_sure_finding(explore, how, kind, said):
    [finding] = explore(sends, how).failures
    assert (finding.kind, finding.assumed) == (kind, []) and said in finding.error


def test_the_order_of_writes_or_of_a_texts_parts_is_no_finding(explore):
    assert explore(sends, "each").failures == []
    report = explore(sends, "a list")
    assert (report.verdict, report.unanswered) == ("not_found", 0)
    assert "differs only in the order of its parts" in str(report)


@pytest.mark.parametrize("ignored", ["note", "send.note", "send"])
def test_the_user_may_let_a_write_differ(explore, ignored):
    report = explore(sends, "in pairs", ignore=[ignored])
    assert (report.failures, report.unanswered) == ([], 0)


async def reports():
    await send("order", (first := (await arrivals())[0]))
    return first


def test_the_users_judges_see_a_schedule_with_a_different_write(explore):
    [finding] = explore(reports, same_outcome=True).failures
    assert finding.kind == "outcome"
    [finding] = explore(
        reports, check=lambda run: "mug" not in str([e.args for e in run.calls("send")])
    ).failures
    assert (finding.kind, finding.assumed) == ("check", [])


@pytest.mark.parametrize(
    ("was", "now", "is_same"),
    [
        ("Notes: - tea is out\n- a mug broke", "Notes: - a mug broke\n- tea is out", True),
        ("1. tea\n2. mug", "1. mug\n2. tea", True),
        ('{"all": [{"n": 1}, {"n": 2}]}', '{"all": [{"n": 2}, {"n": 1}]}', True),
        ("tea: 3\nmug: 12", "tea: 12\nmug: 3", False),
        ([["tea", 3], ["mug", 12]], [["tea", 12], ["mug", 3]], False),
        ({"from": "a", "to": "b"}, {"from": "b", "to": "a"}, False),
        ({"cents": 5}, {"cents": -5}, False),
    ],
)
def test_parts_may_change_places_but_not_owners(was, now, is_same):
    assert says_the_same(was, now, GeneratedValues(), GeneratedValues(), set()) == is_same


async def over_http(url, how):
    async with httpx.AsyncClient(base_url=url, verify=False) as client:
        is_there = asyncio.Event()

        async def publish(text="plan"):
            await client.put("/echo", content=text)
            is_there.set()

        async def review():
            if how == "waits":
                await is_there.wait()
            while (response := await client.get("/echo")).is_error and how == "polls":
                pass
            response.raise_for_status()

        async def publish_if_first():
            if not is_there.is_set():
                await publish()

        match how:
            case "repeats":
                await in_turn(publish, lambda: after(0, "pause"), publish_if_first)
            case "overwrites":
                await in_turn(lambda: publish("draft"), lambda: publish("final"))
            case _:
                await in_turn(publish, lambda: after(0, "pause"), review)


def test_a_get_that_overtakes_its_put_finds_nothing(explore, server):
    [finding] = explore(over_http, server.url, "hopes").failures
    assert "404" in finding.error and "finds nothing before the PUT" in finding.assumed[0]


@pytest.mark.parametrize("how", ["waits", "polls", "repeats"])
def test_waiting_for_a_put_or_repeating_it_is_clean(explore, server, how):
    report = explore(over_http, server.url, how)
    assert (report.failures, report.unanswered) == ([], 0)


def test_of_two_puts_the_last_counts(explore, server):
    [finding] = explore(over_http, server.url, "overwrites").failures
    assert "The last write to" in finding.error and "draft" in finding.error


async def looks_up(key):
    await in_turn(lambda: put("tea", 3), lambda: get(key))


def test_a_read_across_a_write_to_the_same_key_is_assumed(explore):
    assert explore(looks_up, "mug", runs=300).verdict == "exhausted"
    report = explore(looks_up, "tea")
    assert report.verdict == "not_found" and "on the other side of put(...)" in str(report)


async def with_files(how):
    notes = pathlib.Path("notes.txt")

    def append(line):
        with notes.open("a") as file:
            file.write(f"{line}\n")

    async def add_one(pause):
        count = json.loads(notes.read_text())
        await after(pause, "think")
        notes.write_text(json.dumps(count + 1))

    def log():
        logger.warning(
            "step %d of %s", len(steps := logger.__dict__.setdefault("steps", [])), steps.append(0)
        )

    match how:
        case "reads early":
            await in_turn(lambda: notes.write_text("plan"), notes.read_text)
        case "checks first":
            await in_turn(lambda: notes.write_text("plan"), lambda: notes.exists() and notes.read_text())
        case "lists early":
            os.mkdir("out")
            await in_turn(lambda: pathlib.Path("out/a").touch(), lambda: os.listdir("out")[0])
        case "shares a folder":
            await in_turn(*[lambda: os.makedirs("out", exist_ok=True)] * 2)
        case "appends":
            await in_turn(lambda: append("tea"), lambda: append("mug"))
        case "logs":
            (logger := logging.Logger("steps")).addHandler(handler := logging.FileHandler("steps.log"))
            await in_turn(log, lambda: logger.warning("%d done", len(getattr(logger, "steps", ()))))
            handler.close()
        case "counts":
            notes.write_text("0")
            await in_turn(lambda: add_one(0), lambda: add_one(0.001))


@pytest.mark.parametrize(
    ("how", "said", "assumed"),
    [
        ("reads early", "FileNotFoundError", "notes.txt did not exist before the run"),
        ("lists early", "IndexError", None),
        ("counts", 'The file notes.txt ends up different: recorded "2", now "1"', None),
    ],
)
def test_files_are_answered_from_a_model(explore, how, said, assumed):
    [finding] = explore(with_files, how).failures
    assert said in finding.error
    assert [each.partition(" (")[0] for each in finding.assumed] == ([assumed] if assumed else [])


@pytest.mark.parametrize("how", ["checks first", "shares a folder", "appends", "logs"])
def test_files_that_any_order_leaves_alike_are_clean(explore, how):
    report = explore(with_files, how)
    assert (report.failures, report.unanswered) == ([], 0)
