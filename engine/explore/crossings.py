"""Tells whether a recorded answer still holds when its call has changed places with writes to the same thing.

A call takes effect at some moment between its start and its answer. Sets of writes are masks of their bits.
"""

import collections
import enum
import itertools
import re
import urllib.parse
from typing import NamedTuple

from redrive.engine.events import call_keys
from redrive.engine.run.calls import Call
from redrive.engine.sources.reorder.recorded_calls import RecordedCall, RecordedCalls
from redrive.store import codec
from redrive.store.events import CallEvent

# The calls whose arguments say what they are about. Files have a model of their own.
_TELLING = ("tool", "http", "query", "rpc", "mcp")
_BLIND = ("socket", "process")
_NO_THING = frozenset({"None", "True", "False"})
# A framework's records quote everything, but only it reads them. No word has a space.
_BOOKS = frozenset({"the books"})
_VERSION = re.compile(r"v\d+\w*")


class Things(NamedTuple):
    """What a call is about. It meets a write that `has` one of the words that it `seeks`."""

    has: frozenset[str]
    seeks: frozenset[str]


def things_of(call: Call | CallEvent) -> Things:
    """The words of its arguments. For HTTP, a path meets itself and those above and below it."""
    if call_keys.is_bookkeeping(call.name):
        return Things(_BOOKS, _BOOKS)
    args = codec.decode(call.args) if call.type == "http" else None
    if not isinstance(args, dict):
        words = frozenset(call_keys.words(call.args)) - _NO_THING
        return Things(words, words)
    url = urllib.parse.urlsplit(str(args.get("url")))
    parts = [each for each in urllib.parse.unquote(url.path).split("/") if each]
    ids = [each for each in parts if re.search(r"\d", each) and not _VERSION.fullmatch(each)]
    values = [value for _, value in urllib.parse.parse_qsl(url.query)]
    words = frozenset(call_keys.words(codec.encode([*parts[-1:], *ids, *values, args.get("body")])))
    words -= _NO_THING
    *above, own = itertools.accumulate(parts or [""], "{}/{}".format, initial=url.netloc)
    return Things(
        words | {f"at {own}", *(f"below {each}" for each in above[1:])},
        words | {f"at {own}", f"below {own}", *(f"at {each}" for each in above[1:])},
    )


class Related:
    """For each recorded call, the recorded writes that may change its answer."""

    def __init__(self, calls: RecordedCalls) -> None:
        self.things = {
            e.call.seq: things_of(e.call) for e in calls.by_seq.values() if e.call.type in _TELLING
        }
        by_word: dict[str, int] = collections.defaultdict(int)
        # The writes that may be about anything.
        self.blind = everything = 0
        for write in calls.writes:
            things = self.things.get(write.call.seq)
            for word in things.has if things else ():
                by_word[word] |= write.bit
            if things is not None and not call_keys.is_bookkeeping(write.call.name):
                everything |= write.bit
            if write.call.type in _BLIND or (things is not None and not things.has):
                self.blind |= write.bit
        self.masks: dict[int, int] = {}
        for seq, things in self.things.items():
            entry = calls.by_seq[seq]
            mask = everything if _is_about_anything(entry.call, things) else 0
            for word in things.seeks:
                mask |= by_word.get(word, 0)
            self.masks[seq] = mask & ~entry.bit


def _is_about_anything(call: CallEvent, things: Things) -> bool:
    """A query with no arguments only goes on with the one before it."""
    return not things.seeks and call.type in ("tool", "rpc")


class Standing(enum.Enum):
    """How far the recording vouches for an answer in this order."""

    SURE = enum.auto()
    # The world could give it, but could give another too.
    POSSIBLE = enum.auto()
    ASSUMED = enum.auto()


class Crossings:
    """Follows one schedule's writes, to compare the world that each call meets with the one that it met."""

    def __init__(self, calls: RecordedCalls, related: Related) -> None:
        self.begun = 0
        self._calls, self._related = calls, related
        # The writes that met another world than when recorded, and so may leave another.
        self._disordered = 0
        # By each of their words, the names of the writes that the recording does not have.
        self._strays: dict[str, str] = {}

    def began(self, call: Call, entry: RecordedCall | None) -> None:
        """`entry` is the recorded write that it repeats exactly, if any."""
        if entry:
            self.begun |= entry.bit
        elif call.type in _TELLING:
            self._strays |= dict.fromkeys(things_of(call).has, call.name)

    def standing(self, entry: RecordedCall, done: int) -> tuple[Standing, str]:
        """Judges an answer as it is given, and names the write at issue. `done` had ended before its call."""
        call, begun = entry.call, self.begun
        if call.type not in (*_TELLING, *_BLIND):
            return Standing.SURE, ""
        related = self._related.masks.get(call.seq, 0)
        moved = (done & ~entry.after) | (entry.by & ~begun) | (self._disordered & begun)
        if stray := self._stray_for(call) or (related & moved and self._name(related & moved)):
            self._disordered |= entry.bit
            says_nothing = entry.bit and all(each.error is None for each in entry.answers) and _is_none(entry)
            return Standing.POSSIBLE if says_nothing else Standing.ASSUMED, stray
        if racing := related & begun & ~done:
            return Standing.POSSIBLE, self._name(racing)
        unknown = ~0 if entry.bit & self._related.blind else self._related.blind
        if crossed := unknown & moved & ~entry.bit:
            return Standing.POSSIBLE, self._name(crossed)
        return Standing.SURE, ""

    def _stray_for(self, call: CallEvent) -> str | None:
        if not self._strays or (things := self._related.things.get(call.seq)) is None:
            return None
        words = self._strays.keys() - _BOOKS if _is_about_anything(call, things) else things.seeks
        return min((self._strays[word] for word in words if word in self._strays), default=None)

    def _name(self, mask: int) -> str:
        return self._calls.writes[mask.bit_length() - 1].call.name


def _is_none(entry: RecordedCall) -> bool:
    return all(each.value is None or codec.to_json(each.value) is None for each in entry.answers)
