"""Values come back equal and of the same types."""

import collections
import copy
import dataclasses
import datetime as dt
import decimal
import enum
import fractions
import functools
import json
import pathlib
import threading
import types
import typing
import uuid
import zoneinfo

import attrs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from redrive.store.codec import (
    Undecodable,
    Unencodable,
    by_type,
    decode,
    differences,
    encode,
    register,
    register_default,
    rewrite,
    to_json,
)
from redrive.store.events import Encoded


def through_log(value):
    """A copy of the bytes has lost every tie to the objects that were encoded."""
    return decode(Encoded(bytes(encode(value))), imports=True)


class Colour(enum.Enum):
    RED = 1
    ODD = object()


class Tier(enum.StrEnum):
    GOLD = "gold"


class Access(enum.IntFlag):
    READ = 1
    WRITE = 2


class Point(typing.NamedTuple):
    x: int
    y: object


class Name(str):
    def __new__(cls, first, last):
        self = super().__new__(cls, f"{first} {last}")
        self.first = first
        return self

    def __str__(self):
        return "hidden"


class Row(dict):
    __getattr__ = dict.__getitem__


class Cents(int): ...


class Score(float): ...


class Stack(list): ...


class Recent(collections.OrderedDict): ...


@dataclasses.dataclass(frozen=True, slots=True)
class Money:
    cents: int


@attrs.frozen(cache_hash=True)
class Tag:
    _name: str = attrs.field(converter=lambda name: name + "!")


VALUES = [
    *(None, True, 0, -(10**40), -0.0, float("nan"), float("-inf"), "", "é🙂", "\ud83d\ude00 \udc80"),
    *(b"\xff", bytearray(b"a"), 1 - 2j, range(1, 10**30, 3), (), (1, [2, (3,)]), {1}, frozenset({(1,)})),
    {"b": 1, "a": 2},
    {"a": 1, 2: 3, (4, "5"): None, None: 6, "\ud800": 7, Colour.RED: 8, Money(1): 9},
    collections.OrderedDict(b=1, a=2),
    collections.defaultdict(list, a=[1]),
    collections.Counter("abca"),
    collections.deque([1, 2], maxlen=3),
    types.SimpleNamespace(a=(1,)),
    *(Colour.RED, Colour.ODD, Tier.GOLD, Access.READ | Access.WRITE, Access(0), Access(9)),
    *(Point(1, Point(2, None)), Name("A", "B"), Row(a=1), Cents(5), Score(0.5), Stack([1]), Recent(b=1, a=2)),
    *(Money(5), Tag("a"), dt.date(1, 1, 1), dt.time(1, 2, 3, 4), dt.timedelta(-1, 2, 3), dt.datetime.max),
    dt.datetime(2026, 1, 1, tzinfo=dt.UTC),
    dt.datetime(2026, 1, 1, tzinfo=dt.timezone(dt.timedelta(hours=-5, seconds=1), "Odd")),
    dt.datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=zoneinfo.ZoneInfo("Europe/Paris")),
    dt.time(1, tzinfo=zoneinfo.ZoneInfo("Europe/Paris")),
    *(decimal.Decimal("1.10"), decimal.Decimal("-sNaN"), fractions.Fraction(1, 3), uuid.UUID(int=7)),
    *(pathlib.Path("/a/\udc80"), pathlib.PurePosixPath("a"), pathlib.PureWindowsPath("C:/a")),
    *(np.float64(1.5), np.int8(-3), np.bool_(True), np.str_(""), np.bytes_(b"a"), np.datetime64("2026-01")),
    *(
        np.arange(6).reshape(2, 3).T,
        np.array(1.0),
        np.zeros((0, 2)),
        np.array(["a", "bc"]),
        np.ones(2, ">f4"),
    ),
    np.array([{"a": 1}, [1], None], object),
    np.array(["a"], "T"),
    np.ones(2, np.dtype([("a", "u1"), ("b", "f8", (2,))], align=True)),
]


@pytest.mark.parametrize("value", VALUES, ids=lambda value: type(value).__name__)
def test_round_trip(value):
    encoded, back = encode(value), through_log(value)
    assert type(back) is type(value)
    assert repr(back) == repr(value)
    assert encode(back) == encoded
    assert rewrite(encoded, lambda text, key, secret: text) == encoded
    assert [d.path for d in differences(encode([value, 1]), encode([back, 2]))] == ["[1]"]
    json.dumps(to_json(encoded), allow_nan=False)


keys = st.one_of(
    *(st.none(), st.booleans(), st.integers(), st.floats(allow_nan=False), st.binary(), st.uuids()),
    *(st.text(st.characters()), st.dates(), st.datetimes(), st.timedeltas(), st.decimals(allow_nan=False)),
)
values = st.recursive(
    keys | st.frozensets(keys, max_size=3),
    lambda inner: st.one_of(
        st.lists(inner, max_size=3),
        st.tuples(inner, inner),
        st.dictionaries(keys, inner, max_size=3),
        st.builds(Money, inner),
        st.builds(Point, inner, inner),
    ),
    max_leaves=8,
)


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(values, values)
def test_any_value_round_trips_and_differs_from_unequal_ones(value, other):
    back = through_log(value)
    assert back == value
    assert encode(back) == encode(value)
    assert value == other or differences(encode(value), encode(other))


def test_memoryviews_keep_their_layout():
    view = memoryview(bytearray(range(8))).cast("H", [2, 2])
    back = through_log(view)
    assert (back.tolist(), back.format, back.readonly) == (view.tolist(), "H", False)
    assert through_log(memoryview(b"abc")[::2]) == b"ac"


def test_arrays_come_back_writable():
    assert through_log(np.arange(3)).flags.writeable


def test_no_constructor_runs_and_all_state_returns():
    made = []

    @dataclasses.dataclass
    class Order:
        id: int
        total: int = dataclasses.field(init=False)

        def __post_init__(self):
            made.append(self.id)
            self.total, self.note = 5, "extra"

        @functools.cached_property
        def lock(self):
            return threading.Lock()

    order = Order(1)
    assert not order.lock.locked()
    assert vars(through_log(order)) == {"id": 1, "total": 5, "note": "extra"}
    assert made == [1]
    assert through_log(Name("A", "B")).first == "A"


def test_a_cached_hash_is_not_logged():
    tag = Tag("a")
    before = encode(tag)
    assert through_log(tag) in {tag}
    assert encode(tag) == before


def make_class():
    @dataclasses.dataclass(slots=True)
    class Local:
        x: int

    return Local


def test_the_live_agent_gets_the_very_classes_that_were_encoded():
    first, second = make_class(), make_class()
    encoded = encode([first("a"), second("b")])
    encode(make_class()(3))
    for imports in (False, True):
        assert decode(encoded, imports=imports) == [first("a"), second("b")]
    assert decode(rewrite(encoded, lambda text, *_: text.upper())) == [first("A"), second("B")]


def test_replay_gets_the_newest_class_of_a_name():
    old = make_class()
    logged = bytes(encode(old(1)))
    new = make_class()
    assert type(decode(logged, imports=True)) is new
    assert type(decode(logged)) is old


def test_a_factory_without_a_name_works_live_and_says_so_on_replay():
    counts = collections.defaultdict(lambda: 7, a=1)
    assert decode(encode(counts))["b"] == 7
    back = through_log(counts)
    assert encode(back) == encode(counts)
    with pytest.raises(TypeError, match="lambda"):
        back["b"]


def test_an_unsupported_value_is_named_with_its_path_and_left_alone():
    numbers = (n for n in range(3))
    with pytest.raises(Unencodable, match=r"generator at value\.rows\[1\]\.cents: .*redrive\.register"):
        encode({"rows": [1, Money(numbers)]})
    assert list(numbers) == [0, 1, 2]


@pytest.mark.parametrize("value", [object(), len, Money, np.ma.array([1]), np.rec.array([(1,)])], ids=type)
def test_what_is_no_value_is_refused_or_logged_by_type(value):
    with pytest.raises(Unencodable):
        encode([value])
    assert encode([value, 1], lenient=True) == encode([by_type(value), 1])


def test_cycles():
    shared = [1]
    assert through_log([shared, shared]) == [[1], [1]]
    graph = [[] for _ in range(30)]
    for node in graph:
        node.extend(graph)
    with pytest.raises(Unencodable, match="contains itself"):
        encode(graph)
    assert len(decode(encode(graph, lenient=True))) == 30


@pytest.mark.parametrize("wrap", [lambda v: [v], lambda v: {1: v}, lambda v: (v,), Money])
def test_depth(wrap):
    value = functools.reduce(lambda inner, _: wrap(inner), range(200), 0)
    encoded = encode(value)
    assert encode(decode(encoded)) == encoded
    assert rewrite(encoded, lambda text, *_: text) == encoded
    assert to_json(encoded)
    other = functools.reduce(lambda inner, _: wrap(inner), range(200), 1)
    assert [(d.recorded, d.now) for d in differences(encoded, encode(other))] == [(0, 1)]
    with pytest.raises(Unencodable, match="200 deep"):
        encode(wrap(value))
    assert decode(encode(wrap(value), lenient=True))


def test_a_stand_in_is_inert():
    encoded = encode(by_type(threading.Event()))
    stand_in = decode(encoded, imports=True)
    assert "threading.Event" in repr(stand_in)
    with pytest.raises(AttributeError, match=r"threading\.Event.*'wait'"):
        stand_in.wait()
    with pytest.raises(TypeError, match=r"threading\.Event"):
        stand_in[0]
    assert encode(copy.deepcopy(stand_in)) == encode(by_type(stand_in)) == encoded


def test_the_users_registration_beats_an_adapters_in_either_order():
    class Early: ...

    class Late: ...

    register(Early, lambda _: 0, lambda _: "the user's")
    for cls in (Early, Late):
        register_default(cls, lambda _: 0, lambda _: "the adapter's")
    assert (through_log(Early()), through_log(Late())) == ("the user's", "the adapter's")
    register(Late, lambda _: 0, lambda _: "the user's")
    assert through_log(Late()) == "the user's"


def test_register_wins_and_covers_subclasses():
    @dataclasses.dataclass
    class Handle:
        number: int
        lock: object = dataclasses.field(default_factory=threading.Lock)

    class Special(Handle): ...

    with pytest.raises(Unencodable):
        encode(Special(1))
    register(Handle, lambda handle: (100 // handle.number,), lambda value: Handle(100 // value[0]))
    assert through_log(Special(5)).number == 5
    with pytest.raises(Unencodable, match="ZeroDivisionError"):
        encode(Handle(0))
    with pytest.raises(Undecodable, match=r"Handle failed \(ZeroDivisionError"):
        through_log(Handle(1000))
    with pytest.raises(TypeError, match="str cannot be registered"):
        register(str, str, str)
