"""A replay's copy behaves as the tool's own object did: its zone, its order, what it had worked out."""

import dataclasses
import datetime
import functools
import random

import dateutil.tz
import kit
import pydantic

import redrive


class Slot(pydantic.BaseModel):
    at: datetime.datetime


@dataclasses.dataclass
class Quote:
    @functools.cached_property
    def cents(self):
        kit.touch()
        return 5


@redrive.tool(effect="read")
def slots():
    zones = dateutil.tz.gettz("America/New_York"), dateutil.tz.UTC, dateutil.tz.tzoffset("N", 3600)
    parsed = Slot(at="2027-03-13T09:00+05:45").at
    return [parsed, *(parsed.replace(tzinfo=zone) for zone in (*zones, dateutil.tz.tzlocal()))]


@redrive.tool(effect="read")
def seats(count):
    dice = random.Random(count)
    taken = {dice.randrange(1000) for _ in range(count * 2)}
    taken -= set(sorted(taken)[count:])
    return taken if count % 2 else frozenset(taken)


@redrive.tool(effect="read")
def quote():
    made = Quote()
    return made.cents and made


for slot in slots():
    print(repr(slot), (slot + datetime.timedelta(days=2)).astimezone(datetime.UTC))
for count in (*range(12), 40, 41, 300):
    taken = seats(count)
    print(taken, list(taken), isinstance(taken, set), count % 2 and taken.pop())
print(quote().cents)
