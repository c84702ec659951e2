"""Scrubbing, showing and comparing, none of which needs a class."""

import collections
import dataclasses
import datetime as dt
import json
import pathlib
import uuid
from decimal import Decimal

import numpy as np
import pytest

from redrive.store.codec import MISSING, Difference, decode, differences, encode, rewrite, to_json

Login = collections.namedtuple("Login", "password")


@dataclasses.dataclass
class Refund:
    cents: object


def compare(recorded, now):
    return differences(encode(recorded), encode(now))


def test_change_sees_each_text_with_its_key():
    seen = []
    value = {"a": ["x", Refund(b"y")], b"auth": Login("z"), "n": (np.ones(1), dt.date.min, Decimal(1))}
    rewrite(encode(value), lambda text, key, secret: seen.append((text, key)) or text)
    assert seen == [
        *(("a", None), ("x", "a"), (b"y", "cents")),
        *((b"auth", None), ("z", "password"), ("n", None)),
    ]


def test_a_secret_is_plain_in_the_bytes_and_gone_after_rewriting():
    def build(word):
        raw = word.encode()
        return [{word: {word}}, f"\ud800{word}", bytearray(raw), pathlib.Path(word), OSError(2, word, word)]

    def scrub(text, key, secret):
        return text.replace("sésame", "X") if isinstance(text, str) else text.replace("sésame".encode(), b"X")

    assert all("sésame".encode() in encode(item) for item in build("sésame"))
    assert rewrite(encode(build("sésame")), scrub) == encode(build("X"))


def test_rewriting_leaves_a_readable_value():
    assert decode(rewrite(encode(uuid.UUID(int=1)), lambda *_: "X")) == "X"
    assert to_json(rewrite(encode({"a": 1, "b": 2}), lambda *_: "X")) == {"$items": [["X", 1], ["X", 2]]}


def test_an_error_in_change_is_the_callers():
    with pytest.raises(ZeroDivisionError):
        rewrite(encode("a"), lambda *_: 1 / 0)


@pytest.mark.parametrize(
    ("value", "form"),
    [
        ({"a": [1, 2.5, None, True, "\ud800"]}, {"a": [1, 2.5, None, True, "\ud800"]}),
        ((1, {2}), [1, [2]]),
        ([b"a", b"\xff"], [{"$bytes": "a"}, {"$base64": "/w=="}]),
        ([float("nan"), float("-inf")], [{"$float": "nan"}, {"$float": "-inf"}]),
        ([1 << 20_000], [{"$int": "0x1" + "0" * 5000}]),
        ([dt.date(2026, 1, 2), dt.timedelta(1), Decimal("1.0")], ["2026-01-02", "1 day, 0:00:00", "1.0"]),
        (Refund(pathlib.Path("a")), {"$type": f"{__name__}.Refund", "cents": "a"}),
        (KeyError("a"), {"$type": "KeyError", "message": "'a'", "args": ["a"]}),
        (np.eye(1), {"$type": "numpy.ndarray", "dtype": "<f8", "shape": [1, 1], "value": [[1.0]]}),
    ],
)
def test_to_json(value, form):
    assert to_json(encode(value)) == form


@pytest.mark.parametrize(
    ("recorded", "now"),
    [
        ({"a": 1, "b": float("nan")}, {"b": float("nan"), "a": 1}),
        ({1: 1, (2,): 2}, {(2,): 2, 1: 1}),
        ({0.0, Decimal("1.0")}, {-0.0, Decimal("1.00")}),
        (dt.datetime.fromisoformat("2026-01-01T01:00+01:00"), dt.datetime(2026, 1, 1, tzinfo=dt.UTC)),
        (np.array([0.0, np.nan]), np.array([-0.0, np.nan])),
    ],
)
def test_equal_values_do_not_differ(recorded, now):
    assert compare(recorded, now) == []


@pytest.mark.parametrize(
    ("recorded", "now"),
    [
        *((1, 1.0), (1, True), ([1], (1,)), ({1}, {True}), ({1}, frozenset({1})), (b"a", bytearray(b"a"))),
        *(("a", pathlib.Path("a")), ("1", Decimal(1)), ({}, collections.Counter()), (1.0, np.float64(1))),
        *((np.ones(1, "f4"), np.ones(1)), (np.zeros((0, 1)), np.zeros((0, 2))), (KeyError(), OSError())),
        (collections.OrderedDict(a=1, b=2), collections.OrderedDict(b=2, a=1)),
        ('{"a": 1}', '{"a":1}'),
        ('{"a": 1}', b'{"a": 1}'),
    ],
)
def test_a_difference_can_be_seen(recorded, now):
    [difference] = compare(recorded, now)
    assert json.dumps(difference.recorded) != json.dumps(difference.now)


def test_paths():
    assert compare(Refund(500), Refund(5000)) == [Difference("cents", 500, 5000)]
    assert compare({"a-b": (1,), 2: None}, {"a-b": (1, 2), "c": 3}) == [
        Difference('["a-b"][1]', MISSING, 2),
        Difference("[2]", None, MISSING),
        Difference("c", MISSING, 3),
    ]


def test_json_bodies_are_compared_field_by_field():
    def request(content):
        return {"body": json.dumps({"messages": [{}, {}, {"content": content}]}).encode()}

    assert compare(request("a"), request("b")) == [Difference("body.messages[2].content", "a", "b")]
