"""A client that leaves."""

import asyncio
import itertools

import anyio
import pytest

import redrive

world = []


@pytest.fixture(autouse=True)
def empty_world():
    world.clear()


@redrive.tool
async def pay(number):
    world.append(f"began {number}")
    await anyio.sleep(0.02)
    world.append(f"paid {number}")


async def payer():
    try:
        yield "paying"
        for number in itertools.count():
            await pay(number)
    finally:
        with anyio.CancelScope(shield=True):
            await pay("back")


def test_a_write_in_flight_finishes_and_no_other_begins_but_a_shielded_one(host):
    async def main():
        with anyio.CancelScope() as request:
            async with redrive.start(payer) as run:
                while not world:
                    await anyio.sleep(0)
                request.cancel()
                await anyio.sleep_forever()
        return run

    run = host(main)
    assert world == ["began 0", "paid 0", "began back", "paid back"]
    assert [call.status for call in run.calls("pay") if call.args["number"] in (0, "back")] == ["ok", "ok"]
    assert redrive.replay(run).outcome == "disconnected"
    assert len(world) == 4
    with pytest.raises(redrive.Disconnected):
        _ = run.result
    with pytest.raises(redrive.RedriveError, match="where its client left"):
        redrive.fork(run, at=len(run.events()) - 1)


async def waits_for_approval():
    yield "asking"
    await redrive.receive("approval")


async def waits_behind_a_shield():
    yield "asking"
    with anyio.CancelScope(shield=True):
        await redrive.receive("approval")


async def never_waits():
    for number in itertools.count():
        yield number


def blocks_for_approval():
    yield "asking"
    redrive.receive("approval")


def never_blocks():
    yield from itertools.count()


@pytest.mark.parametrize(
    "agent", [waits_for_approval, waits_behind_a_shield, never_waits, blocks_for_approval, never_blocks]
)
def test_leaving_the_output_ends_the_agent(agent, host, is_recorded):
    async def main():
        async with redrive.start(agent) as run:
            async for _ in run.output():
                break
        return run

    run = host(main)
    with pytest.raises(redrive.Disconnected):
        _ = run.result
    assert not is_recorded or redrive.replay(run).outcome == "disconnected"


def test_an_answer_given_just_before_leaving_is_acted_on(host, is_recorded):
    async def main():
        async with redrive.start(waits_for_approval) as run:
            await anext(run.output())
            await run.send("approval", True)
        return run

    assert host(main).result is None


async def chats():
    while True:
        yield "Yes?"
        await pay(await redrive.receive("message"))


def test_a_client_that_speaks_and_leaves_is_not_waited_for_again(host, is_recorded):
    async def main():
        with anyio.fail_after(30):
            async with redrive.start(chats) as run:
                await anext(run.output())
                await run.send("message", 5)
        return run

    run = host(main)
    assert world == ["began 5", "paid 5"]
    with pytest.raises(redrive.Disconnected):
        _ = run.result
    assert not is_recorded or redrive.replay(run).outcome == "disconnected"


def test_a_host_that_stops_with_runs_open_does_not_hang():
    async def request(agent):
        async with redrive.start(agent) as run:
            await anext(run.output())
            runs.append(run)
            await anyio.sleep_forever()

    async def main():
        tasks = [asyncio.create_task(request(agent)) for agent in (waits_for_approval, payer)]
        while len(runs) < len(tasks):
            await asyncio.sleep(0.001)

    runs = []
    asyncio.run(main())
    assert len(runs) == 2 and not {"running", "incomplete"} & {run.outcome for run in runs}


def test_a_shielded_write_that_outlives_its_agent_is_not_left_in_doubt():
    async def impatient():
        payment = asyncio.shield(pay(1))
        await asyncio.sleep(0)
        payment.cancel()

    run = asyncio.run(redrive.arecord(impatient))
    assert [call.status for call in redrive.replay(run).calls("pay")] == ["ok"]
    assert world == ["began 1", "paid 1"]


def test_a_timeout_around_arecord_ends_the_run(host):
    async def main():
        with anyio.move_on_after(0.01) as scope:
            await redrive.arecord(anyio.sleep_forever)
        return scope.cancelled_caught

    assert host(main)
    assert redrive.replay("last").outcome == "disconnected"
