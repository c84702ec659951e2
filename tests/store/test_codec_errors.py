"""Exceptions come back as they were raised."""

import asyncio
import dataclasses
import json
import ssl
import subprocess
import threading
import urllib.error

import httpx
import httpx2
import openai
import pydantic
import pytest

from redrive.store.codec import decode, encode, to_json


def through_log(value):
    return decode(bytes(encode(value)), imports=True)


def caught(function, *args):
    with pytest.raises(BaseException) as info:
        function(*args)
    return info.value


class Declined(ValueError, OSError):
    def __new__(cls, *, order):
        return OSError.__new__(cls)

    def __init__(self, *, order):
        super().__init__(f"order {order}")
        self.order = order


@dataclasses.dataclass(slots=True)
class Limit(Exception):
    cents: int


class Form(pydantic.BaseModel):
    age: int = pydantic.Field(gt=0)
    tags: list[str]
    name: str = ""

    @pydantic.field_validator("name")
    @classmethod
    def refuse(cls, name):
        raise ValueError("no {names}")


ERRORS = [
    *(KeyError("a"), ValueError(), SystemExit(3), StopIteration([1]), KeyboardInterrupt(), OSError("plain")),
    *(OSError(2, "gone", "a", None, "b"), BlockingIOError(11, "busy", 3), asyncio.CancelledError("stop")),
    *(Declined(order=7), Limit(5), ssl.SSLError(1, "bad"), subprocess.CalledProcessError(1, ["ls"], b"out")),
    urllib.error.URLError(ConnectionRefusedError(111, "refused")),
    ExceptionGroup("some", [KeyError(1), ExceptionGroup("more", [OSError(2, "x")])]),
    BaseExceptionGroup("all", [SystemExit(1)]),
    caught(b"\xff".decode),
    caught("\ud800".encode),
    caught(json.loads, "{"),
    caught(compile, "1 +", "a.py", "exec"),
    caught(getattr, threading.Lock(), "nothing"),
    caught(__import__, "no_such_module"),
    caught(Form.model_validate, {"age": 0, "tags": 1, "name": "a"}),
    caught(Form.model_validate_json, '{"tags": 1}'),
    caught(pydantic.TypeAdapter(int, config={"hide_input_in_errors": True}).validate_python, "a"),
    caught(pydantic.TypeAdapter(pydantic.ByteSize).validate_python, "much"),
]


@pytest.mark.parametrize("error", ERRORS, ids=lambda error: type(error).__name__)
def test_round_trip(error):
    back = through_log(error)
    assert type(back) is type(error)
    assert (str(back), repr(back.args), repr(vars(back))) == (str(error), repr(error.args), repr(vars(error)))
    for name in ("errno", "filename", "filename2", "code", "value", "start", "name", "cents", "lineno"):
        assert getattr(back, name, None) == getattr(error, name, None)
    assert encode(back) == encode(error)
    assert to_json(encode(error))["message"] == str(error)


def test_notes_and_cause():
    error = RuntimeError("outer")
    error.add_note("try later")
    error.__cause__ = KeyError("inner")
    error.__cause__.__cause__ = error
    back = through_log(error)
    assert (back.__notes__, repr(back.__cause__)) == (["try later"], "KeyError('inner')")
    assert back.__suppress_context__
    assert back.__cause__.__cause__ is None


def test_sdk_errors():
    response = httpx2.Response(429, request=httpx2.Request("POST", "http://model.test"))
    back = through_log(openai.RateLimitError("slow down", response=response, body={"code": "rate"}))
    assert (type(back), str(back), back.status_code, back.code) == (
        openai.RateLimitError,
        "slow down",
        429,
        "rate",
    )
    error = caught(httpx.Response(503, request=httpx.Request("GET", "http://shop.test")).raise_for_status)
    back = through_log(error)
    assert (type(back), str(back)) == (httpx.HTTPStatusError, str(error))


def test_a_message_that_needs_what_was_left_out_survives():
    class Busy(Exception):
        def __str__(self):
            return f"locked: {self.args[0].locked()}"

    error = Busy(threading.Lock())
    back = through_log(error)
    assert isinstance(back, Busy)
    assert (type(back).__name__, str(back)) == ("Busy", "locked: False")
    assert encode(back) == encode(error)


def test_no_address_is_logged():
    first, second = ValueError(object()), ValueError(object())
    assert encode(first) == encode(second)
    assert type(through_log(first)) is ValueError
