"""`start` and `arecord`, on each kind of host."""

import contextvars
import dataclasses
import functools
import os
import threading

import anyio
import pytest
from opentelemetry.sdk.trace import TracerProvider

import redrive

TENANT = contextvars.ContextVar("tenant")


@dataclasses.dataclass
class Deps:
    paid: list


@redrive.tool
async def pay(deps, cents):
    await anyio.sleep(0)
    deps.paid.append(cents)
    return os.urandom(4).hex()


async def clerk(cents, *, deps):
    yield f"{TENANT.get()} asks. "
    if await redrive.receive("approval"):
        yield {"receipt": await pay(deps, cents)}


async def where():
    await anyio.sleep(0.001)
    return threading.get_ident()


async def fails():
    yield 1
    raise LookupError("no such order")


def test_streaming_approval_handles_and_context(host, is_recorded):
    deps = Deps([])

    async def main():
        TENANT.set("acme")
        async with redrive.start(clerk, 5, handles={"deps": deps}, tags={"customer": 17}) as run:
            assert bool(run.id) == run.is_recorded == is_recorded
            assert await anext(run.output()) == "acme asks. "
            with pytest.raises(redrive.RedriveError, match="it is running"):
                _ = run.result
            await run.send("approval", True)
            [receipt] = [item async for item in run.output()]
        with pytest.raises(redrive.RedriveError, match="has ended"):
            run.send("approval", True)
        return run, receipt

    run, receipt = contextvars.Context().run(host, main)
    if is_recorded:
        assert (run.outcome, run.tags, run.notes) == ("ok", {"customer": "17"}, [])
        assert redrive.replay(run.id).yielded == ["acme asks. ", receipt]
        assert "by its type alone" in repr(run.calls("pay")[0].args["deps"])
    assert deps.paid == [5]


def test_an_async_agent_runs_on_its_callers_thread(host):
    for agent in (where, lambda: where()):
        assert host(functools.partial(redrive.arecord, agent)).result == threading.get_ident()


def test_an_error_comes_after_what_was_yielded(host, is_recorded):
    async def main():
        seen = []
        with pytest.raises(LookupError, match="no such order"):
            async with redrive.start(fails) as run:
                async for item in run.output():
                    seen.append(item)
        assert seen == [1]
        return run

    run = host(main)
    assert not is_recorded or redrive.replay(run).outcome == "failed"


def threaded_clerk():
    yield "asking"
    yield redrive.tool(lambda: os.urandom(4).hex(), name="pay")() if redrive.receive("approval") else None
    return "done"


@pytest.mark.parametrize("agent", [threaded_clerk, functools.partial(clerk, 5, deps=Deps([]))])
def test_in_a_threaded_server(agent, is_recorded):
    def request():
        TENANT.set("acme")
        with redrive.start(agent) as run:
            run.send("approval", True)
            return run, list(run.output())

    run, sent = contextvars.Context().run(request)
    assert len(sent) == 2
    assert not is_recorded or run.yielded == sent
    if is_recorded and agent is threaded_clerk:
        assert redrive.replay(run).result == run.result == "done"


def test_a_blocking_agent_leaves_the_loop_free(host):
    async def main():
        async with redrive.start(threaded_clerk) as run:
            async for item in run.output():
                if item == "asking":
                    await run.send("approval", False)
        return run

    assert redrive.replay(host(main)).yielded == ["asking", None]


async def nosy(*, deps, pin):
    return len(deps.paid), pin


def test_a_handle_is_inert_on_replay_unless_it_is_given():
    handles = {"deps": Deps([1]), "pin": "a-long-and-private-value"}
    run = anyio.run(functools.partial(redrive.arecord, nosy, handles=handles))
    assert run.result == (1, handles["pin"])
    assert redrive.load(run.id).result == (1, "__secret_pin__")
    with pytest.raises(
        redrive.Diverged, match=r"(?s)in nosy.*using the handle deps outside a tool.*handles="
    ):
        redrive.replay(run)
    assert redrive.replay(run, handles={"deps": Deps([7])}).result[0] == 1
    with pytest.raises(redrive.RedriveError, match="had no handle 'dep'"):
        redrive.replay(run, handles={"dep": Deps([])})


def test_other_yields_are_told():
    async def agent(word="yes"):
        yield word

    run = anyio.run(redrive.arecord, agent)
    with pytest.raises(redrive.Diverged, match=r"(?s)yielded other output.*yes.*no"):
        redrive.replay(run, agent=functools.partial(agent, word="no"), strict=True)


def test_runs_beyond_max_runs_go_unrecorded_and_are_counted(host):
    async def waits():
        return await redrive.receive("go")

    async def main():
        async with redrive.start(waits, max_runs=1) as first, redrive.start(waits, max_runs=1) as second:
            assert redrive.stats()["active"] == 1
            await first.send("go", 1)
            await second.send("go", 2)
        return [(run.is_recorded, run.result) for run in (first, second)]

    before = redrive.stats()
    assert host(main) == [(True, 1), (False, 2)]
    assert {name: n - before[name] for name, n in redrive.stats().items()} == {
        "active": 0,
        "recorded": 1,
        "gaps": 0,
        "unrecorded": 1,
        "checked": 0,
        "diverged": 0,
    }


def test_on_finish_gets_a_closed_run_and_cannot_fail_it(host, caplog):
    seen = []

    async def note(run):
        seen.append(redrive.load(run.id).outcome)

    async def main():
        for callback in (note, lambda run: seen.append(redrive.load(run.id).outcome), lambda run: 1 / 0):
            assert (await redrive.arecord(where, on_finish=callback)).result

    host(main)
    redrive.record(int, on_finish=note)
    assert seen == ["ok"] * 3
    assert "on_finish failed" in caplog.text and "ZeroDivisionError" in caplog.text


def test_a_run_keeps_the_trace_that_it_began_in():
    with TracerProvider().get_tracer("shop").start_as_current_span("request") as span:
        run = anyio.run(redrive.arecord, where)
    assert int(run.events()[0].trace["trace_id"], 16) == span.get_span_context().trace_id


def test_an_agent_with_no_name_is_warned_of_once(caplog):
    async def closure():
        pass

    for agent in (closure, closure, where):
        anyio.run(redrive.arecord, agent)
    assert caplog.text.count("cannot be imported by name") == caplog.text.count("<locals>.closure") == 1


def test_an_idle_trio_loop_is_made_a_host_once(caplog):
    async def main():
        for _ in range(3):
            await redrive.arecord(where)
            await anyio.sleep(0.005)

    anyio.run(main, backend="trio")
    assert caplog.text == ""


def test_the_host_and_what_a_run_leaves_behind_are_the_worlds():
    import asyncio

    async def leaves_a_task():
        async def later():
            await asyncio.sleep(0.01)
            return await pay(Deps([]), 1)

        left.append(asyncio.create_task(later()))
        await asyncio.sleep(0.001)

    async def main():
        async with redrive.start(leaves_a_task) as run:
            await pay(Deps([]), 2)
        assert await left[0]
        return run

    left = []
    assert redrive.replay(asyncio.run(main())).calls() == []


def test_inside_a_recorded_agent_it_is_part_of_that_run(host):
    async def outer():
        TENANT.set("acme")
        async with redrive.start(clerk, 5, handles={"deps": Deps([])}) as run:
            await run.send("approval", True)
            return [item async for item in run.output()]

    run = host(functools.partial(redrive.arecord, outer))
    assert len(run.calls("pay")) == 1
    assert redrive.replay(run).result == run.result


@pytest.mark.parametrize(
    ("options", "words"),
    [({"id": "a/b"}, "cannot be a run's id"), ({"max_runs": -1}, "whole number"), ({"deps": 1}, "no option")],
)
def test_bad_options_are_refused_at_once(options, words):
    with pytest.raises((redrive.RedriveError, TypeError), match=words):
        anyio.run(functools.partial(redrive.arecord, where, **options))
    assert redrive.stats()["active"] == 0


def test_receive_says_where_it_works():
    with pytest.raises(redrive.RedriveError, match=r"begun by redrive\.start"):
        _ = redrive.record(lambda: redrive.receive("approval")).result
