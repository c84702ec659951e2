"""pydantic's models, and the SDKs' responses that are built on them."""

import datetime as dt
import threading
from typing import Generic, TypeVar

import openai.types.chat
import pydantic
import pydantic_core
import pytest

from redrive.store.codec import SECRET, decode, differences, encode, rewrite, to_json

T = TypeVar("T")


def through_log(value):
    return decode(bytes(encode(value)), imports=True)


class User(pydantic.BaseModel, extra="allow", frozen=True):
    name: str = pydantic.Field(alias="Name")
    joined: dt.datetime | None = None
    _visits: int = 3

    @pydantic.field_validator("name")
    @classmethod
    def shout(cls, name):
        return name + "!"


class Page(pydantic.BaseModel, Generic[T]):
    items: list[T]


class Places(pydantic.BaseModel):
    site: pydantic.HttpUrl
    database: pydantic.PostgresDsn
    key: pydantic.SecretStr
    raw: pydantic.SecretBytes


COMPLETION = {
    "id": "c1",
    "object": "chat.completion",
    "created": 1,
    "model": "m",
    "novel": {"a": 1},
    "choices": [
        {
            "index": 0,
            "finish_reason": "tool_calls",
            "message": {
                "role": "assistant",
                "tool_calls": [{"id": "t", "type": "function", "function": {"name": "f", "arguments": "{}"}}],
            },
        }
    ],
}
MESSAGE = {
    "id": "m1",
    "type": "message",
    "role": "assistant",
    "model": "m",
    "content": [{"type": "text", "text": "hi"}, {"type": "tool_use", "id": "t", "name": "f", "input": {}}],
    "usage": {"input_tokens": 1, "output_tokens": 2},
}
MODELS = [
    User(Name="a"),
    User(Name="a", joined="2026-01-01T00:00:00+01:00", colour=(1,)),
    Page[User](items=[User(Name="a")]),
    Page[dict[str, int | None]](items=[{"a": None}]),
    pydantic.RootModel[list[int]]([1]),
    pydantic.create_model("Made", x=(int, 1))(),
    Places(site="https://a.test/b?c", database="postgres://u:p@a:1,b:2/d", key="k", raw=b"r"),
    openai.types.chat.ChatCompletion.construct(**COMPLETION),
    openai.types.chat.ParsedChatCompletion[User].model_validate(COMPLETION),
]


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_round_trip(model):
    back = through_log(model)
    assert type(back) is type(model)
    assert back == model
    assert back.model_dump() == model.model_dump()
    assert back.model_dump_json(exclude_unset=True) == model.model_dump_json(exclude_unset=True)
    assert back.model_fields_set == model.model_fields_set
    assert encode(back) == encode(model)


def test_round_trip_of_an_anthropic_message():
    # Here, since it takes seconds, which every worker would spend as it collects the tests.
    import anthropic.types

    test_round_trip(anthropic.types.Message.construct(**MESSAGE))


def test_a_request_id_comes_back_but_is_no_difference():
    first, second = (openai.types.chat.ChatCompletion.construct(**COMPLETION) for _ in range(2))
    first._request_id = "req_1"
    assert through_log(first)._request_id == "req_1"
    assert first == second
    assert differences(encode(first), encode(second)) == []


def test_private_attributes_are_lenient():
    user = User(Name="a")
    user._visits = threading.Lock()
    assert "lock" in repr(through_log(user)._visits)


@pytest.mark.parametrize(
    "url", [pydantic_core.Url("http://a.test"), pydantic_core.Url("http://a.test", preserve_empty_path=True)]
)
def test_core_urls(url):
    assert repr(through_log(url)) == repr(url)


def test_secrets_can_be_found_and_replaced():
    encoded = encode({"login": [pydantic.SecretStr("hunter2"), "public"]})
    assert SECRET.encode() in encoded
    assert SECRET.encode() not in encode({"secret": "no"})
    hidden, public = decode(rewrite(encoded, lambda text, key, secret: key if secret else text))["login"]
    assert (hidden, public) == (pydantic.SecretStr("login"), "public")


def test_extras_show_as_fields():
    form = to_json(encode(User(Name="a", colour="red")))
    assert form.pop("$type").endswith(".User")
    assert form == {"name": "a!", "joined": None, "colour": "red", "_visits": 3}
