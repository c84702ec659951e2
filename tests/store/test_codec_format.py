"""The bytes: fixed for ever, the same in every process, and safe to read whoever wrote them."""

import contextlib
import datetime as dt
import json
import os
import random
import subprocess
import sys
import textwrap

import cbor2
import pytest

from redrive.store.codec import Undecodable, decode, differences, encode, rewrite, to_json

SHOP = """
import dataclasses, enum, typing, pydantic

print("imported")
T = typing.TypeVar("T")

@dataclasses.dataclass(frozen=True)
class Item:
    name: str

class Size(enum.Enum):
    BIG = 2

class SoldOut(Exception):
    def __init__(self, *, item):
        super().__init__(f"no {item}")
        self.item = item

class Page(pydantic.BaseModel, typing.Generic[T]):
    item: T

def make():
    @dataclasses.dataclass
    class Local:
        x: int
    return Local

def stock():
    items = {Item(name) for name in "abcdef"}
    return [items, Size.BIG, SoldOut(item="tea"), Page[list[int] | None](item=[1])]
"""


def python(folder, code, seed=0):
    script = "from redrive.store.codec import *\n" + textwrap.dedent(code)
    environment = os.environ | {"PYTHONHASHSEED": str(seed)}
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    (folder / "shop.py").write_text(SHOP)
    write = """
        import pathlib, shop
        pathlib.Path("stock").write_bytes(encode(shop.stock()))
        pathlib.Path("local").write_bytes(encode(shop.make()(1)))
    """
    python(folder, write, seed=1)
    return folder


def test_another_process_imports_the_classes_and_writes_the_same_bytes(shop):
    read = """
        logged = open("stock", "rb").read()
        items, size, error, page = value = decode(logged, imports=True)
        import shop
        print(size is shop.Size.BIG, type(error) is shop.SoldOut, type(page).__name__, len(items) == 6)
        print(encode(value) == encode(shop.stock()) == logged)
        old, new = shop.make(), shop.make()
        print(type(decode(open("local", "rb").read())) is new)
    """
    assert python(shop, read, seed=2) == [
        "imported",
        "True True Page[Union[list[int], NoneType]] True",
        "True",
        "True",
    ]


def test_looking_imports_nothing(shop):
    look = """
        import sys
        logged = open("stock", "rb").read()
        value = decode(logged)
        print(value[1], value[3].item, encode(value) == logged, bool(to_json(logged)))
        print({"shop", "pydantic", "numpy"} & set(sys.modules))
    """
    assert python(shop, look) == ["shop.Size(name='BIG', value=2) [1] True True", "set()"]


def test_unknown_classes(shop):
    logged = (shop / "stock").read_bytes()
    items, _, error, _ = decode(logged)
    assert sorted(item.name for item in items) == list("abcdef")
    with pytest.raises(Exception, match=r"^no tea$") as info:
        raise error
    assert (info.type.__name__, info.value.item) == ("SoldOut", "tea")
    with pytest.raises(Undecodable, match=r"shop\.Item.*cannot be found"):
        decode(logged, imports=True)


@pytest.mark.parametrize(
    ("value", "digits"),
    [
        ({"b": [1, 1.5, None], "a": b"\xff"}, "a2 6162 83 01 fb3ff8000000000000 f6 6161 41ff"),
        (2**64, "c2 49 010000000000000000"),
        ((1, "a"), "d81b 82 657475706c65 82 01 6161"),
        ({"b", "a"}, "d81b 82 63736574 82 6161 6162"),
        ({1: 2}, "d81b 82 6464696374 81 82 01 02"),
        (dt.date(2026, 1, 2), "d81b 82 6464617465 6a323032362d30312d3032"),
    ],
)
def test_version_1(value, digits):
    assert encode(value) == bytes.fromhex(digits)
    assert decode(bytes.fromhex(digits)) == value


def node(*items):
    return cbor2.dumps(cbor2.CBORTag(27, list(items)))


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        *(
            (kind, "a")
            for kind in ("object", "enum", "model", "url", "subclass", "pydantic-secret", "registered")
        ),
        ("exception", ["", ["a"], None]),
    ],
)
def test_a_class_of_another_kind_is_never_made(kind, body):
    logged = node(kind, [None] * 3 if kind == "model" else body, "json.decoder:JSONDecoder")
    assert not isinstance(decode(logged), json.JSONDecoder)
    with pytest.raises(Undecodable):
        decode(logged, imports=True)


@pytest.mark.parametrize(
    "logged",
    [
        *(b"", b"\xff", b"\x01\x02", b"\x62a", b"\x61\xff", b"\xf7", b"\xa1\x01\x02", b"\x9f\xff"),
        pytest.param(b"\x81" * 50_000 + b"\x00", id="deep"),
        b"\x9b" + b"\x7f" * 8,
        *(
            cbor2.dumps(cbor2.CBORTag(tag, item))
            for tag, item in [(35, "a+"), (28, []), (258, []), (1, 0), (99, 0)]
        ),
        *(node(), node(1, 2), node("novel", 1), node("date", "soon"), node("exception", 1, "a:b")),
        node("numpy", bytes(8), None, {}, {"dtype": "|O", "shape": [1]}),
    ],
)
def test_garbage(logged):
    for read in (decode, to_json, lambda data: differences(data, encode("other"))):
        with pytest.raises(Undecodable):
            read(logged)


def test_damage_gives_a_value_or_undecodable(shop):
    whole = (shop / "stock").read_bytes()
    chance = random.Random(0)
    read = 0
    for _ in range(150):
        damaged = bytearray(whole)
        damaged[chance.randrange(len(whole))] = chance.randrange(256)
        for use in (decode, to_json, lambda data: rewrite(data, lambda text, *_: text * 2)):
            with contextlib.suppress(Undecodable):
                use(bytes(damaged))
                read += 1
    assert 0 < read < 450
