"""What the generated programs are made of: values of many kinds, and each way that one reaches an agent."""

import asyncio
import collections
import dataclasses
import datetime
import decimal
import functools
import io
import re
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import dateutil.tz
import trio

import redrive
from redrive.engine.tools.dispatch import tool_call

# What the objects below have been made to do.
done = []


@dataclasses.dataclass
class Order:
    lines: list


@dataclasses.dataclass(eq=False)
class User:
    lines: list


@dataclasses.dataclass
class Lease:
    lines: list

    def __del__(self):
        done.append("released")


class Row:
    """Loads when it is printed, as an ORM's may."""

    @functools.cached_property
    def name(self):
        done.append("loaded")
        return "ada"

    def __repr__(self):
        return f"Row({self.name})"


class Ticket:
    count = 0

    def __repr__(self):
        self.count += 1
        return f"Ticket({self.count})"


class Proxy:
    @property
    def __class__(self):
        done.append("woken")
        return Proxy

    def __repr__(self):
        return "Proxy()"


class Page(list):
    def __iter__(self):
        done.append("fetched")
        return super().__iter__()


class Summer(datetime.tzinfo):
    def utcoffset(self, moment):
        return datetime.timedelta(hours=moment.month)

    def __repr__(self):
        return "Summer()"


def cycle():
    items = [1]
    items.append(items)
    return items


def deep():
    return functools.reduce(lambda inner, _: [inner], range(230), [])


ORDINARY = {
    "list": lambda: [1, "é", None, -0.0],
    "dict": lambda: {"lines": [], 2: (3, [4]), "\ud800": b"\xff"},
    "set": lambda: {16, 8, 0, 24, "tea"},
    "record": lambda: Order([decimal.Decimal("1.50")]),
    "namespace": lambda: types.SimpleNamespace(lines=[10**30]),
    "deque": lambda: collections.deque([1, 2], 3),
    "groups": lambda: collections.defaultdict(list, lines=[1]),
    "buffer": lambda: bytearray(b"ab"),
    "moment": lambda: datetime.datetime(2027, 3, 13, 9, tzinfo=dateutil.tz.gettz("America/New_York")),
}
ODD = {
    "user": lambda: User([]),
    "lease": lambda: Lease([]),
    "row": Row,
    "ticket": Ticket,
    "proxy": Proxy,
    "page": lambda: Page([1, 2]),
    "zone": lambda: datetime.datetime(2027, 3, 30, tzinfo=Summer()),
    "counts": lambda: collections.defaultdict(lambda: 7),
    "twice": lambda: [[0]] * 2,
    "cycle": cycle,
    "deep": deep,
    "iterator": lambda: iter([1, 2, 3]),
    "generator": lambda: (done.append("drawn") or n for n in range(3)),
    "file": lambda: io.StringIO("a\nb\n"),
    "lock": threading.Lock,
}
MAKERS = ORDINARY | ODD
kept = {}


def new(kind):
    return MAKERS[kind]()


def held(kind):
    if kind not in kept:
        kept[kind] = new(kind)
    return kept[kind]


def inside(kind):
    return {"lines": [], "part": held(kind)}


@redrive.tool
def by_tool(get, kind):
    return get(kind)


@redrive.tool
def echo(value):
    return value


@redrive.tool
def change_kept(kind):
    change(kept.get(kind))


@redrive.tool
def forget(kind):
    kept.pop(kind, None)


@redrive.tool
def _stream(get, kind):
    yield get(kind)


@redrive.tool
async def _wait(sleep, get, kind):
    await sleep(0)
    return get(kind)


def by_value(get, kind):
    return redrive.value(kind, lambda: get(kind))


def by_chunk(get, kind):
    [chunk] = _stream(get, kind)
    return chunk


def by_asyncio(get, kind):
    async def main():
        results.append(await _wait(asyncio.sleep, get, kind))

    results = []
    asyncio.run(main())
    return results.pop()


def by_trio(get, kind):
    async def main():
        results.append(await _wait(trio.sleep, get, kind))

    results = []
    trio.run(main)
    return results.pop()


def by_thread(get, kind):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(by_tool, get, kind).result()


def by_framework(get, kind):
    with tool_call("search", "write", lambda: {"kind": kind}) as call:
        return call.ask(lambda: get(kind)) if call else get(kind)


WAYS = ["by_tool", "by_value", "by_chunk", "by_asyncio", "by_trio", "by_thread", "by_framework"]


def change(value):
    cls = type(value)
    if cls is dict and "part" in value:
        change(value["part"])
    elif cls in (list, Page) and value and type(value[0]) is list:
        value[0].append(9)
    elif cls in (list, Page, collections.deque, bytearray):
        value.append(9)
    elif issubclass(cls, dict):
        value["lines"] = [value["lines"] if "lines" in value or cls is not dict else 9]
    elif cls in (Order, User, Lease, types.SimpleNamespace):
        value.lines.append(9)


def show(value):
    cls = type(value)
    if cls is dict and "part" in value:
        return show(value["part"])
    if cls is datetime.datetime:
        return (value + datetime.timedelta(days=2)).isoformat()
    if hasattr(cls, "__next__"):
        return next(value, "spent")
    return value.locked() if hasattr(cls, "locked") else re.sub("0x\\w+", "", ascii(value))[:200]
