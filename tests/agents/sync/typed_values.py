"""Results come back as the same types."""

import dataclasses
import datetime
import decimal
import enum
import pathlib
import uuid

import attrs
import kit
import numpy
import pydantic

import redrive


class Colour(enum.Enum):
    RED = 1


@dataclasses.dataclass(frozen=True)
class Point:
    x: int


@attrs.define
class Box:
    corner: Point


class Order(pydantic.BaseModel):
    cents: decimal.Decimal


class Money:
    def __init__(self, cents):
        self.cents = cents


redrive.register(Money, lambda money: money.cents, Money)


@redrive.tool
def identity(value):
    kit.touch()
    return value


values = [
    b"\xff",
    (1, [2.5]),
    {3},
    Colour.RED,
    datetime.date(2020, 1, 2),
    uuid.UUID(int=5),
    pathlib.Path("é"),
]
for value in [*values, Box(Point(1)), Order(cents="1.50"), numpy.arange(4).reshape(2, 2), {(1, 2): None}]:
    print(repr(identity(value)))
print(identity(Money(7)).cents)
