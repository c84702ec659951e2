"""From a log to a new one that has its events, but not all of their payloads."""

import collections
import functools
import re
from collections.abc import Iterable, Iterator
from typing import Any

import attrs

from redrive._export.blanks import Fields, blanks
from redrive._export.echoes import Echoes
from redrive._export.pieces import Piece, pieces
from redrive._export.selection import KINDS, Selection
from redrive.engine import revisions, shapes
from redrive.store import codec, keys
from redrive.store.events import WITHHELD, Encoded, Event
from redrive.store.log import Log
from redrive.store.memory import packed

# A plain field that is not named here may hold anything, and is left out.
_PLAIN_FIELDS = """
    rules entry folder tags python packages git timezone locale processors hash_seed hash_probe seed epoch
    open tools ambient parent finding trace error type name ordinal effect site inner label call status
    deadline signal source setting index pick switch line outcome spun stopped at_once spins step late stream
    after redirected resolved text withheld default cancel effects safe
    of short unbuffered overstay back events original gap
"""
_KNOWN = frozenset(_PLAIN_FIELDS.split())
_DEFINED = re.compile(r"\b(?:def|class) +(\w+)")


def redact(log: Log, asked: Iterable[str]) -> Log:
    """Withholds what `asked` names, and whatever repeats its text. Signed if the environment names a key."""
    key, chosen = keys.signing_key(), Selection(asked, shapes.checked(log))
    echoes, defined = Echoes(chosen.tools), {"main"}
    for piece in pieces(log):
        for source in _sources(piece):
            defined.update(_DEFINED.findall(source))
            if piece in chosen:
                echoes.learn_code(source)
        if piece in chosen and piece.kind != "sources":
            echoes.learn(piece.sayings())
    changes: dict[int, Fields] = collections.defaultdict(dict)
    counts: collections.Counter[str] = collections.Counter()
    for piece in pieces(log):
        if piece in chosen or echoes.are_in(piece.values()):
            blanked = dict(blanks(piece))
            counts[piece.kind] += any(blanked.values())
            for seq, fields in blanked.items():
                changes[seq] |= fields
    note = _note(log, chosen.words(), counts)
    events = _rewritten(log, changes, _Names(echoes, defined), note)
    return packed(log.id, events, log.gap and WITHHELD, key)


def _sources(piece: Piece) -> list[str]:
    if piece.kind != "sources":
        return []
    return [kept["text"] for kept in codec.decode(piece.events[0].data["sources"]).values()]


def _note(log: Log, asked: list[str], counts: collections.Counter[str]) -> dict[str, Any]:
    withheld = {kind: counts[kind] for kind in KINDS if counts[kind]}
    if earlier := log.start.data.get("redacted"):
        most = {kind: max(number, withheld.get(kind, 0)) for kind, number in earlier["withheld"].items()}
        return {**earlier, "asked": [*dict.fromkeys(earlier["asked"] + asked)], "withheld": withheld | most}
    # A signature spells out the gap, which may quote the agent.
    signature = log.signature.as_json() if log.signature and log.gap is None else None
    return {"run": log.id, "head": log.head, "signature": signature, "asked": asked, "withheld": withheld}


class _Names:
    """Of tasks and steps, which a program may name after its data."""

    def __init__(self, echoes: Echoes, defined: set[str]) -> None:
        self._echoes, self._defined = echoes, defined
        self._given: dict[str, str] = {}
        self.path = functools.cache(self._path)

    def of(self, name: str) -> str:
        if name not in self._given:
            is_kept = self._defined.issuperset(name.split(".")) or not self._echoes.are_in([name])
            self._given[name] = name if is_kept else f"withheld-{len(self._given)}"
        return self._given[name]

    def _path(self, path: str) -> str:
        parts = (part.partition("#") for part in path.split("/"))
        return "/".join(self.of(name) + (f"#{tail}" if tail.isdigit() else "") for name, _, tail in parts)


def _rewritten(log: Log, changes: dict[int, Fields], names: _Names, note: dict[str, Any]) -> Iterator[Event]:
    for event in log.events():
        data = {name: value for name, value in event.data.items() if name in _KNOWN or type(value) is Encoded}
        if revisions.is_revision(event):
            # It has part of some answer, which may be withheld.
            data = {name: value for name, value in data.items() if type(value) is not Encoded}
        # It has the same text as the value, and only `resume` needs it.
        data.pop("slices", None)
        new = changes.get(event.seq, {})
        if event.kind == "mark" and "name" in data and names.of(str(data["name"])) != data["name"]:
            new["name"] = names.of(str(data["name"]))
        if gone := new.keys() | (event.data.keys() - data.keys() - {"redacted"}):
            data |= new | {"withheld": sorted(gone | set(data.get("withheld", ())))}
        data = _without_hashes(event.kind, data) | ({} if event.seq else {"redacted": note})
        yield attrs.evolve(event, task=names.path(event.task), data=data)


def _without_hashes(kind: str, data: Fields) -> Fields:
    """Each would let a guess at withheld text be checked. Only a replay needs them."""
    if kind == "start":
        # With its 64 random bits unknown, the original's head cannot be computed from a guess.
        data["seed"] = WITHHELD
        if "finding" in data:
            data["finding"] = data["finding"] | {"departures": []}
    if kind == "start" or (kind == "mark" and data["type"] == "source"):
        sources = codec.decode(data["sources"])
        data["sources"] = codec.encode({name: kept | {"sha256": ""} for name, kept in sources.items()})
    if kind == "read" or (kind == "choice" and "switch" in data):
        data["site"] = [data["site"][0], 0]
    if kind == "read" and data["source"].startswith("random seed "):
        data["source"] = "random seed"
    return data
