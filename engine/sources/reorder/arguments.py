"""A call's arguments as re-execution compares them: as plain data, less what need not match."""

import contextlib
import fnmatch
import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

from redrive.engine.logs.history import over_http
from redrive.engine.run.calls import Call
from redrive.engine.run.divergence import Alike, changed_fields
from redrive.engine.sources.reorder.recorded_calls import RecordedCall, RecordedCalls
from redrive.store import codec
from redrive.store.events import Encoded, Event

_HOST = re.compile(r"^\w+://[^/]*")


def plain(type: str, name: str, args: Encoded) -> Any:
    """A call's arguments as plain data.

    An HTTP call goes without its host, which differs between machines, and with its body parsed.
    """
    value = codec.to_json(args)
    if over_http(type, name) and isinstance(value, dict):
        body = codec.decode(args).get("body", b"")
        value |= {"url": _HOST.sub("", str(value.get("url")))}
        with contextlib.suppress(ValueError, RecursionError):
            value["body"] = json.loads(body)
    return value


def without(value: Any, ignore: Sequence[str], path: tuple[str, ...]) -> Any:
    """Drops the fields that `ignore` names.

    Each glob matches the end of a dotted path, as in `note`, `refund.note` or `items.*.id`.
    """
    if not ignore or not isinstance(value, dict | list):
        return value
    items = value.items() if isinstance(value, dict) else enumerate(value)
    kept = {
        key: without(each, ignore, inner)
        for key, each in items
        if not is_ignored(inner := (*path, str(key)), ignore)
    }
    return kept if isinstance(value, dict) else list(kept.values())


def is_ignored(path: tuple[str, ...], ignore: Sequence[str]) -> bool:
    ends = [".".join(path[start:]) for start in range(len(path))]
    return any(fnmatch.fnmatchcase(end, glob) for glob in ignore for end in ends)


class LooselyMatchedCalls(RecordedCalls):
    """A recording's calls, matched without an HTTP call's host and without the paths in `ignore`."""

    def __init__(self, events: Iterable[Event], alike: Alike, ignore: Sequence[str]) -> None:
        super().__init__(events, alike)
        self._ignore = ignore
        self._texts: dict[RecordedCall, str] = {}
        self._by_place = {(e.call.task, e.call.name, e.call.ordinal): e for e in self.by_seq.values()}

    def in_place_of(self, call: Call) -> RecordedCall | None:
        """The recorded call with the same task, name and ordinal, whatever its arguments."""
        return self._by_place.get((call.task.path, call.name, call.ordinal))

    def asking(self, name: str, args: Encoded, *, is_write: bool) -> list[RecordedCall]:
        if found := super().asking(name, args, is_write=is_write):
            return found
        named = self.named(name)
        text = self._text(named[0], args) if named else ""
        return [entry for entry in named if self.alike(self._own_text(entry), text)]

    def nearest(
        self, name: str, args: Encoded, own: RecordedCall | None
    ) -> tuple[RecordedCall | None, list[str]]:
        """The recorded call that differs in the fewest fields, and those. `own` wins a tie."""
        if not (named := self.named(name)):
            return None, []
        now = codec.encode(json.loads(self._text(named[0], args)))
        fields = {
            each: changed_fields(codec.encode(json.loads(self._own_text(each))), now, self.alike)
            for each in named
        }
        entry = min(named, key=lambda each: (len(fields[each]), each is not own))
        return entry, fields[entry]

    def _own_text(self, entry: RecordedCall) -> str:
        if entry not in self._texts:
            self._texts[entry] = self._text(entry, entry.call.args)
        return self._texts[entry]

    def _text(self, like: RecordedCall, args: Encoded) -> str:
        type, name = like.call.type, like.call.name
        return json.dumps(without(plain(type, name, args), self._ignore, (name,)), sort_keys=True)
