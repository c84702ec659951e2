"""An argument that cannot be encoded is still compared, or its replay does not pass."""

import argparse
import asyncio
import dataclasses
import functools
import io
import ipaddress
import logging
import random
import re
import sys
import threading

import httpx
import numpy as np
import pytest

import redrive


class Money:
    def __init__(self, cents):
        self.cents = cents


class Slotted:
    __slots__ = ("cents",)

    def __init__(self, cents):
        self.cents = cents


class CheckoutSession(Money):
    pass


class Locked(Money):
    def __init__(self, cents):
        self.cents, self.lock = cents, threading.Lock()


class Unprintable(Money):
    def __repr__(self):
        raise RuntimeError


class Unencodable(Money):
    pass


redrive.register(Unencodable, lambda value: 1 / 0, Unencodable)


@dataclasses.dataclass
class Order:
    total: object


def ring(cents):
    money = Money(cents)
    money.next = Money(money)
    return money


def nested(cents):
    return functools.reduce(lambda inner, _: [inner], range(300), cents)


@redrive.tool
def refund(amount):
    pass


@redrive.tool(effect="read")
def find(cents):
    return Money(cents)


def replay(run, agent):
    return redrive.replay(run, agent=agent, in_process=True)


@pytest.fixture
def record(tmp_path):
    return functools.partial(redrive.record, store=tmp_path)


COMPARED = {
    **{
        make.__name__: make
        for make in (Money, CheckoutSession, Slotted, Locked, Unprintable, Unencodable, ring)
    },
    "in a record": lambda cents: {"orders": [Order(Money(cents))]},
    "in a set": lambda cents: {Money(cents), Money(1), Money(2)},
    "in an error": lambda cents: ValueError("no", Money(cents)),
    "match": lambda cents: re.match(r"\d+", str(cents)),
    "pattern": lambda cents: re.compile(str(cents)),
    "address": ipaddress.ip_address,
    "namespace": lambda cents: argparse.Namespace(cents=cents),
    "in memory": lambda cents: io.BytesIO(b"%d" % cents),
    "file": lambda cents: open(__file__ if cents == 5 else re.__file__, "rb"),  # noqa: SIM115
    "iterator": lambda cents: iter([cents]),
    "view": lambda cents: {"a": cents}.values(),
    "closure": lambda cents: lambda: cents,
    "closure over an object": lambda cents: (lambda money: lambda: money.cents)(Money(cents)),
    "partial": lambda cents: functools.partial(print, cents),
    "a library's": lambda cents: httpx.Timeout(cents),
    "masked": lambda cents: np.ma.array([cents]),
    "zero": lambda cents: [0.0 if cents == 5 else -0.0],
}


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("make", COMPARED.values(), ids=COMPARED)
def test_a_write_passes_only_with_the_same_state(record, make):
    run = record(lambda: refund(make(5)))
    replay(run, lambda: refund(make(5)))
    with pytest.raises(redrive.Diverged, match=r"other arguments:\n +amount"):
        replay(run, lambda: refund(make(5000)))


@pytest.mark.parametrize("make", [lambda n: (n for _ in "a"), nested, lambda n: Money(n for _ in "a")])
def test_a_write_whose_argument_cannot_be_looked_at_never_passes(record, caplog, make):
    def agent(later=1):
        refund(make(5))
        assert "not fully replayable" in caplog.text and "redrive.register" in caplog.text
        refund(later)

    run = record(agent)
    assert run.result is None and "given to refund(...) is logged by its type alone" in run.notes[0]
    assert redrive.load(run).notes == run.notes
    with pytest.raises(redrive.Diverged, match="only part of it could be checked"):
        replay(run, agent)
    with pytest.raises(redrive.Diverged, match="recorded 1, now 2"):
        replay(run, lambda: agent(2))
    assert redrive.compare(run, run).verdict == "unchecked" and not redrive.compare(run, run)


def test_what_a_tool_returned_is_known_by_where_it_came_from(record):
    def agent(which=0):
        refund([find(5), find(5000)][which])

    run = record(agent)
    replay(run, agent)
    for other in (lambda: agent(1), lambda: (find(5), find(5000), refund(Money(7)))):
        with pytest.raises(redrive.Diverged, match="other arguments"):
            replay(run, other)


def test_what_a_tool_does_to_an_argument_is_not_held_against_the_agent(record):
    @redrive.tool
    async def save(money):
        money.version = getattr(money, "version", 0) + 1
        await asyncio.sleep(0)
        money.cents = 0

    def agent(cents=6):
        async def main():
            money = Money(5)
            await asyncio.gather(save(money), save(money))
            money.cents = cents
            await save(money)

        asyncio.run(main())

    run = record(agent)
    replay(run, agent)
    with pytest.raises(redrive.Diverged, match=r"money\.cents: recorded 6, now 6000"):
        replay(run, lambda: agent(6000))


def test_clients_are_neither_compared_nor_spoken_of(record, caplog):
    class Shop:
        @redrive.tool
        def pay(self, *clients):
            pass

    class PaymentClient:
        pass

    def agent(client):
        shop = Shop()
        shop.pay(shop, client, PaymentClient(), threading.Lock(), logging.getLogger(), print, asyncio.Queue())
        shop.pay(sys.stdout, random.Random())

    with httpx.Client() as client:
        run = record(agent, client)
    assert (run.result, run.notes, caplog.text) == (None, [], "")
    replay(run, agent)


def test_the_agents_own_argument_is_spoken_of_at_once(record, caplog):
    def agent(row, said=lambda: caplog.text):
        refund(row)
        return "Money in the agent's arguments" in said()

    run = record(agent, Money(17))
    assert run.result and "handles=" in run.notes[0]
    replay(run, agent)


def test_a_result_and_an_error_are_compared_or_spoken_of(record):
    @redrive.tool
    def fail():
        raise ValueError("no", Money(5))

    assert "Money in the error from fail(...) is logged by its type alone" in record(fail).notes[0]
    with pytest.raises(redrive.Diverged, match="cents: recorded 5, now 6"):
        replay(record(lambda: Money(5)), lambda: Money(6))


@pytest.mark.parametrize("where", ["argument", "result", "chunk", "error", "value", "entry", "end"])
def test_a_value_that_is_too_large_costs_that_value_alone(record, where):
    large = [bytes(1 << 20)] * 600

    def fail():
        raise ValueError(large)

    def agent(given, cents=5):
        if where == "argument":
            redrive.tool(lambda rows, cents: None, name="save")(large, cents)
        elif where == "result":
            redrive.tool(lambda: large, name="load")()
        elif where == "chunk":
            list(redrive.tool(lambda: (yield large), name="rows")())
        elif where == "error":
            with pytest.raises(ValueError):
                redrive.tool(fail)()
        elif where == "value":
            redrive.value("rows", lambda: large)
        refund(cents)
        return large if where == "end" else None

    run = record(agent, large if where == "entry" else None)
    assert run.outcome == "ok" and run.calls("refund")[0].args == {"amount": 5}
    assert "too large for the log" in run.notes[0]
    with pytest.raises(redrive.Diverged, match="recorded 5, now 5000"):
        replay(run, lambda given: agent(given, 5000))


def test_a_script_is_held_to_the_settings_of_its_own_clients_but_not_to_what_tools_change(project):
    project.hurried().write(
        "agent.py",
        """
        import redrive

        class Order:
            def __init__(self, cents):
                self.cents, self.looks, self.refunds = cents, 0, 0

            @redrive.tool(effect="read")
            def look(self):
                self.looks += 1

            @redrive.tool
            def refund(self):
                self.refunds += 1

        order = Order(5)
        for _ in range(2):
            order.look(), order.refund()
        """,
    )
    project.redrive("record", "agent.py")
    project.redrive("replay", "last", "--strict")
    project.edit("agent.py", "Order(5)", "Order(5000)")
    assert "self.cents: recorded 5, now 5000" in project.redrive("replay", "last", expect=1).stderr
